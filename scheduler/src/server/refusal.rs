//! Why a request was not carried out, as an HTTP status and a message.

use anagrammer_proto::api::Problem;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::store;

#[derive(Clone, Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn bad(message: impl Into<String>) -> Refusal {
        Refusal(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn missing(message: impl Into<String>) -> Refusal {
        Refusal(StatusCode::NOT_FOUND, message.into())
    }

    pub fn stopping() -> Refusal {
        Refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping".into())
    }

    /// For output that the store tells of, and that its file does not have.
    pub fn unreadable(Member(job, index): Member, channel: Channel, cause: std::io::Error) -> Refusal {
        let message = format!("the server cannot read the {channel} of member {index} of job {job}: {cause}");
        Refusal(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    fn storage(cause: impl std::fmt::Display) -> Refusal {
        Refusal(StatusCode::INSUFFICIENT_STORAGE, format!("the server cannot use its state folder: {cause}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Refusal {
        match error {
            store::Error::Unknown(message) => Refusal::missing(message),
            store::Error::Conflict(message) => Refusal(StatusCode::CONFLICT, message),
            store::Error::Database(error) => error.into(),
        }
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Refusal {
        Refusal::storage(error)
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Refusal {
        if error.kind() == std::io::ErrorKind::InvalidData {
            Refusal::bad(error.to_string())
        } else {
            Refusal::storage(error)
        }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Refusal {
        Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
