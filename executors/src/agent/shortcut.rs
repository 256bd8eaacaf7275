//! A direct connection to the scheduler, for an executor's stream. Whenever there is none, the master carries it.

use std::sync::Arc;
use std::time::Duration;

use anagrammer_http::upgrade::{Attempt, connect};
use anagrammer_proto::host::{STREAM_UPGRADE, converse};
use anagrammer_proto::lease::{Contact, Report, ToExecutor};
use anagrammer_proto::stream::Envelope;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::narrator::say;
use crate::Executor;

const RETRY_PAUSE: Duration = Duration::from_secs(4);

pub struct Shortcut(Arc<Mutex<Option<UnboundedSender<Envelope<Report>>>>>);

impl Shortcut {
    pub fn open(executor: Arc<Executor>) -> Shortcut {
        let shortcut = Shortcut(Arc::default());
        let uplink = shortcut.0.clone();
        tokio::spawn(async move {
            loop {
                if let Some(Contact { url, token, .. }) = executor.contact()
                    && let Ok(Attempt::Open(socket)) =
                        connect(&format!("{url}/executor/stream"), &token, STREAM_UPGRADE).await
                {
                    say("Jobs now come straight from the scheduler, and not through the master.");
                    let (sender, mut reports) = unbounded_channel();
                    *uplink.lock() = Some(sender);
                    _ = converse(socket, &mut reports, |orders| executor.deliver(ToExecutor::Orders(orders))).await;
                }
                tokio::time::sleep(RETRY_PAUSE.mul_f64(rand::random_range(0.2..1.0))).await;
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
