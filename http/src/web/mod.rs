//! HTTP to other people's servers: downloads, uploads and webhooks.

mod error;
mod proxy;
mod request;

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::anyhow;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::Method;
use ureq::typestate::AgentScope;
use url::Url;

pub use self::error::{Error, Refused};
pub use self::request::{Payload, Request};
use crate::{retry, setup};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Any URL may redirect to https, so TLS is always needed.
fn config(timeout: Option<Duration>) -> ConfigBuilder<AgentScope> {
    setup::blocking(true, CONNECT_TIMEOUT)
        .timeout_global(timeout)
        .timeout_per_read(Some(SILENCE_LIMIT))
        .timeout_per_write(Some(SILENCE_LIMIT))
}

/// An agent for the server at this URL, through its proxy. It follows no redirect, and no status is an error to it.
pub fn agent_for(url: &Url, timeout: Option<Duration>) -> anyhow::Result<Agent> {
    Ok(config(timeout).proxy(proxy::proxy_for(url)?).build().into())
}

/// Makes one attempt to post JSON.
pub fn post(url: &str, json: &[u8], timeout: Duration) -> Result<(), Error> {
    let request = Request {
        method: Method::POST,
        url: url.parse().map_err(Error::permanent)?,
        headers: vec![("content-type", "application/json".into())],
        payload: Payload::Bytes(json.into()),
    };
    request.deliver(&config(Some(timeout)).build().into())
}

/// Repeats a download or an upload after a transient failure, and breaks it off once `is_stopped`.
pub fn transfer<T: Send + 'static>(
    is_stopped: &dyn Fn() -> bool,
    attempt: impl Fn(&Agent) -> Result<T, Error> + Send + Sync + 'static,
) -> anyhow::Result<T> {
    let attempt = Arc::new(attempt);
    let attempt_until_stopped = || {
        let attempt = attempt.clone();
        until_stopped(is_stopped, move |agent| attempt(agent))
    };
    let mut pauses = retry::transfer();
    retry::blocking(attempt_until_stopped, |error| error.pause(pauses.next()?), is_stopped).map_err(|error| error.cause)
}

/// The work has a thread of its own, since it may wait long for a name, a connection or a server.
fn until_stopped<T: Send + 'static>(
    is_stopped: &dyn Fn() -> bool,
    work: impl FnOnce(&Agent) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let agent: Agent = config(None).build().into();
    let (done, outcome) = channel();
    let shared = agent.clone();
    std::thread::Builder::new().spawn(move || _ = done.send(work(&shared)))?;
    while !is_stopped() {
        match outcome.recv_timeout(retry::STOP_CHECK) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::permanent(anyhow!("the transfer crashed"))),
        }
    }
    agent.shutdown();
    Err(Error::permanent(anyhow!("it was stopped")))
}
