//! Hosts without Mesos as an offer source. This machine and every worker are each one agent.
//!
//! [`WorkerRegistry`] makes the decisions. This file connects it to channels and a clock.

mod registry;

use std::collections::HashMap;

use anagrammer_proto::host::{FromHost, ToHost};
use anagrammer_spec::account::current_account;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use self::registry::{Output, WorkerRegistry};
use crate::core::Survivor;
pub use crate::core::{LOCAL, LOCAL_ATTRIBUTE};
use crate::{Keys, SourceChannels};

/// Numbers connections, so that what a dead one still says is not taken for its successor's word.
pub type LinkId = u64;

enum Arrival {
    Opened(LinkId, UnboundedSender<ToHost>),
    Said(LinkId, Box<FromHost>),
    Closed(LinkId),
}

/// Lets hosts in.
#[derive(Clone)]
pub struct Acceptor(UnboundedSender<Arrival>);

impl Acceptor {
    /// One connection's two directions. The host must first say hello.
    pub fn connect(&self) -> (UnboundedReceiver<ToHost>, UnboundedSender<FromHost>) {
        let link = rand::random();
        let arrivals = self.0.clone();
        let (to_host, orders) = unbounded_channel();
        let (reports, mut from_host) = unbounded_channel();
        _ = arrivals.send(Arrival::Opened(link, to_host));
        tokio::spawn(async move {
            while let Some(message) = from_host.recv().await {
                _ = arrivals.send(Arrival::Said(link, Box::new(message)));
            }
            _ = arrivals.send(Arrival::Closed(link));
        });
        (orders, reports)
    }
}

/// The offer source for all the hosts that come in by one [`Acceptor`].
pub struct Hosts {
    keys: Keys,
    arrivals: UnboundedReceiver<Arrival>,
}

impl Hosts {
    /// `keys` make the executors' tokens.
    pub fn new(keys: Keys) -> (Hosts, Acceptor) {
        let (acceptor, arrivals) = unbounded_channel();
        (Hosts { keys, arrivals }, Acceptor(acceptor))
    }

    /// Serves the hosts until the channels close. `survivors` are the executors that an earlier run stored.
    pub async fn run(
        mut self,
        SourceChannels { mut commands, events, clock }: SourceChannels,
        survivors: Vec<Survivor>,
    ) -> anyhow::Result<()> {
        let mut registry = WorkerRegistry::new(self.keys, current_account());
        let mut links = HashMap::new();
        survivors.iter().for_each(|survivor| registry.adopt(survivor, clock.now()));
        loop {
            tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => registry.command(command),
                    None => return Ok(()),
                },
                Some(arrival) = self.arrivals.recv() => match arrival {
                    Arrival::Opened(link, sender) => _ = links.insert(link, sender),
                    Arrival::Said(link, message) => registry.hear(link, *message, clock.now()),
                    Arrival::Closed(link) => {
                        links.remove(&link);
                        registry.disconnected(link, clock.now());
                    }
                },
                () = clock.sleep_until(registry.deadline()) => registry.tick(clock.now()),
            }
            while let Some(output) = registry.poll() {
                match output {
                    Output::Event(event) => _ = events.send(event),
                    Output::Send(link, message) => _ = links.get(&link).map(|sender| sender.send(message).ok()),
                }
            }
        }
    }
}
