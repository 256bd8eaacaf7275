//! One request, followed through its redirects.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::anyhow;
use ureq::http::{self, Method, Response, StatusCode};
use ureq::{Body, SendBody};
use url::{Position, Url};

use super::Error;
use super::proxy::proxy_for;

const MAX_REDIRECTS: usize = 10;
/// A larger body is sent only once the server has had the chance to refuse it, or to point elsewhere.
const UNANNOUNCED_BYTES: u64 = 1 << 20;

/// A request to another's server, which can be sent any number of times.
pub struct Request {
    /// The method, which no redirect changes.
    pub method: Method,
    /// Where to send it first. The fragment is not sent.
    pub url: Url,
    /// Each header's name and value.
    pub headers: Vec<(&'static str, String)>,
    /// The body.
    pub payload: Payload,
}

/// The body of a [`Request`].
#[derive(Clone)]
pub enum Payload {
    /// No body.
    None,
    /// These bytes.
    Bytes(Vec<u8>),
    /// The content of this file.
    File(PathBuf),
    /// These bytes of this file.
    Part(PathBuf, Range<u64>),
}

impl Request {
    /// Succeeds only if a server has taken the payload.
    pub fn deliver(&self, agent: &ureq::Agent) -> Result<(), Error> {
        let reply = self.send(agent)?;
        if reply.status().is_success() { Ok(()) } else { Err(Error::refused(&reply)) }
    }

    /// Gives the first answer that is not a redirect to follow. The method and the payload never change on the way.
    pub fn send(&self, agent: &ureq::Agent) -> Result<Response<Body>, Error> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut reply = self.send_to(&url, agent, true)?;
            if reply.status() == StatusCode::EXPECTATION_FAILED {
                reply = self.send_to(&url, agent, false)?;
            }
            let has_moved = match reply.status().as_u16() {
                301 | 307 | 308 => true,
                // These may lead to a login page, which would take any payload and answer 200.
                302 | 303 => self.method == Method::GET,
                _ => false,
            };
            let Some(location) = reply.headers().get("location").filter(|_| has_moved) else { return Ok(reply) };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(Error::permanent)?;
            let may_be_plain = url.scheme() == "http" || self.method == Method::GET;
            if !(next.scheme() == "https" || next.scheme() == "http" && may_be_plain) {
                return Err(Error::permanent(anyhow!("it redirects from {}: to {}:", url.scheme(), next.scheme())));
            }
            url = next;
        }
        Err(Error::permanent(anyhow!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn send_to(&self, url: &Url, agent: &ureq::Agent, may_announce: bool) -> Result<Response<Body>, Error> {
        let mut request = http::Request::builder().method(&self.method).uri(&url[..Position::AfterQuery]);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let file_bytes = match &self.payload {
            Payload::None | Payload::Bytes(_) => 0,
            Payload::File(file) => file.metadata()?.len(),
            Payload::Part(_, part) => {
                request = request.header("content-length", part.end - part.start);
                part.end - part.start
            }
        };
        if may_announce && file_bytes > UNANNOUNCED_BYTES {
            request = request.header("expect", "100-continue");
        }
        let request = request.body(()).map_err(Error::permanent)?;
        let proxy = proxy_for(url).map_err(Error::permanent)?;
        let (head, ()) = agent.configure_request(request).proxy(proxy).build().into_parts();
        let sent = match &self.payload {
            Payload::None => agent.run(http::Request::from_parts(head, ())),
            Payload::Bytes(bytes) => agent.run(http::Request::from_parts(head, bytes)),
            Payload::File(file) => agent.run(http::Request::from_parts(head, File::open(file)?)),
            Payload::Part(file, part) => {
                let mut file = File::open(file)?;
                file.seek(SeekFrom::Start(part.start))?;
                agent.run(http::Request::from_parts(head, SendBody::from_owned_reader(file.take(file_bytes))))
            }
        };
        sent.map_err(|error| match error {
            ureq::Error::Io(error) => Error::transient(error),
            other => Error::transient(other),
        })
    }
}
