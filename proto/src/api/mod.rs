//! The bodies of the REST API. Their doc comments become its OpenAPI document.

mod error;
mod forecast;
mod hosts;
mod links;
mod log;
mod origin;
mod params;
mod request;
mod results;
mod schedule;
mod submission;
mod table;
mod tokens;
mod views;

pub use error::*;
pub use forecast::*;
pub use hosts::*;
pub use links::*;
pub use log::*;
pub use origin::*;
pub use params::*;
pub use request::*;
pub use results::*;
pub use schedule::*;
pub use submission::*;
pub use table::*;
pub use tokens::*;
pub use views::*;

/// The limit on a request's body, unless it is a file.
pub const MAX_REQUEST_BYTES: usize = 128 << 20;
/// The limit on a submission that is uploaded as a file, as it is too large for a request.
pub const MAX_SUBMISSION_BYTES: usize = 1 << 30;

/// The message for a request that is over [`MAX_REQUEST_BYTES`].
pub fn too_large() -> String {
    format!("the request is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20)
}
