//! Why an attempt failed, and whether another is worth making.

use std::time::{Duration, SystemTime};

use ureq::Body;
use ureq::http::Response;

/// We give up on a server that asks for a longer pause than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// Why one attempt failed.
#[derive(Debug)]
pub struct Error {
    /// What went wrong. It is a [`Refused`] if the server answered.
    pub cause: anyhow::Error,
    is_transient: bool,
    /// How long the server has asked us to wait.
    retry_after: Option<Duration>,
}

/// The status of a reply that is not the one that we need.
#[derive(Debug, thiserror::Error)]
#[error("http status: {0}")]
pub struct Refused(pub u16);

impl Error {
    /// A failure that another attempt would meet too.
    pub fn permanent(cause: impl Into<anyhow::Error>) -> Error {
        Error { cause: cause.into(), is_transient: false, retry_after: None }
    }

    /// A failure that may not come again.
    pub fn transient(cause: impl Into<anyhow::Error>) -> Error {
        Error { is_transient: true, ..Error::permanent(cause) }
    }

    /// The failure that this reply stands for.
    pub fn refused(reply: &Response<Body>) -> Error {
        let status = reply.status().as_u16();
        // 202 says that the content is still being made.
        let is_transient = matches!(status, 202 | 408 | 429 | 500..);
        Error { cause: Refused(status).into(), is_transient, retry_after: retry_after(reply) }
    }

    /// The same failure, with words on what it means.
    pub fn context(self, context: String) -> Error {
        Error { cause: self.cause.context(context), ..self }
    }

    /// How long to wait, if `planned` is our own choice. `None` if there is no use in another attempt.
    pub fn pause(&self, planned: Duration) -> Option<Duration> {
        let pause = planned.max(self.retry_after.unwrap_or_default());
        (self.is_transient && pause <= LONGEST_PAUSE).then_some(pause)
    }
}

/// A fault of this host's, such as a full disk, is not the server's to mend.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Error {
        Error::permanent(cause)
    }
}

/// The header has either seconds or a date.
fn retry_after(reply: &Response<Body>) -> Option<Duration> {
    let text = reply.headers().get("retry-after")?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
