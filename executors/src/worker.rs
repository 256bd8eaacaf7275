//! Connects a [`Host`] to a server, and again whenever the connection breaks.

use anagrammer_http::retry;
use anagrammer_http::tls::Unverified;
use anagrammer_http::upgrade::{Attempt, connect, exchange_lines};
use anagrammer_proto::host::UPGRADE;
use anyhow::bail;
use hyper::StatusCode;
use tokio::sync::mpsc::unbounded_channel;
use tracing::{info, warn};

use crate::host::Host;

/// Runs a server's jobs on this host, also while the server is away. Returns if the server refuses it, or once the
/// host is drained.
pub async fn serve(mut host: Host, url: &str, token: &str) -> anyhow::Result<()> {
    host.is_worker = true;
    let mut pauses = retry::reconnect();
    let mut is_first_attempt = true;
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
        tokio::select! {
            () = tokio::time::sleep(pauses.next().unwrap_or_default()) => {}
            () = host.leave_unheard() => {
                info!("drained");
                return Ok(());
            }
        }
    }
}
