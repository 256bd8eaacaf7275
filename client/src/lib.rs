//! A client for an Anagrammer server. The command line is built on it.
//!
//! [`Client`] has the REST API's calls. [`Task`] runs a Rust value's method wherever there is room;
//! `examples/word_count.rs` is a whole program that does so.

#![warn(missing_docs)]

mod changes;
mod client;
mod download;
mod feed;
mod feeder;
mod job_file;
mod job_sources;
mod locate;
mod logs;
mod pins;
mod placement;
pub mod pool;
mod results;
mod results_table;
#[warn(missing_docs)]
pub mod run;
mod schedules;
mod stream;
mod submit;
mod table;
mod task;
mod tokens;
mod uploads;
mod workflow;

use anagrammer_http::rest;
pub use anagrammer_proto::api::*;
pub use anagrammer_proto::command::Channel;
pub use anagrammer_proto::job::{JobId, Json};

pub use self::client::Client;
pub use self::feed::{Entry, Feed, lay_out, read_whole_feed};
pub use self::feeder::{FedJob, Feeder};
pub use self::job_file::read_job_file;
pub use self::job_sources::JobSources;
pub use self::locate::{Locator, scratch_folder, state_home};
pub use self::logs::{LogReader, Piece};
pub use self::placement::check_files;
pub use self::results::Results;
pub use self::submit::Accepted;
pub use self::task::{Pending, Task, TaskError, serve_task};
pub use self::workflow::{Cleanup, plan};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server could not be reached, or refused the request.
    #[error(transparent)]
    Server(#[from] rest::Error),
    /// No server, or no token for it, was found.
    #[error("{0}")]
    NoServer(String),
    /// The job cannot be submitted as it is.
    #[error("{0}")]
    Invalid(String),
    /// A task's job did not succeed.
    #[error("{0}")]
    Unsuccessful(String),
    /// A file or a stream on this machine could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn invalid(problem: anyhow::Error) -> Error {
        Error::Invalid(format!("{problem:#}"))
    }

    /// Whether the fault lies in what was asked for.
    pub fn is_bad_input(&self) -> bool {
        use ErrorCode::{BadRequest, Conflict, NotFound, TooLarge, UnknownRoute};
        matches!(self, Error::Invalid(_))
            || matches!(self.code(), Some(BadRequest | NotFound | UnknownRoute | Conflict | TooLarge))
    }

    /// The server's code for the error, if the server has refused the request.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Error::Server(error) => error.code(),
            _ => None,
        }
    }
}
