//! What `anagrammer run` keeps on disk, so that `--resume` can reuse results and no file of the user's is lost.
//!
//! A run has a [`RunState`]: a folder with its own server's state. Each resumed run is a new job on that server, which
//! decides what it reuses. A [`Downloader`] writes the files that come back, and notes them for later runs.

mod downloader;
mod names;
mod state;

pub use self::downloader::Downloader;
pub use self::state::RunState;
