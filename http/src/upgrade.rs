//! Opens a connection to our server that is upgraded from HTTP to lines of JSON.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;

use crate::setup;

const TIMEOUT: Duration = Duration::from_secs(5);

/// How an attempt to connect has ended.
pub enum Attempt {
    /// The server has switched protocols.
    Open(TokioIo<Upgraded>),
    /// The server is away or in trouble, so another attempt may succeed.
    Failed(anyhow::Error),
    /// The server has answered with this status, and would do so again.
    Refused(StatusCode),
}

/// Makes one attempt. It is an error only if no request can be made of the arguments.
pub async fn connect(url: &str, token: &str, protocol: &str) -> anyhow::Result<Attempt> {
    let request = Request::get(url)
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, protocol)
        .body(Full::default())
        .context("the URL or the token is malformed")?;
    Ok(send(request).await.unwrap_or_else(Attempt::Failed))
}

async fn send(request: Request<Full<Bytes>>) -> anyhow::Result<Attempt> {
    let client = setup::asynchronous(request.uri(), TIMEOUT);
    let reply = tokio::time::timeout(TIMEOUT, client.request(request)).await??;
    Ok(match reply.status() {
        StatusCode::SWITCHING_PROTOCOLS => Attempt::Open(TokioIo::new(hyper::upgrade::on(reply).await?)),
        status if status.is_server_error() => anyhow::bail!("{status}"),
        status => Attempt::Refused(status),
    })
}
