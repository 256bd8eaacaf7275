//! The HTTP that Mesos's scheduler and executor APIs share: protobuf calls out, a stream of events back.

use std::time::Duration;

use anagrammer_proto::recordio;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};

use crate::setup::{self, AsyncClient};

/// One OFFERS event can cover a whole cluster, at about a kilobyte an agent.
const MAX_EVENT_BYTES: usize = 256 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Covers the reply's head only: an event stream may stay quiet for as long as it likes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const PROTOBUF: HeaderValue = HeaderValue::from_static("application/x-protobuf");

/// Why a call or an event stream failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The connection could not be made, or broke.
    #[error("{0}")]
    Connection(String),
    /// The master is not the leader, and names it.
    #[error("redirected to {0}")]
    Redirect(String),
    /// Mesos answered with an error.
    #[error("{status}: {body}")]
    Refused {
        /// The HTTP status.
        status: StatusCode,
        /// What Mesos said.
        body: String,
    },
    /// The reply could not be decoded.
    #[error("the reply is not a Mesos event stream: {0}")]
    Garbled(String),
}

impl Error {
    /// Hyper's outer errors say only "client error"; the cause is at the end of the chain.
    fn connection(mut error: &dyn std::error::Error) -> Error {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Error::Connection(error.to_string())
    }
}

/// A client for a master's scheduler API, or an agent's executor API.
#[derive(Clone)]
pub struct Client(AsyncClient);

impl Client {
    /// A client for URLs with the scheme of this one.
    pub fn for_url(url: &Uri) -> Client {
        Client(setup::asynchronous(url, CONNECT_TIMEOUT))
    }

    /// Sends a call. Success says only that it was well formed.
    pub async fn call(&self, url: &Uri, headers: &HeaderMap, call: &impl prost::Message) -> Result<(), Error> {
        self.post(url, headers, call).await.map(drop)
    }

    /// Sends SUBSCRIBE, and gives the events that answer it.
    pub async fn subscribe(&self, url: &Uri, headers: &HeaderMap, call: &impl prost::Message) -> Result<Events, Error> {
        let (head, body) = self.post(url, headers, call).await?.into_parts();
        Ok(Events { headers: head.headers, body, records: recordio::Decoder::new(MAX_EVENT_BYTES) })
    }

    async fn post(
        &self,
        url: &Uri,
        headers: &HeaderMap,
        call: &impl prost::Message,
    ) -> Result<Response<Incoming>, Error> {
        let mut request = Request::new(Full::from(call.encode_to_vec()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = url.clone();
        *request.headers_mut() = headers.clone();
        request.headers_mut().extend([(CONTENT_TYPE, PROTOBUF), (ACCEPT, PROTOBUF)]);
        let reply = tokio::time::timeout(REPLY_TIMEOUT, self.0.request(request)).await;
        let reply = reply.map_err(|error| Error::connection(&error))?.map_err(|error| Error::connection(&error))?;
        match (reply.status(), reply.headers().get(LOCATION)) {
            (status, _) if status.is_success() => Ok(reply),
            (StatusCode::TEMPORARY_REDIRECT, Some(to)) => {
                Err(Error::Redirect(String::from_utf8_lossy(to.as_bytes()).into()))
            }
            (status, _) => {
                let body = Limited::new(reply.into_body(), MAX_REFUSAL_BYTES).collect().await.unwrap_or_default();
                Err(Error::Refused { status, body: String::from_utf8_lossy(&body.to_bytes()).trim().into() })
            }
        }
    }
}

/// The endless reply to SUBSCRIBE.
pub struct Events {
    /// The headers of the reply.
    pub headers: HeaderMap,
    body: Incoming,
    records: recordio::Decoder,
}

impl Events {
    /// Waits for the next event, and is safe to cancel. The stream is meant to be endless, so its end is an error.
    pub async fn next<E: prost::Message + Default>(&mut self) -> Result<E, Error> {
        loop {
            if let Some(record) = self.records.next_record().map_err(|error| Error::Garbled(error.to_string()))? {
                return E::decode(record).map_err(|error| Error::Garbled(error.to_string()));
            }
            let frame = self.body.frame().await.ok_or_else(|| Error::Connection("the event stream ended".into()))?;
            if let Some(bytes) = frame.map_err(|error| Error::connection(&error))?.data_ref() {
                self.records.feed(bytes);
            }
        }
    }
}
