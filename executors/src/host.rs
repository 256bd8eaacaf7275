//! Looks after the executors of a host that has no Mesos agent to do so: this machine, or a worker.

use std::collections::BTreeMap;

use anagrammer_proto::host::{FromHost, Hello, ToHost};
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Delivers to a running executor. Dropping it stops the executor.
pub type Downlink = Box<dyn FnMut(ToExecutor) + Send>;
pub type Start = Box<dyn FnMut(ExecutorKind, Uplink) -> anyhow::Result<Downlink> + Send>;

/// Carries an executor's messages to its host.
#[derive(Clone)]
pub struct Uplink(ExecutorId, UnboundedSender<FromHost>);

impl Uplink {
    pub fn send(&self, message: FromExecutor) {
        _ = self.1.send(FromHost::Message(self.0, message));
    }

    pub fn exited(&self, cause: String) {
        _ = self.1.send(FromHost::Exited(self.0, cause));
    }
}

pub struct Host {
    hello: Hello,
    start: Start,
    executors: BTreeMap<ExecutorId, Downlink>,
    leases: BTreeMap<LeaseId, ExecutorId>,
    uplinks: (UnboundedSender<FromHost>, UnboundedReceiver<FromHost>),
}

impl Host {
    pub fn new(hello: Hello, start: Start) -> Host {
        Host { hello, start, executors: BTreeMap::new(), leases: BTreeMap::new(), uplinks: unbounded_channel() }
    }

    /// Serves one connection to the scheduler, until `orders` closes. Its executors run on between connections.
    pub async fn serve(&mut self, mut orders: UnboundedReceiver<ToHost>, reports: UnboundedSender<FromHost>) {
        let (executors, leases) = (self.executors.keys().copied().collect(), self.leases.keys().copied().collect());
        _ = reports.send(FromHost::Hello(Hello { executors, leases, ..self.hello.clone() }));
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(ToHost::Deliver(executor, message)) => self.deliver(executor, message),
                    Some(ToHost::Shutdown(executor)) => self.remove(executor),
                    None => return,
                },
                Some(report) = self.uplinks.1.recv() => {
                    match &report {
                        FromHost::Message(_, FromExecutor::Released(lease)) => _ = self.leases.remove(lease),
                        FromHost::Exited(executor, _) => self.remove(*executor),
                        _ => {}
                    }
                    _ = reports.send(report);
                }
            }
        }
    }

    fn deliver(&mut self, executor: ExecutorId, message: ToExecutor) {
        if let ToExecutor::Grant(grant) = &message {
            self.hello.last_grant = Some(grant.lease);
            self.leases.insert(grant.lease, executor);
            if !self.executors.contains_key(&executor) {
                let uplink = Uplink(executor, self.uplinks.0.clone());
                match (self.start)(grant.kind, uplink.clone()) {
                    Ok(downlink) => _ = self.executors.insert(executor, downlink),
                    Err(error) => uplink.exited(format!("its executor did not start: {error:#}")),
                }
            }
        }
        self.executors.entry(executor).and_modify(|deliver| deliver(message));
    }

    fn remove(&mut self, executor: ExecutorId) {
        self.executors.remove(&executor);
        self.leases.retain(|_, owner| *owner != executor);
    }
}
