//! The bodies of the REST API. Their doc comments become its OpenAPI document.

mod error;
mod log;
mod origin;
mod request;
mod results;
mod submission;
mod views;

pub use error::*;
pub use log::*;
pub use origin::*;
pub use request::*;
pub use results::*;
pub use submission::*;
pub use views::*;

/// The limit on a request's body, unless it is a file.
pub const MAX_REQUEST_BYTES: usize = 128 << 20;
/// The limit on a submission that is uploaded as a file, as it is too large for a request.
pub const MAX_SUBMISSION_BYTES: usize = 1 << 30;

/// A server leaves these two files in its state folder, for clients on its machine.
pub const ADDRESS_FILE: &str = "address";
pub const TOKEN_FILE: &str = "token";
pub const TOKEN_VARIABLE: &str = "ANAGRAMMER_TOKEN";

pub const SECRET_VARIABLE: &str = "ANAGRAMMER_MESOS_SECRET";

pub const KUHNURI_PASSWORD_VARIABLE: &str = "QUEUE_PASSWORD";
/// What a server may have in its environment, and must not pass on.
pub const SECRET_VARIABLES: [&str; 3] = [TOKEN_VARIABLE, SECRET_VARIABLE, KUHNURI_PASSWORD_VARIABLE];

/// The message for a request that is over [`MAX_REQUEST_BYTES`].
pub fn too_large() -> String {
    format!("the request is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20)
}
