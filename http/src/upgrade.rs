//! Connections to our server that are upgraded from HTTP to lines of JSON: opening one, and using either end.

use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::endpoint::Endpoint;
use crate::setup::{self, AsyncClient};
use crate::tls::{self, Unverified};

const TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const MAX_LINE_BYTES: u64 = 256 << 20;

/// How an attempt to connect has ended.
pub enum Attempt {
    /// The server has switched protocols.
    Open(TokioIo<Upgraded>),
    /// The server is away or in trouble, so another attempt may succeed.
    Failed(anyhow::Error),
    /// The server has answered with this status, and would do so again.
    Refused(StatusCode),
    /// What answers is not known to be our server, so nothing was sent to it.
    Unverified(Unverified),
}

/// Makes one attempt. It is an error only if no request can be made of the arguments.
pub async fn connect(url: &str, token: &str, protocol: &str) -> anyhow::Result<Attempt> {
    let endpoint = Endpoint::new(url, token);
    let request = Request::get(endpoint.url)
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, protocol)
        .body(Full::default())
        .context("the URL or the token is malformed")?;
    let client = setup::asynchronous_with(endpoint.tls.unwrap_or_else(|| tls::tls_config(false).into()), TIMEOUT);
    let failed = |error: anyhow::Error| Unverified::behind(&*error).map_or(Attempt::Failed(error), Attempt::Unverified);
    Ok(send(client, request).await.unwrap_or_else(failed))
}

async fn send(client: AsyncClient, request: Request<Full<Bytes>>) -> anyhow::Result<Attempt> {
    let reply = tokio::time::timeout(TIMEOUT, client.request(request)).await??;
    Ok(match reply.status() {
        StatusCode::SWITCHING_PROTOCOLS => Attempt::Open(TokioIo::new(hyper::upgrade::on(reply).await?)),
        status if status.is_server_error() => anyhow::bail!("{status}"),
        status => Attempt::Refused(status),
    })
}

/// Sends `outgoing` and hands over what comes in, until either ends or the other side falls silent.
pub async fn exchange_lines<In: DeserializeOwned, Out: Serialize>(
    socket: impl AsyncRead + AsyncWrite,
    outgoing: &mut UnboundedReceiver<Out>,
    mut incoming: impl FnMut(In),
) -> std::io::Result<()> {
    let (reader, mut writer) = tokio::io::split(socket);
    let read = async {
        let mut reader = BufReader::new(reader);
        let mut line = Vec::new();
        loop {
            line.clear();
            tokio::time::timeout(SILENCE_LIMIT, (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line))
                .await?
                .map_err(tls::as_broken_connection)?;
            match line.as_slice() {
                b"" => return Err(std::io::Error::other("the connection was closed")),
                b"\n" => {}
                line => incoming(serde_json::from_slice(line)?),
            }
        }
    };
    let write = async {
        loop {
            let mut line = match tokio::time::timeout(HEARTBEAT, outgoing.recv()).await {
                Ok(Some(message)) => serde_json::to_vec(&message)?,
                Ok(None) => return Ok(()),
                Err(_) => Vec::new(),
            };
            line.push(b'\n');
            writer.write_all(&line).await?;
            // TLS holds back what the socket could not take at once.
            writer.flush().await?;
        }
    };
    tokio::select! { ended = read => ended, ended = write => ended }
}
