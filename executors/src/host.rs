//! Looks after the executors of a host that has no Mesos agent to do so: this machine, or a worker.

use std::collections::BTreeMap;

use anagrammer_proto::host::{FromHost, Hello, ToHost};
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tracing::info;

/// Delivers to a running executor. Dropping it stops the executor.
pub type Downlink = Box<dyn FnMut(ToExecutor) + Send>;
/// Starts an executor of some kind, in this process or as a child.
pub type Start = Box<dyn FnMut(ExecutorKind, Uplink) -> anyhow::Result<Downlink> + Send>;

/// Carries an executor's messages to its host.
#[derive(Clone)]
pub struct Uplink {
    executor: ExecutorId,
    to_host: UnboundedSender<FromHost>,
}

impl Uplink {
    /// Passes on one of the executor's messages.
    pub fn send(&self, message: FromExecutor) {
        _ = self.to_host.send(FromHost::Message(self.executor, message));
    }

    /// Reports that the executor has ended, and why.
    pub fn exited(&self, cause: String) {
        _ = self.to_host.send(FromHost::Exited(self.executor, cause));
    }
}

/// A host's executors. It starts each at its first lease, and routes messages between them and the scheduler.
pub struct Host {
    /// Whether it is a worker. The scheduler's own machine leaves its executors to the scheduler's log.
    pub(crate) is_worker: bool,
    hello: Hello,
    start: Start,
    executors: BTreeMap<ExecutorId, Downlink>,
    leases: BTreeMap<LeaseId, ExecutorId>,
    /// The two ends of the channel that all uplinks share.
    to_host: UnboundedSender<FromHost>,
    from_executors: UnboundedReceiver<FromHost>,
}

impl Host {
    /// One without executors. `hello` describes it to the scheduler.
    pub fn new(hello: Hello, start: Start) -> Host {
        let (to_host, from_executors) = unbounded_channel();
        Host {
            is_worker: false,
            hello,
            start,
            executors: BTreeMap::new(),
            leases: BTreeMap::new(),
            to_host,
            from_executors,
        }
    }

    /// Serves one connection to the scheduler, until `orders` closes. Its executors run on between connections.
    pub async fn serve(&mut self, mut orders: UnboundedReceiver<ToHost>, reports: UnboundedSender<FromHost>) {
        let executors = self.executors.keys().copied().collect();
        let leases = self.leases.keys().copied().collect();
        _ = reports.send(FromHost::Hello(Hello { executors, leases, ..self.hello.clone() }));
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(ToHost::Deliver(executor, message)) => self.deliver(executor, message),
                    Some(ToHost::Shutdown(executor)) => self.remove(executor, "the scheduler shut it down"),
                    None => return,
                },
                Some(report) = self.from_executors.recv() => {
                    match &report {
                        FromHost::Message(_, FromExecutor::Released(lease)) => _ = self.leases.remove(lease),
                        FromHost::Exited(executor, cause) => self.remove(*executor, cause),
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
                let uplink = Uplink { executor, to_host: self.to_host.clone() };
                if self.is_worker {
                    info!(executor = executor.0, kind = %grant.kind, "executor starting");
                }
                match (self.start)(grant.kind, uplink.clone()) {
                    Ok(downlink) => _ = self.executors.insert(executor, downlink),
                    Err(error) => uplink.exited(format!("its executor did not start: {error:#}")),
                }
            }
        }
        if let Some(downlink) = self.executors.get_mut(&executor) {
            downlink(message);
        }
    }

    fn remove(&mut self, executor: ExecutorId, cause: &str) {
        let was_known =
            self.executors.remove(&executor).is_some() || self.leases.values().any(|owner| *owner == executor);
        if was_known && self.is_worker {
            info!(executor = executor.0, cause, "executor ended");
        }
        self.leases.retain(|_, owner| *owner != executor);
    }
}
