//! One request, followed through its redirects.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use ureq::Body;
use ureq::http::{Method, Request, Response, StatusCode};
use url::{Position, Url};

use super::{Setback, proxy_for};

const MAX_REDIRECTS: usize = 10;
/// A larger body is sent only once the server has had the chance to refuse it, or to point elsewhere.
const UNANNOUNCED_BYTES: u64 = 1 << 20;

pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub payload: Payload,
}

pub enum Payload {
    None,
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// The status of an answer that is not the one that we need.
#[derive(Debug, thiserror::Error)]
#[error("http status: {0}")]
pub struct Refused(pub u16);

impl Call {
    /// Succeeds only if a server has taken the payload.
    pub fn deliver(&self, agent: &ureq::Agent) -> Result<(), Setback> {
        let reply = self.send(agent)?;
        if reply.status().is_success() { Ok(()) } else { Err(refusal(&reply)) }
    }

    /// Gives the first answer that is not a redirect to follow. The method and the payload never change on the way.
    pub fn send(&self, agent: &ureq::Agent) -> Result<Response<Body>, Setback> {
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
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(Setback::permanent)?;
            let may_be_plain = url.scheme() == "http" || self.method == Method::GET;
            if !(next.scheme() == "https" || next.scheme() == "http" && may_be_plain) {
                return Err(Setback::permanent(anyhow!("it redirects from {}: to {}:", url.scheme(), next.scheme())));
            }
            url = next;
        }
        Err(Setback::permanent(anyhow!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn send_to(&self, url: &Url, agent: &ureq::Agent, may_announce: bool) -> Result<Response<Body>, Setback> {
        let mut request = Request::builder().method(&self.method).uri(&url[..Position::AfterQuery]);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if let Payload::File(file) = &self.payload
            && may_announce
            && file.metadata()?.len() > UNANNOUNCED_BYTES
        {
            request = request.header("expect", "100-continue");
        }
        let request = request.body(()).map_err(Setback::permanent)?;
        let proxy = proxy_for(url).map_err(Setback::permanent)?;
        let (head, ()) = agent.configure_request(request).proxy(proxy).build().into_parts();
        let sent = match &self.payload {
            Payload::None => agent.run(Request::from_parts(head, ())),
            Payload::Bytes(bytes) => agent.run(Request::from_parts(head, bytes)),
            Payload::File(file) => agent.run(Request::from_parts(head, File::open(file)?)),
        };
        sent.map_err(|error| match error {
            ureq::Error::Io(error) => Setback::transient(error),
            other => Setback::transient(other),
        })
    }
}

/// For an answer that is not the one that we need.
pub fn refusal(reply: &Response<Body>) -> Setback {
    let status = reply.status().as_u16();
    // 202 says that the content is still being made.
    let is_transient = matches!(status, 202 | 408 | 429 | 500..);
    Setback { error: Refused(status).into(), is_transient, retry_after: retry_after(reply) }
}

/// The header has either seconds or a date.
fn retry_after(reply: &Response<Body>) -> Option<Duration> {
    let text = reply.headers().get("retry-after")?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
