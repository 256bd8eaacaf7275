//! Word lists, their anagram index, and definitions. Nothing here knows about jobs.

mod definitions;
mod function_words;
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{}: {problem}", path.display())]
    Malformed { path: PathBuf, problem: String },
}

impl Error {
    fn reading(path: &std::path::Path) -> impl Fn(std::io::Error) -> Error {
        move |cause| Error::Unreadable { path: path.into(), cause }
    }
}
