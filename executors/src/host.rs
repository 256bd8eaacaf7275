//! Looks after the executors of a host that has no Mesos agent to do so: this machine, or a worker.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anagrammer_proto::host::{FromHost, Hello, ToHost};
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::eviction::Notice;
use crate::pipe;

/// A host's hold on a running executor. Dropping it stops the executor, unless that is a durable one.
pub trait Link: Send {
    /// Delivers a message.
    fn send(&mut self, message: ToExecutor);

    /// Stops the executor for good.
    fn shut_down(self: Box<Self>) {}
}

impl<F: FnMut(ToExecutor) + Send> Link for F {
    fn send(&mut self, message: ToExecutor) {
        self(message);
    }
}

/// A [`Link`] of any kind.
pub type Downlink = Box<dyn Link>;
/// Starts an executor of some kind, in this process or as a child.
pub type Start = Box<dyn FnMut(ExecutorKind, Uplink) -> anyhow::Result<Downlink> + Send>;

/// Carries an executor's messages to its host.
#[derive(Clone)]
pub struct Uplink {
    executor: ExecutorId,
    to_host: UnboundedSender<FromHost>,
}

impl Uplink {
    /// Whose it is.
    pub fn executor(&self) -> ExecutorId {
        self.executor
    }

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
    /// Cancel it to make the host start nothing more, and leave once the scheduler has its results.
    pub drain: CancellationToken,
    /// Makes it stop its members and leave at once.
    pub notice: Notice,
    /// When it has reached its time limit, if it has one. Whoever sets this gives the notice then.
    pub ends: Option<Instant>,
    first_hello: Option<Instant>,
    /// Whether its executors have been told to drain.
    is_leaving: bool,
    /// The executors that have nothing left to run or to report.
    finished: BTreeSet<ExecutorId>,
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
            drain: CancellationToken::new(),
            notice: Notice::default(),
            ends: None,
            first_hello: None,
            is_leaving: false,
            finished: BTreeSet::new(),
            hello,
            start,
            executors: BTreeMap::new(),
            leases: BTreeMap::new(),
            to_host,
            from_executors,
        }
    }

    /// Takes on an executor that an earlier process has started, with the leases that it still holds. Gives the way
    /// for its messages.
    pub fn adopt(&mut self, executor: ExecutorId, leases: &[LeaseId], downlink: Downlink) -> Uplink {
        self.leases.extend(leases.iter().map(|lease| (*lease, executor)));
        self.executors.insert(executor, downlink);
        self.uplink(executor)
    }

    /// Serves one connection to the scheduler, until `orders` closes or the host has left. Its executors run on between
    /// connections.
    pub async fn serve(&mut self, mut orders: UnboundedReceiver<ToHost>, reports: UnboundedSender<FromHost>) {
        let executors = self.executors.keys().copied().collect();
        let leases = self.leases.keys().copied().collect();
        let first_hello = *self.first_hello.get_or_insert_with(Instant::now);
        let lifetime = self.ends.map(|ends| ends.saturating_duration_since(first_hello));
        let age = first_hello.elapsed();
        _ = reports.send(FromHost::Hello(Hello { executors, leases, lifetime, age, ..self.hello.clone() }));
        let notice = self.notice.clone();
        let mut evicted = std::pin::pin!(notice.given());
        let drain = self.drain.clone();
        let mut has_asked_to_leave = false;
        let mut may_leave = false;
        while !(may_leave && self.is_finished()) {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(ToHost::Deliver(executor, message)) => self.deliver(executor, message),
                    Some(ToHost::Shutdown(executor)) => self.remove(executor, "the scheduler shut it down"),
                    Some(ToHost::MayLeave) => may_leave = true,
                    None => return,
                },
                Some(report) = self.from_executors.recv() => {
                    self.note(&report);
                    if !notice.taints_reports().await {
                        _ = reports.send(report);
                    }
                }
                eviction = &mut evicted => {
                    _ = reports.send(FromHost::Evicted(eviction));
                    pipe::end_all().await;
                    break;
                }
                () = drain.cancelled(), if !has_asked_to_leave => {
                    has_asked_to_leave = true;
                    self.begin_leaving();
                    _ = reports.send(FromHost::Leaving);
                }
            }
        }
        _ = reports.send(FromHost::Left);
    }

    /// For the time between connections: returns once the host is drained, and owes the scheduler nothing. Safe to cancel.
    pub async fn leave_unheard(&mut self) {
        self.drain.cancelled().await;
        self.begin_leaving();
        // The next hello and the executors' streams make up for the reports that are dropped here.
        while !self.is_finished()
            && let Some(report) = self.from_executors.recv().await
        {
            self.note(&report);
        }
    }

    /// Whether it is drained, and has nothing left to run or to report.
    fn is_finished(&self) -> bool {
        self.is_leaving && self.leases.is_empty() && self.executors.keys().all(|id| self.finished.contains(id))
    }

    fn begin_leaving(&mut self) {
        if !std::mem::replace(&mut self.is_leaving, true) {
            self.finished.clear();
            self.executors.values_mut().for_each(|downlink| downlink.send(ToExecutor::Drain));
        }
    }

    fn note(&mut self, report: &FromHost) {
        match report {
            FromHost::Message(executor, FromExecutor::Released(lease)) => {
                self.leases.remove(lease);
                self.finished.remove(executor);
            }
            FromHost::Message(executor, FromExecutor::Forgotten) => _ = self.finished.insert(*executor),
            FromHost::Exited(executor, cause) => self.remove(*executor, cause),
            _ => {}
        }
    }

    fn uplink(&self, executor: ExecutorId) -> Uplink {
        Uplink { executor, to_host: self.to_host.clone() }
    }

    fn deliver(&mut self, executor: ExecutorId, message: ToExecutor) {
        if let ToExecutor::Grant(grant) = &message {
            self.hello.last_grant = Some(grant.lease);
            self.leases.insert(grant.lease, executor);
            if !self.executors.contains_key(&executor) {
                let uplink = self.uplink(executor);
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
            if self.is_leaving && matches!(message, ToExecutor::Grant(_)) {
                // The grant may have started the executor.
                downlink.send(ToExecutor::Drain);
            }
            self.finished.remove(&executor);
            downlink.send(message);
        }
    }

    fn remove(&mut self, executor: ExecutorId, cause: &str) {
        let downlink = self.executors.remove(&executor);
        let was_known = downlink.is_some() || self.leases.values().any(|owner| *owner == executor);
        if let Some(downlink) = downlink {
            downlink.shut_down();
        }
        self.finished.remove(&executor);
        if was_known && self.is_worker {
            info!(executor = executor.0, cause, "executor ended");
        }
        self.leases.retain(|_, owner| *owner != executor);
    }
}
