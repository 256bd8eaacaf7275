//! How the API reports an error.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The body of every error reply.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// What went wrong, for people. Its wording may change.
    pub error: String,
    /// What went wrong, for programs.
    pub code: ErrorCode,
}

/// Why a request was not carried out. Each code has one HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// 400: the request is malformed, or one of its values is not allowed.
    BadRequest,
    /// 401: the token is missing or wrong.
    Unauthorized,
    /// 403: the token does not allow this, as when it is read-only, or an executor's for another job.
    Forbidden,
    /// 403: the request came over plain HTTP from beyond loopback.
    TlsRequired,
    /// 404: the job, member, attempt, queue or file does not exist.
    NotFound,
    /// 404: the server has no route with this path.
    UnknownRoute,
    /// 405: the route does not take this method.
    MethodNotAllowed,
    /// 409: the job's state, or an earlier submission with the same key, does not allow this.
    Conflict,
    /// 413: the body is over the limit for a request, or larger than the server's whole disk.
    TooLarge,
    /// 429: the submission would take its queue past its backlog.
    QueueFull,
    /// 500: the server has failed in a way that the request did not cause.
    Internal,
    /// 503: the server is starting or stopping, or cannot write its state.
    Unavailable,
    /// 503: too many clients are following logs, results or events.
    TooManyStreams,
    /// 507: the server's disk has no room for the body now.
    NoSpace,
    /// 507: the server could not read or write its state folder.
    StorageFailed,
    /// A code that this version does not know.
    #[serde(other)]
    #[schemars(skip)]
    Other,
}

impl ErrorCode {
    /// The HTTP status of a reply with this code.
    pub fn status(self) -> u16 {
        match self {
            ErrorCode::BadRequest => 400,
            ErrorCode::Unauthorized => 401,
            ErrorCode::Forbidden | ErrorCode::TlsRequired => 403,
            ErrorCode::NotFound | ErrorCode::UnknownRoute => 404,
            ErrorCode::MethodNotAllowed => 405,
            ErrorCode::Conflict => 409,
            ErrorCode::TooLarge => 413,
            ErrorCode::QueueFull => 429,
            ErrorCode::Internal | ErrorCode::Other => 500,
            ErrorCode::Unavailable | ErrorCode::TooManyStreams => 503,
            ErrorCode::NoSpace | ErrorCode::StorageFailed => 507,
        }
    }

    /// The nearest code for a reply that has only a status, such as a proxy's.
    pub fn of_status(status: u16) -> ErrorCode {
        match status {
            400 | 415 | 422 => ErrorCode::BadRequest,
            401 => ErrorCode::Unauthorized,
            403 => ErrorCode::Forbidden,
            404 => ErrorCode::NotFound,
            405 => ErrorCode::MethodNotAllowed,
            409 => ErrorCode::Conflict,
            413 => ErrorCode::TooLarge,
            500 => ErrorCode::Internal,
            502..=504 => ErrorCode::Unavailable,
            507 => ErrorCode::NoSpace,
            _ => ErrorCode::Other,
        }
    }
}
