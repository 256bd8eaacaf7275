//! Connects a [`Host`] to a server, and again whenever the connection breaks.

use std::time::{Duration, Instant};

use anagrammer_http::retry;
use anagrammer_http::tls::Unverified;
use anagrammer_http::upgrade::{Attempt, connect, exchange_lines};
use anagrammer_proto::host::UPGRADE;
use anyhow::bail;
use hyper::StatusCode;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::host::Host;
use crate::pipe;

const SEARCH_PAUSE: Duration = Duration::from_secs(1);

/// The first of these URLs at which the server answers. All are tried at once, again and again for as long as `patience`.
pub async fn find_server(urls: Vec<String>, token: &str, patience: Duration) -> anyhow::Result<String> {
    let deadline = Instant::now() + patience;
    let mut searches = JoinSet::new();
    for url in urls {
        let token = token.to_string();
        searches.spawn(async move {
            loop {
                let problem = match connect(&format!("{url}/api/v1/workers"), &token, UPGRADE).await {
                    Ok(Attempt::Open(_)) => return Ok(url),
                    Ok(Attempt::Failed(_)) if Instant::now() < deadline => None,
                    Ok(Attempt::Failed(error)) | Err(error) => Some(error.root_cause().to_string()),
                    Ok(Attempt::Refused(status)) => Some(format!("it answered {status}")),
                    Ok(Attempt::Unverified(_)) => Some("another program answers there".into()),
                };
                match problem {
                    Some(problem) => return Err(format!("{url} ({problem})")),
                    None => tokio::time::sleep(SEARCH_PAUSE).await,
                }
            }
        });
    }
    let mut problems = Vec::new();
    while let Some(found) = searches.join_next().await {
        match found? {
            Ok(url) => return Ok(url),
            Err(problem) => problems.push(problem),
        }
    }
    bail!(
        "cannot reach the server at {}; give it an --address and a --port that are open to the nodes",
        problems.join(" or ")
    )
}

/// Runs a server's jobs on this host, also while the server is away. Returns if the server refuses it, if it has been
/// away for longer than `patience`, or once the host is drained or evicted.
pub async fn serve(mut host: Host, url: &str, token: &str, patience: Option<Duration>) -> anyhow::Result<()> {
    host.is_worker = true;
    let mut pauses = retry::reconnect();
    let mut is_first_attempt = true;
    let mut last_heard = Instant::now();
    let notice = host.notice.clone();
    loop {
        match connect(&format!("{url}/api/v1/workers"), token, UPGRADE).await? {
            Attempt::Open(socket) => {
                info!(server = url, "connected to the server");
                pauses = retry::reconnect();
                let (to_host, orders) = unbounded_channel();
                let (reports, mut from_host) = unbounded_channel();
                let talk = exchange_lines(socket, &mut from_host, move |order| _ = to_host.send(order));
                if let (Err(cause), ()) = tokio::join!(talk, host.serve(orders, reports)) {
                    warn!(%cause, "lost the server; jobs carry on while it is away");
                }
                last_heard = Instant::now();
            }
            Attempt::Failed(error) if is_first_attempt => {
                warn!(server = url, cause = %error.root_cause(), "cannot reach the server; trying until it answers")
            }
            Attempt::Failed(_) => {}
            Attempt::Refused(StatusCode::UNAUTHORIZED) => bail!(
                "{url} refused the token, which is wrong or has been revoked. Set ANAGRAMMER_TOKEN to one from \
                 `anagrammer token create NAME --worker`, or to what the file `token` in the server's state folder holds"
            ),
            Attempt::Refused(StatusCode::FORBIDDEN) => bail!(
                "{url} lets no worker join in this way. It takes no read-only token: use `anagrammer token create NAME \
                 --worker`. And it takes http+plain:// from beyond loopback only if it was started with --plain-http"
            ),
            // A proxy's certificate may have lapsed for a moment, which is no reason to kill the members.
            Attempt::Unverified(reason @ Unverified::Untrusted(_)) if !is_first_attempt => {
                warn!(server = url, cause = %reason, "cannot verify the server; trying again");
            }
            Attempt::Unverified(reason) => bail!("cannot verify the server at {url}: {reason}"),
            Attempt::Refused(status) => {
                bail!("{url} is not an Anagrammer server of this version: it answered {status}")
            }
        }
        is_first_attempt = false;
        if let Some(patience) = patience.filter(|patience| last_heard.elapsed() > *patience) {
            pipe::end_all().await;
            bail!("the server at {url} has been away for {} s", patience.as_secs());
        }
        tokio::select! {
            _ = notice.given() => {
                pipe::end_all().await;
                return Ok(());
            }
            () = tokio::time::sleep(pauses.next().unwrap_or_default()) => {}
            () = host.leave_unheard() => {
                info!("drained");
                return Ok(());
            }
        }
    }
}
