//! A direct connection to the scheduler, for an executor's stream. Whenever there is none, the master carries it.

use std::sync::Arc;

use anagrammer_http::retry;
use anagrammer_http::upgrade::{Attempt, connect, exchange_lines};
use anagrammer_proto::host::STREAM_UPGRADE;
use anagrammer_proto::lease::{Contact, Report, ToExecutor};
use anagrammer_proto::stream::Envelope;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Executor;

/// The sending end of the connection, while there is one.
pub struct Shortcut(Arc<Mutex<Option<UnboundedSender<Envelope<Report>>>>>);

impl Shortcut {
    /// Connects in the background, and again whenever the connection breaks.
    pub fn open(executor: Arc<Executor>) -> Shortcut {
        let shortcut = Shortcut(Arc::default());
        let uplink = shortcut.0.clone();
        tokio::spawn(async move {
            for pause in retry::stream() {
                if let Some(Contact { url, token, .. }) = executor.contact()
                    && let Ok(Attempt::Open(socket)) =
                        connect(&format!("{url}/executor/stream"), &token, STREAM_UPGRADE).await
                {
                    tracing::info!("jobs now come straight from the scheduler, and not through the master");
                    let (sender, mut reports) = unbounded_channel();
                    *uplink.lock() = Some(sender);
                    _ = exchange_lines(socket, &mut reports, |orders| executor.deliver(ToExecutor::Orders(orders)))
                        .await;
                }
                tokio::time::sleep(pause).await;
            }
        });
        shortcut
    }

    /// Gives the reports back if there is no connection.
    pub fn send(&self, reports: Envelope<Report>) -> Option<Envelope<Report>> {
        match &*self.0.lock() {
            Some(uplink) => uplink.send(reports).err().map(|unsent| unsent.0),
            None => Some(reports),
        }
    }
}
