//! Word lists, their anagram index, and definitions. Nothing here knows about jobs.

#![warn(missing_docs)]

mod definitions;
mod hunspell;
mod index;
mod inflection;
mod list;
pub mod phrases;
mod sorted_table;
mod wordnet;

pub use definitions::Definitions;
pub use index::AnagramIndex;
pub use list::{WordList, normalize};
pub use wordnet::WordNet;

use std::path::PathBuf;

/// Why a word list or a source of definitions cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: std::io::Error,
    },
    /// A file is not in the right format.
    #[error("{}: {problem}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    fn reading(path: &std::path::Path) -> impl Fn(std::io::Error) -> Error {
        move |cause| Error::Unreadable { path: path.into(), cause }
    }
}
