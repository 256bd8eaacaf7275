//! A blocking client for our own server, shared by executors, the command line and the library.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::AsSendBody;
use ureq::http::Request;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};

use anagrammer_proto::api::{ErrorCode, MAX_REQUEST_BYTES, Problem, too_large};

use crate::endpoint::Endpoint;
use crate::tls::{TlsConnector, Unverified};

const BYTES: &str = "application/octet-stream";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the longest that the server holds a request.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
/// A larger body is sent only once the server has agreed to it. One that the server refused while it was being
/// sent would end in a broken pipe, and the reason would be lost.
const UNANNOUNCED_BYTES: u64 = 256 << 10;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The connection could not be made, or broke.
    #[error("cannot reach the server at {url}: {cause}")]
    Unreachable {
        /// The server's URL.
        url: String,
        /// What the system said.
        cause: String,
    },
    /// What answers is not known to be our server, so nothing was sent to it.
    #[error("cannot verify the server at {url}: {reason}")]
    Unverified {
        /// The server's URL.
        url: String,
        /// Why, and what to do about it.
        reason: Unverified,
    },
    /// The server answered with an error.
    #[error("{message}")]
    Refused {
        /// The reason, for programs.
        code: ErrorCode,
        /// The HTTP status.
        status: u16,
        /// The server's explanation, for people.
        message: String,
    },
    /// The fault is on this machine, as with a file that cannot be read.
    #[error(transparent)]
    Local(#[from] std::io::Error),
}

impl Error {
    /// The server's code for the error, if the server has refused the request.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Error::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the server's disk has no room.
    pub fn is_full(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::NoSpace | ErrorCode::StorageFailed))
    }

    /// Whether the same request may well succeed later.
    pub fn is_transient(&self) -> bool {
        // By status, as a proxy's errors have no code of ours.
        matches!(self, Error::Unreachable { .. } | Error::Refused { status: 502.., .. })
    }
}

/// A server and its token. Clones share their connections.
#[derive(Clone)]
pub struct Rest {
    agent: ureq::Agent,
    /// As it was given, for messages.
    url: String,
    /// With the scheme that is spoken.
    spoken_url: String,
    authorization: String,
    /// How long a reply's body may stay silent. A log that is followed may do so for ever.
    silence_limit: Option<Duration>,
}

impl Rest {
    /// Each request's path is appended to `url`.
    pub fn new(url: &str, token: &str) -> Rest {
        let url = url.trim_end_matches('/');
        let endpoint = Endpoint::new(url, token);
        let config = crate::setup::blocking(false, CONNECT_TIMEOUT)
            .max_idle_connections_per_host(8)
            .timeout_per_write(Some(REPLY_TIMEOUT))
            .timeout_await_100(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(REPLY_TIMEOUT));
        let agent = match endpoint.tls {
            Some(tls) => {
                let connector = ().chain(TcpConnector::default()).chain(TlsConnector(tls));
                ureq::Agent::with_parts(config.build(), connector, DefaultResolver::default())
            }
            None => config.build().into(),
        };
        Rest {
            agent,
            url: url.into(),
            spoken_url: endpoint.url,
            authorization: format!("Bearer {token}"),
            silence_limit: None,
        }
    }

    /// Gets JSON.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.parse(self.request("GET", path, ())?)
    }

    /// Gets a stream of JSON lines, to be read as they arrive. Two minutes without one count as a break.
    pub fn lines<T>(&self, path: &str) -> Result<Lines<T>, Error> {
        let rest = Rest { silence_limit: Some(REPLY_TIMEOUT), ..self.clone() };
        let body = BufReader::new(rest.request("GET", path, ())?);
        Ok(Lines { rest, body, line: Vec::new(), item: PhantomData })
    }

    /// Sends JSON, and reads JSON back.
    pub fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &impl Serialize) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(std::io::Error::from)?;
        if body.len() > MAX_REQUEST_BYTES {
            return Err(Error::Refused { code: ErrorCode::TooLarge, status: 413, message: too_large() });
        }
        self.parse(self.exchange(method, path, "application/json", body.len() as u64, body)?)
    }

    /// Sends bytes, and gives the reply's body as it arrives.
    pub fn request(&self, method: &str, path: &str, body: impl AsSendBody) -> Result<Box<dyn Read + Send>, Error> {
        self.exchange(method, path, BYTES, 0, body)
    }

    /// Sends a file with PUT.
    pub fn upload(&self, path: &str, file: &Path) -> Result<Box<dyn Read + Send>, Error> {
        let file = File::open(file)?;
        self.exchange("PUT", path, BYTES, file.metadata()?.len(), file)
    }

    /// Sends so many bytes with PUT as they are read, and reads JSON back.
    pub fn upload_stream<T: DeserializeOwned>(
        &self,
        path: &str,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<T, Error> {
        self.parse(self.exchange("PUT", path, BYTES, size, ureq::SendBody::from_reader(content))?)
    }

    /// Sends JSON with POST, and reads all of the reply.
    pub fn ask_for_bytes(&self, path: &str, body: &impl Serialize) -> Result<Vec<u8>, Error> {
        let body = serde_json::to_vec(body).map_err(std::io::Error::from)?;
        self.read_all(self.exchange("POST", path, "application/json", body.len() as u64, body)?)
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
            .uri(format!("{}{path}", self.spoken_url))
            .header("authorization", &self.authorization);
        let request = if size > 0 { request.header("content-length", size) } else { request };
        let request = if size > UNANNOUNCED_BYTES { request.header("expect", "100-continue") } else { request };
        let request = request.body(body).map_err(|error| self.unreachable(error))?;
        let request = self.agent.configure_request(request).timeout_per_read(self.silence_limit).build();
        let reply = self.agent.run(request).map_err(|error| match error {
            ureq::Error::Io(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                Error::Local(error)
            }
            ureq::Error::Io(error) if let Some(reason) = Unverified::behind(&error) => {
                Error::Unverified { url: self.url.clone(), reason }
            }
            error => self.unreachable(error),
        })?;
        let status = reply.status();
        tracing::trace!(method, path, status = status.as_u16(), "the server answered");
        let mut body = reply.into_body();
        if status.is_success() {
            return Ok(Box::new(body.into_reader()));
        }
        let text = body.read_to_string().unwrap_or_default();
        let Problem { error: message, code } = serde_json::from_str(&text).unwrap_or_else(|_| Problem {
            error: format!("{status} {text}"),
            code: ErrorCode::of_status(status.as_u16()),
        });
        Err(Error::Refused { code, status: status.as_u16(), message })
    }

    /// Tells a broken connection from a fault on this side, when one call both read a reply and wrote a file.
    pub fn while_receiving(&self, error: std::io::Error) -> Error {
        use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
        match error.kind() {
            ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof => self.unreachable(error),
            _ => Error::Local(error),
        }
    }

    /// The error for a connection that broke.
    pub fn unreachable(&self, cause: impl ToString) -> Error {
        Error::Unreachable { url: self.url.clone(), cause: cause.to_string() }
    }

    fn parse<T: DeserializeOwned>(&self, body: impl Read) -> Result<T, Error> {
        decode(&self.read_all(body)?)
    }

    fn read_all(&self, mut body: impl Read) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes).map_err(|error| self.unreachable(error))?;
        Ok(bytes)
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    let garbled = |error| std::io::Error::other(format!("the server's reply is not ours: {error}"));
    Ok(serde_json::from_slice(json).map_err(garbled)?)
}

/// A reply of which each line is a `T` in JSON.
pub struct Lines<T> {
    rest: Rest,
    body: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Lines<T> {
    /// Waits for the next line. The caller knows which is the last, so a stream that ends counts as broken.
    pub fn read(&mut self) -> Result<T, Error> {
        self.line.clear();
        self.body.read_until(b'\n', &mut self.line).map_err(|error| self.rest.unreachable(error))?;
        if !self.line.ends_with(b"\n") {
            return Err(self.rest.unreachable("the reply broke off"));
        }
        decode(&self.line)
    }

    /// Whether some of the next line has come already.
    pub fn has_more(&self) -> bool {
        !self.body.buffer().is_empty()
    }
}

#[test]
fn a_refused_request_gives_the_reason() {
    use std::io::Write;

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
