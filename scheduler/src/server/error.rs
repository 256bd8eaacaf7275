//! Why a request was not carried out, as an HTTP status and a message.

use anagrammer_proto::api::Problem;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::store;

#[derive(Clone, Debug)]
pub struct ApiError(pub StatusCode, pub String);

impl ApiError {
    pub fn bad(message: impl Into<String>) -> ApiError {
        ApiError(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn missing(message: impl Into<String>) -> ApiError {
        ApiError(StatusCode::NOT_FOUND, message.into())
    }

    pub fn stopping() -> ApiError {
        ApiError(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping".into())
    }

    /// For output that the store tells of, and that its file does not have.
    pub fn unreadable(Member { job, index }: Member, channel: Channel, cause: std::io::Error) -> ApiError {
        let message = format!("the server cannot read the {channel} of member {index} of job {job}: {cause}");
        ApiError(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    fn storage(cause: impl std::fmt::Display) -> ApiError {
        ApiError(StatusCode::INSUFFICIENT_STORAGE, format!("the server cannot use its state folder: {cause}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<store::Error> for ApiError {
    fn from(error: store::Error) -> ApiError {
        match error {
            store::Error::Unknown(message) => ApiError::missing(message),
            store::Error::Conflict(message) => ApiError(StatusCode::CONFLICT, message),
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
        ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
