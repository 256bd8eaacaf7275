//! What `anagrammer run` keeps on disk, so that `--resume` can reuse results and no file of the user's is lost.
//!
//! A run has a [`RunState`]: a folder with its own server's state. Each resumed run is a new job on that server.
//! When it is submitted, it takes over each earlier result whose member has the same *identity* and whose output
//! files are as it left them. A [`Downloader`] writes the files that come back, and notes them for later runs.

mod downloader;
mod identity;
mod ledger;
mod log_check;
mod names;
mod paths;
mod reuse;
mod shared_outputs;
mod state;
mod unmatched;

pub use self::downloader::Downloader;
pub use self::state::RunState;
