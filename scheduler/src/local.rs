//! This machine as an offer source: one agent, with no daemon to start.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::{FromExecutor, LeaseId, ToExecutor};
use anagrammer_proto::resources::Resources;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Port;
use crate::core::{AgentId, Command, Ending, Event, ExecutorId, Launch, Offer, Source};

/// Delivers to a running executor. Dropping it stops the executor.
pub type Downlink = Box<dyn FnMut(ToExecutor) + Send>;

/// Carries an executor's messages to the source. Dropping it says that the executor is gone.
pub struct Uplink {
    executor: ExecutorId,
    messages: UnboundedSender<(ExecutorId, Option<FromExecutor>)>,
}

impl Uplink {
    pub fn send(&self, message: FromExecutor) {
        _ = self.messages.send((self.executor, Some(message)));
    }
}

impl Drop for Uplink {
    fn drop(&mut self) {
        _ = self.messages.send((self.executor, None));
    }
}

pub struct Local {
    pub host: Arc<str>,
    pub capacity: Resources,
    /// Starts an executor. The binary supplies this, as the scheduler knows nothing of executors' insides.
    pub start: Box<dyn FnMut(ExecutorKind, Uplink) -> anyhow::Result<Downlink> + Send>,
}

impl Local {
    pub async fn run(self, Port { mut commands, events, .. }: Port) -> anyhow::Result<()> {
        let (uplinks, mut messages) = unbounded_channel();
        let mut machine = Machine {
            local: self,
            events,
            uplinks,
            executors: BTreeMap::new(),
            leases: BTreeMap::new(),
            offered: false,
            wanted: false,
        };
        loop {
            tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => machine.obey(command),
                    None => return Ok(()),
                },
                Some((executor, message)) = messages.recv() => machine.hear(executor, message),
            }
            machine.offer();
        }
    }
}

struct Machine {
    local: Local,
    events: UnboundedSender<Event>,
    uplinks: UnboundedSender<(ExecutorId, Option<FromExecutor>)>,
    executors: BTreeMap<ExecutorId, Downlink>,
    leases: BTreeMap<LeaseId, (ExecutorId, Resources)>,
    /// An offer is out and not yet answered.
    offered: bool,
    wanted: bool,
}

impl Machine {
    fn obey(&mut self, command: Command) {
        match command {
            Command::Answer { launches, .. } => {
                self.offered = false;
                launches.into_iter().for_each(|launch| self.launch(launch));
            }
            Command::Send { executor, orders, .. } => {
                _ = self.executors.get_mut(&executor).map(|deliver| deliver(ToExecutor::Orders(orders)))
            }
            Command::Shutdown { executor, .. } => self.remove(executor),
            Command::Revive => self.wanted = true,
            Command::Suppress => self.wanted = false,
            Command::Synced { .. } => {}
        }
    }

    fn launch(&mut self, Launch { executor, resources, grant, .. }: Launch) {
        if !self.executors.contains_key(&executor) {
            match (self.local.start)(grant.kind, Uplink { executor, messages: self.uplinks.clone() }) {
                Ok(downlink) => _ = self.executors.insert(executor, downlink),
                Err(error) => return self.tell(Event::LeaseEnded(grant.lease, Ending::Failed(format!("{error:#}")))),
            }
        }
        self.leases.insert(grant.lease, (executor, resources));
        self.executors.entry(executor).and_modify(|deliver| deliver(ToExecutor::Grant(grant)));
    }

    fn hear(&mut self, executor: ExecutorId, message: Option<FromExecutor>) {
        match message {
            Some(FromExecutor::Reports(reports)) => self.tell(Event::Reports(executor, reports)),
            Some(FromExecutor::Released(lease)) => {
                self.leases.remove(&lease);
                self.tell(Event::LeaseEnded(lease, Ending::Released));
            }
            None => {
                self.remove(executor);
                self.tell(Event::ExecutorLost { executor, cause: "its executor stopped".into() });
            }
        }
    }

    fn remove(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.leases.retain(|_, (owner, _)| *owner != executor);
    }

    fn offer(&mut self) {
        if self.wanted && !self.offered {
            (self.wanted, self.offered) = (false, true);
            let resources = self.local.capacity - self.leases.values().map(|(_, resources)| *resources).sum();
            let agent = AgentId { source: Source::Local, name: "local".into() };
            self.tell(Event::Offer(Offer { id: String::new(), agent, host: self.local.host.clone(), resources }));
        }
    }

    fn tell(&self, event: Event) {
        _ = self.events.send(event);
    }
}
