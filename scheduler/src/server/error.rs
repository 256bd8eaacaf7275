//! Why a request was not carried out.

use anagrammer_proto::api::{ErrorCode, Problem};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::store;

/// An error that becomes a reply. Its HTTP status follows from its code.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// What went wrong, for programs.
    pub code: ErrorCode,
    /// What went wrong, for people.
    pub message: String,
}

impl ApiError {
    /// An error with any code.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> ApiError {
        ApiError { code, message: message.into() }
    }

    /// The request is wrong in itself.
    pub fn bad(message: impl Into<String>) -> ApiError {
        ApiError::new(ErrorCode::BadRequest, message)
    }

    /// The request names something that does not exist.
    pub fn missing(message: impl Into<String>) -> ApiError {
        ApiError::new(ErrorCode::NotFound, message)
    }

    pub(super) fn stopping() -> ApiError {
        ApiError::new(ErrorCode::Unavailable, "the server is stopping")
    }

    /// The database lists output that cannot be read from its file.
    pub(super) fn unreadable(Member { job, index }: Member, channel: Channel, cause: std::io::Error) -> ApiError {
        let message = format!("the server cannot read the {channel} of member {index} of job {job}: {cause}");
        ApiError::new(ErrorCode::Internal, message)
    }

    pub(super) fn storage(cause: impl std::fmt::Display) -> ApiError {
        ApiError::new(ErrorCode::StorageFailed, format!("the server cannot use its state folder: {cause}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, Json(Problem { error: self.message, code: self.code })).into_response()
    }
}

impl From<store::Error> for ApiError {
    fn from(error: store::Error) -> ApiError {
        match error {
            store::Error::Unknown(message) => ApiError::missing(message),
            store::Error::Invalid(message) => ApiError::bad(message),
            store::Error::Conflict(message) => ApiError::new(ErrorCode::Conflict, message),
            store::Error::Unreadable(message) => ApiError::new(ErrorCode::Internal, message),
            store::Error::Database(error) => error.into(),
        }
    }
}

impl From<rusqlite::Error> for ApiError {
    fn from(error: rusqlite::Error) -> ApiError {
        ApiError::storage(error)
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> ApiError {
        if error.kind() == std::io::ErrorKind::InvalidData {
            ApiError::bad(error.to_string())
        } else {
            ApiError::storage(error)
        }
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> ApiError {
        ApiError::new(ErrorCode::Internal, error.to_string())
    }
}
