//! A Mesos cluster as an offer source, over the v1 scheduler API.
//!
//! [`Session`] makes the decisions. This file does its input and output.

mod connection;
mod files;
mod launch;
mod masters;
mod pool;
mod session;

use std::time::Duration;

use anagrammer_proto::mesos::scheduler::Event;
use anagrammer_proto::time::Clock;
use anyhow::bail;

use self::connection::Connection;
pub use self::files::{File, FileServer};
pub use self::launch::{Download, Location, Program};
pub use self::masters::Masters;
pub use self::session::{Framework, Output, Session};
use crate::Port;

/// A mistyped address should not keep anyone waiting.
const FIRST_CONTACT: Duration = Duration::from_secs(5);

pub struct Mesos {
    pub masters: Masters,
    pub framework: Framework,
    pub files: FileServer,
    /// Tells the user what happens to the connection.
    pub notify: Box<dyn Fn(String) + Send + Sync>,
}

impl Mesos {
    /// Tears the framework down when the engine closes the port.
    pub async fn run(self, port: Port) -> anyhow::Result<()> {
        let failover_timeout = self.framework.failover_timeout;
        let Mesos { masters, framework, files, notify } = self;
        let mut driver = Driver { session: Session::new(framework), files, clock: port.clock, port };
        let mut patience = FIRST_CONTACT;
        loop {
            let subscribe = driver.session.subscribe();
            let (connection, subscribed) = tokio::select! {
                connected = Connection::open(&masters, &subscribe, patience) => connected?,
                ended = driver.bide() => return ended,
            };
            if patience != FIRST_CONTACT {
                notify("Connected to the master again.".into());
            }
            let Some(cause) = driver.converse(connection, subscribed).await? else { return Ok(()) };
            notify(format!("Lost the master ({cause}). Trying again."));
            driver.session.disconnected();
            patience = failover_timeout;
        }
    }
}

struct Driver {
    session: Session,
    files: FileServer,
    port: Port,
    clock: Clock,
}

impl Driver {
    /// Keeps answering the core while there is no master. Returns when the port closes.
    async fn bide(&mut self) -> anyhow::Result<()> {
        while let Some(command) = self.port.commands.recv().await {
            self.session.command(command, self.clock.now());
            while let Some(output) = self.session.poll() {
                if let Output::Event(event) = output {
                    _ = self.port.events.send(event);
                }
            }
        }
        Ok(())
    }

    /// Returns why the connection was lost, or `None` after the teardown.
    async fn converse(&mut self, mut connection: Connection, subscribed: Event) -> anyhow::Result<Option<String>> {
        self.session.event(subscribed, self.clock.now());
        loop {
            while let Some(output) = self.session.poll() {
                match output {
                    Output::Event(event) => _ = self.port.events.send(event),
                    // One at a time, so that they arrive in order.
                    Output::Call(call) => {
                        if let Err(error) = connection.call(&call).await? {
                            return Ok(Some(error.to_string()));
                        }
                    }
                    Output::Reconnect(cause) => return Ok(Some(cause)),
                    Output::Fatal(message) => bail!("the master refused the framework: {message}"),
                }
            }
            tokio::select! {
                event = connection.next_event() => match event {
                    Ok(event) => self.hear(event).await?,
                    Err(error) => return Ok(Some(error.to_string())),
                },
                command = self.port.commands.recv() => match command {
                    Some(command) => self.session.command(command, self.clock.now()),
                    None => return connection.call(&self.session.teardown()).await.map(|_| None),
                },
                () = self.clock.sleep_until(self.session.deadline()) => self.session.tick(self.clock.now()),
            }
        }
    }

    async fn hear(&mut self, event: Event) -> anyhow::Result<()> {
        for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
            if !self.session.has_route(&offer.agent_id) {
                let agent = offer.url.as_ref().and_then(|url| url.address.ip.as_deref()).unwrap_or(&offer.hostname);
                self.session.set_route(&offer.agent_id, self.files.url_for(agent).await?);
            }
        }
        self.session.event(event, self.clock.now());
        Ok(())
    }
}
