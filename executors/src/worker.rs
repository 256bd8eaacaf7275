//! Connects a [`Host`] to a server, and again whenever the connection breaks.

use std::time::Duration;

use anagrammer_proto::host::{UPGRADE, converse};
use anyhow::{Context, bail};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{AUTHORIZATION, CONNECTION};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::mpsc::unbounded_channel;

use crate::host::Host;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Returns only if the server refuses this worker. Its jobs run on while the server is away.
pub async fn serve(mut host: Host, url: &str, token: &str) -> anyhow::Result<()> {
    let mut has_complained = false;
    loop {
        let attempt = tokio::time::timeout(ATTEMPT_TIMEOUT, connect(url, token))
            .await
            .unwrap_or_else(|error| Ok(Err(error.into())));
        match attempt? {
            Ok(socket) => {
                eprintln!("Connected to {url}.");
                let ((to_host, orders), (reports, mut from_host)) = (unbounded_channel(), unbounded_channel());
                let talk = converse(TokioIo::new(socket), &mut from_host, move |order| _ = to_host.send(order));
                if let (Err(error), ()) = tokio::join!(talk, host.serve(orders, reports)) {
                    eprintln!("Lost the server: {error}. Jobs carry on while it is away.");
                }
            }
            Err(error) if !has_complained => {
                eprintln!("Cannot reach {url}: {}. Trying until it answers.", error.root_cause())
            }
            Err(_) => {}
        }
        has_complained = true;
        tokio::time::sleep(RETRY_PAUSE.mul_f64(rand::random_range(0.2..1.0))).await;
    }
}

/// The inner error is worth another try.
async fn connect(url: &str, token: &str) -> anyhow::Result<anyhow::Result<Upgraded>> {
    let request = Request::get(format!("{url}/api/v1/workers")).header(AUTHORIZATION, format!("Bearer {token}"));
    let request =
        request.header(CONNECTION, "upgrade").header(hyper::header::UPGRADE, UPGRADE).body(Empty::<Bytes>::new());
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let reply = match Client::builder(TokioExecutor::new())
        .build(connector)
        .request(request.context("the URL or the token is malformed")?)
        .await
    {
        Ok(reply) => reply,
        Err(error) => return Ok(Err(error.into())),
    };
    match reply.status() {
        StatusCode::SWITCHING_PROTOCOLS => Ok(hyper::upgrade::on(reply).await.map_err(Into::into)),
        StatusCode::UNAUTHORIZED => bail!(
            "{url} refused the token. Set ANAGRAMMER_TOKEN to what the file `token` in the server's state folder holds"
        ),
        status if status.is_server_error() => Ok(Err(anyhow::anyhow!("{status}"))),
        status => bail!("{url} is not an Anagrammer server of this version: it answered {status}"),
    }
}
