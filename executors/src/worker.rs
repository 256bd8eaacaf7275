//! Connects a [`Host`] to a server, and again whenever the connection breaks.

use std::time::Duration;

use anagrammer_proto::host::{UPGRADE, converse};
use anagrammer_unix::say;
use anyhow::bail;
use hyper::StatusCode;
use tokio::sync::mpsc::unbounded_channel;

use crate::host::Host;
use crate::upgrade::{Attempt, connect};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Returns only if the server refuses this worker. Its jobs run on while the server is away.
pub async fn serve(mut host: Host, url: &str, token: &str) -> anyhow::Result<()> {
    let mut has_complained = false;
    loop {
        match connect(&format!("{url}/api/v1/workers"), token, UPGRADE).await? {
            Attempt::Open(socket) => {
                say!("Connected to {url}.");
                let ((to_host, orders), (reports, mut from_host)) = (unbounded_channel(), unbounded_channel());
                let talk = converse(socket, &mut from_host, move |order| _ = to_host.send(order));
                if let (Err(error), ()) = tokio::join!(talk, host.serve(orders, reports)) {
                    say!("Lost the server: {error}. Jobs carry on while it is away.");
                }
            }
            Attempt::Failed(error) if !has_complained => {
                say!("Cannot reach {url}: {}. Trying until it answers.", error.root_cause())
            }
            Attempt::Failed(_) => {}
            Attempt::Refused(StatusCode::UNAUTHORIZED) => bail!(
                "{url} refused the token. Set ANAGRAMMER_TOKEN to what the file `token` in the server's state folder holds"
            ),
            Attempt::Refused(status) => {
                bail!("{url} is not an Anagrammer server of this version: it answered {status}")
            }
        }
        has_complained = true;
        tokio::time::sleep(RETRY_PAUSE.mul_f64(rand::random_range(0.2..1.0))).await;
    }
}
