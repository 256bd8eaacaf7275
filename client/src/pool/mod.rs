//! The client's side of a pool of function calls. `anagrammer serve-pool` offers this to other languages.
//!
//! A [`Ledger`] keeps what must survive a broken connection, and [`Values`] moves what is too large for a call.

mod ledger;
mod values;

use anagrammer_http::upgrade::{self, Attempt, exchange_lines};
use anagrammer_proto::pool::{FromCaller, PoolJob, ToCaller, UPGRADE};
use anagrammer_spec::account::current_owner;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

pub use self::ledger::{Ledger, Purpose};
pub use self::values::Values;
use crate::client::{RESTART_TIMEOUT, encoded};
use crate::{Client, Error};

/// A pool's ends of its connection to the server. The receiver closes when that breaks.
pub type Connection = (UnboundedSender<FromCaller>, UnboundedReceiver<ToCaller>);

impl Client {
    /// Opens a pool's connection. It keeps trying while the server restarts, perhaps at a new address.
    pub async fn connect_pool(&self) -> Result<Connection, Error> {
        let began = Instant::now();
        let mut pauses = anagrammer_http::retry::reconnect();
        loop {
            let (url, token) = self.locator.resolve()?;
            let attempt = upgrade::connect(&format!("{url}/api/v1/pools"), &token, UPGRADE).await;
            let problem = match attempt.map_err(Error::invalid)? {
                Attempt::Open(socket) => {
                    let (requests, mut outgoing) = unbounded_channel();
                    let (incoming, replies) = unbounded_channel();
                    tokio::spawn(async move {
                        exchange_lines(socket, &mut outgoing, |reply| _ = incoming.send(reply)).await
                    });
                    return Ok((requests, replies));
                }
                Attempt::Failed(_) if began.elapsed() < RESTART_TIMEOUT => {
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                    continue;
                }
                Attempt::Failed(error) => format!("cannot reach the server at {url}: {}", error.root_cause()),
                Attempt::Unverified(reason) => format!("cannot verify the server at {url}: {reason}"),
                Attempt::Refused(status) => format!(
                    "the server at {url} takes no calls: it answered {status}. It must be of this version, and the token must be its own"
                ),
            };
            return Err(Error::NoServer(problem));
        }
    }

    /// The jobs of the newest detached pool of this name. One of this process's owner's comes before any other's.
    pub fn detached_pool(&self, name: &str) -> Result<Vec<PoolJob>, Error> {
        let path = format!("/pools/{}?owner={}", encoded(name), encoded(&current_owner()));
        self.retrying(|| Ok(self.rest().get(&path)?))
    }
}
