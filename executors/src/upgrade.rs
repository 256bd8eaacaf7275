//! Opens a connection to our server that is upgraded from HTTP to lines of JSON.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};

const TIMEOUT: Duration = Duration::from_secs(5);

pub enum Attempt {
    Open(TokioIo<Upgraded>),
    /// Worth another try.
    Failed(anyhow::Error),
    Refused(StatusCode),
}

pub async fn connect(url: &str, token: &str, protocol: &str) -> anyhow::Result<Attempt> {
    let request = Request::get(url).header(AUTHORIZATION, format!("Bearer {token}")).header(CONNECTION, "upgrade");
    let request =
        request.header(UPGRADE, protocol).body(Empty::<Bytes>::new()).context("the URL or the token is malformed")?;
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let attempt = async {
        let reply = Client::builder(TokioExecutor::new()).build(connector).request(request).await?;
        Ok(match reply.status() {
            StatusCode::SWITCHING_PROTOCOLS => Attempt::Open(TokioIo::new(hyper::upgrade::on(reply).await?)),
            status if status.is_server_error() => anyhow::bail!("{status}"),
            status => Attempt::Refused(status),
        })
    };
    Ok(tokio::time::timeout(TIMEOUT, attempt)
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .unwrap_or_else(Attempt::Failed))
}
