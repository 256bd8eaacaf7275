//! A blocking client for our own server, shared by executors, the command line and the library.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::AsSendBody;
use ureq::http::Request;

use anagrammer_proto::api::{MAX_REQUEST_BYTES, Problem, too_large};

const BYTES: &str = "application/octet-stream";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the longest that the server holds a request.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
/// A larger body is sent only once the server has agreed to it. One that the server refused while it was being
/// sent would end in a broken pipe, and the reason would be lost.
const UNANNOUNCED_BYTES: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error(transparent)]
    Local(#[from] std::io::Error),
}

impl Error {
    /// Whether the server's disk has no room.
    pub fn is_full(&self) -> bool {
        matches!(self, Error::Refused { status: 507, .. })
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Error::Unreachable { .. } | Error::Refused { status: 502.., .. })
    }
}

#[derive(Clone)]
pub struct Rest {
    agent: ureq::Agent,
    url: String,
    authorization: String,
}

impl Rest {
    pub fn new(url: &str, token: &str) -> Rest {
        crate::tls::choose_cryptography();
        // The token must not go to a proxy or to wherever a redirect points.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let config = config
            .max_idle_connections_per_host(8)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_write(Some(REPLY_TIMEOUT))
            .timeout_await_100(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT));
        Rest {
            agent: config.build().into(),
            url: url.trim_end_matches('/').into(),
            authorization: format!("Bearer {token}"),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.parse(self.request("GET", path, ())?)
    }

    pub fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &impl Serialize) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(std::io::Error::from)?;
        if body.len() > MAX_REQUEST_BYTES {
            return Err(Error::Refused { status: 413, message: too_large() });
        }
        self.parse(self.exchange(method, path, "application/json", body.len() as u64, body)?)
    }

    /// The reply's body, as it arrives.
    pub fn request(&self, method: &str, path: &str, body: impl AsSendBody) -> Result<Box<dyn Read + Send>, Error> {
        self.exchange(method, path, BYTES, 0, body)
    }

    /// Sends a file with PUT.
    pub fn upload(&self, path: &str, file: &Path) -> Result<Box<dyn Read + Send>, Error> {
        let file = File::open(file)?;
        self.exchange("PUT", path, BYTES, file.metadata()?.len(), file)
    }

    fn exchange(
        &self,
        method: &str,
        path: &str,
        kind: &str,
        size: u64,
        body: impl AsSendBody,
    ) -> Result<Box<dyn Read + Send>, Error> {
        let request = Request::builder()
            .header("content-type", kind)
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", &self.authorization);
        let request = if size > UNANNOUNCED_BYTES { request.header("expect", "100-continue") } else { request };
        let request = request.body(body).map_err(|error| self.unreachable(error))?;
        let reply = self.agent.run(request).map_err(|error| match error {
            ureq::Error::Io(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                Error::Local(error)
            }
            error => self.unreachable(error),
        })?;
        let status = reply.status();
        let mut body = reply.into_body();
        if status.is_success() {
            return Ok(Box::new(body.into_reader()));
        }
        let text = body.read_to_string().unwrap_or_default();
        let message =
            serde_json::from_str(&text).map_or_else(|_| format!("{status} {text}"), |problem: Problem| problem.error);
        Err(Error::Refused { status: status.as_u16(), message })
    }

    /// Tells a broken connection from a fault on this side, when one call both read a reply and wrote a file.
    pub fn while_receiving(&self, error: std::io::Error) -> Error {
        use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        match error.kind() {
            ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof => self.unreachable(error),
            _ => Error::Local(error),
        }
    }

    fn unreachable(&self, cause: impl ToString) -> Error {
        Error::Unreachable { url: self.url.clone(), cause: cause.to_string() }
    }

    fn parse<T: DeserializeOwned>(&self, mut body: impl Read) -> Result<T, Error> {
        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes).map_err(|error| self.unreachable(error))?;
        Ok(serde_json::from_slice(&bytes)
            .map_err(|error| std::io::Error::other(format!("the server's reply is not ours: {error}")))?)
    }
}

#[test]
fn a_refused_request_gives_the_reason() {
    use std::io::{BufRead, BufReader, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let rest = Rest::new(&format!("http://{}", listener.local_addr().unwrap()), "token");
    // It hangs up without reading the body.
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream
            .write_all(b"HTTP/1.1 429 -\r\nContent-Length: 36\r\n\r\n{\"error\":\"busy\",\"code\":\"queue_full\"}")
            .unwrap();
    });
    let refusal = |bytes| rest.send::<()>("POST", "/jobs", &"x".repeat(bytes)).unwrap_err().to_string();
    assert_eq!(refusal(MAX_REQUEST_BYTES), too_large());
    assert_eq!(refusal(16 << 20), "busy");
    server.join().unwrap();
}
