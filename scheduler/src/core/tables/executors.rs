//! The scheduler's end of each executor: its stream, its leases and members, and when to look at it next.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::ops::Index;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, Member};
use anagrammer_proto::lease::{Batch, LeaseId, Order, Report};
use anagrammer_proto::stream::{Envelope, Stream};
use anagrammer_proto::time::Time;
use anyhow::ensure;
use rustc_hash::FxHashMap;
use tracing::info;

use super::Timers;
use super::assignments::Assignments;
use super::id_map::IdMap;
use crate::core::{AgentId, AgentInfo, Command, ExecutorId, Offer, ResourceRequest, Source};

/// An executor without leases holds a little of its agent, but saves the next lease a start.
pub const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// With no task left to reconcile, silence is the only sign that an executor died owing results.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
/// An executor with leases that has been quiet for this long is asked for a sign of life.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// With many executors the interval grows, so that at most 100 are asked in a second.
const PROBE_INTERVAL_PER_EXECUTOR: Duration = Duration::from_millis(10);

pub struct Executor {
    pub agent: AgentId,
    pub agent_info: Arc<AgentInfo>,
    pub leases: BTreeSet<LeaseId>,
    /// Its members stay its own after their lease has ended, until it accounts for them or is lost.
    pub assignments: Assignments,
    /// It was started for one member that is suspected of killing executors.
    pub is_quarantine: bool,
    stream: Stream<Order>,
    /// The process that we have heard from, if any.
    incarnation: Option<u32>,
    last_active: Time,
    /// How many probes it has not answered. Unlike a time, this does not run on while the scheduler is suspended.
    probes_missed: u32,
    /// Whether it has answered since its source last connected.
    is_in_touch: bool,
    /// Its entry among the wake-ups, which may be too early: that is cheaper than moving it at every message.
    wake_at: Option<Time>,
}

impl Executor {
    pub fn is_idle(&self) -> bool {
        self.leases.is_empty() && self.assignments.is_empty()
    }

    pub fn orders_sent(&self) -> u64 {
        self.stream.pushed()
    }

    /// Reads fields from all over the row, to bring it into the cache.
    pub fn prefetch(&self) {
        black_box((self.is_idle(), self.agent.source, self.last_active, self.wake_at, self.is_in_touch));
        black_box((self.stream.deadline(), self.stream.epoch(), self.stream.all_confirmed()));
    }

    /// The same for what the row's own fields lead to.
    pub fn prefetch_pointers(&self) {
        black_box(Arc::strong_count(&self.agent_info));
        self.assignments.prefetch();
        for order in self.stream.unconfirmed().iter().take(2) {
            if let Order::Run(Batch { spec: Some(spec), .. }) = order {
                black_box(spec.text().bytes().next());
            }
        }
    }

    /// When it is probed or, with no lease, given up.
    fn expiry(&self, probe_interval: Duration, idle_limit: Option<Duration>) -> Time {
        match (self.leases.is_empty(), self.assignments.is_empty()) {
            (false, _) => self.last_active + probe_interval,
            (true, true) => self.last_active + idle_limit.unwrap_or(IDLE_LIMIT),
            (true, false) => self.last_active + SILENCE_LIMIT,
        }
    }

    fn probes_allowed(&self) -> u32 {
        match self.agent.source {
            _ if self.leases.is_empty() => 0,
            Source::Hosts => 5,
            // Enough for its agent to restart.
            Source::Mesos if self.is_in_touch => 7,
            // It may still be fetched, or its agent may have yet to find a new master. Mesos has deadlines for both.
            Source::Mesos => 360,
        }
    }

    /// Neither a worker nor Mesos notices an executor that has frozen, and it would keep its members for ever.
    fn probe(&mut self, now: Time) {
        self.probes_missed += 1;
        self.last_active = now;
        // Otherwise it owes us a first word or a confirmation already.
        if self.incarnation.is_some() && self.stream.all_confirmed() {
            self.stream.push(Order::PROBE);
        }
    }
}

/// Leases on one agent share an executor if they agree in this.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Program {
    kind: ExecutorKind,
    image: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Executors {
    by_id: IdMap<ExecutorId, Executor>,
    next_id: u64,
    /// Lower ids are from earlier runs of the scheduler.
    first_own_id: u64,
    epoch: u64,
    /// The executors that take new leases.
    accepting: FxHashMap<AgentId, BTreeMap<Program, ExecutorId>>,
    disconnected: BTreeSet<Source>,
    /// Those whose stream or deadline may have changed since the last flush. Some may have ended since.
    dirty: Vec<ExecutorId>,
    wake_ups: Timers<ExecutorId>,
    /// In place of [`IDLE_LIMIT`].
    pub idle_limit: Option<Duration>,
}

impl Index<ExecutorId> for Executors {
    type Output = Executor;

    fn index(&self, id: ExecutorId) -> &Executor {
        &self.by_id[id]
    }
}

impl Executors {
    pub fn new(epoch: u64, next_id: u64) -> Executors {
        Executors { epoch, next_id, first_own_id: next_id, ..Executors::default() }
    }

    /// The number of this run of the scheduler.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn is_adopted(&self, id: ExecutorId) -> bool {
        id.0 < self.first_own_id
    }

    pub fn get(&self, id: ExecutorId) -> Option<&Executor> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ExecutorId, &Executor)> {
        self.by_id.iter()
    }

    /// The executor on which a new lease runs. One for a quarantine is always new, and takes no other lease.
    ///
    /// So is one for gpus on Mesos. Its isolator gives gpus to an executor and not to a task, and when a task ends it
    /// takes away the first of them, whoever uses that.
    pub fn find_or_start(
        &mut self,
        offer: &Offer,
        request: &ResourceRequest,
        is_quarantine: bool,
        now: Time,
    ) -> ExecutorId {
        let id = ExecutorId(self.next_id);
        let has_mesos_gpus = offer.agent.source == Source::Mesos && request.resources.whole_gpus() > 0;
        if !is_quarantine && !has_mesos_gpus {
            let program = Program { kind: request.kind, image: request.image.clone() };
            let shared = *self.accepting.entry(offer.agent.clone()).or_default().entry(program).or_insert(id);
            if shared != id {
                return shared;
            }
        }
        self.next_id += 1;
        self.insert(id, offer.agent.clone(), offer.agent_info.clone(), now);
        self.by_id[id].is_quarantine = is_quarantine;
        let cause = if is_quarantine { "a member that was lost before runs alone" } else { "members are waiting" };
        info!(executor = id.0, host = &*offer.agent_info.host, kind = %request.kind, cause, "executor starting");
        id
    }

    /// Adds an executor that takes no new leases.
    pub fn insert(&mut self, id: ExecutorId, agent: AgentId, agent_info: Arc<AgentInfo>, now: Time) {
        let executor = Executor {
            agent,
            agent_info,
            leases: BTreeSet::new(),
            assignments: Assignments::default(),
            is_quarantine: false,
            stream: Stream::new(self.epoch, 0),
            incarnation: None,
            last_active: now,
            probes_missed: 0,
            is_in_touch: false,
            wake_at: None,
        };
        self.by_id.insert(id, executor);
        self.dirty.push(id);
    }

    /// The executor finishes what it has, but gets no new leases.
    pub fn drain(&mut self, id: ExecutorId) {
        let agent = &self.by_id[id].agent;
        if let Some(accepting) = self.accepting.get_mut(agent) {
            accepting.retain(|_, executor| *executor != id);
            if accepting.is_empty() {
                self.accepting.remove(agent);
            }
        }
    }

    /// The same for every executor on the agent.
    pub fn drain_agent(&mut self, agent: &AgentId) {
        self.accepting.remove(agent);
    }

    /// Panics unless it is idle.
    pub fn remove(&mut self, id: ExecutorId) -> Executor {
        self.drain(id);
        let executor = self.by_id.remove(id);
        assert!(executor.is_idle(), "{id:?} is removed with leases or members");
        if let Some(at) = executor.wake_at {
            self.wake_ups.cancel(at, id);
        }
        executor
    }

    pub fn add_lease(&mut self, id: ExecutorId, lease: LeaseId) {
        self.by_id[id].leases.insert(lease);
    }

    pub fn remove_lease(&mut self, id: ExecutorId, lease: LeaseId, now: Time) {
        let executor = &mut self.by_id[id];
        executor.leases.remove(&lease);
        executor.last_active = now;
        self.dirty.push(id);
    }

    pub fn assign(&mut self, id: ExecutorId, first: Member, count: u32, lease: LeaseId) {
        self.by_id[id].assignments.add(first, count, lease);
    }

    /// Says whether it had the member, under that lease.
    pub fn unassign(&mut self, id: ExecutorId, member: Member, lease: LeaseId) -> bool {
        self.by_id[id].assignments.remove(member, lease)
    }

    /// Queues an order, which goes out with the next [`Self::flush`].
    pub fn order(&mut self, id: ExecutorId, order: Order) {
        self.by_id[id].stream.push(order);
        self.dirty.push(id);
    }

    /// The reports that are new, or `None` if they come from another process than the earlier ones did.
    pub fn receive(&mut self, id: ExecutorId, envelope: Envelope<Report>, now: Time) -> Option<Vec<Report>> {
        let executor = &mut self.by_id[id];
        if *executor.incarnation.get_or_insert(envelope.sender) != envelope.sender {
            return None;
        }
        executor.last_active = now;
        executor.probes_missed = 0;
        executor.is_in_touch = true;
        self.dirty.push(id);
        Some(executor.stream.receive(envelope, now))
    }

    /// While a source cannot pass messages on, its executors' silence means nothing.
    pub fn set_connected(&mut self, source: Source, is_connected: bool, now: Time) {
        if is_connected {
            self.disconnected.remove(&source);
        } else {
            self.disconnected.insert(source);
        }
        for executor in self.by_id.values_mut().filter(|executor| executor.agent.source == source) {
            executor.last_active = now;
            executor.probes_missed = 0;
            executor.is_in_touch = false;
        }
    }

    fn probe_interval(&self) -> Duration {
        PROBE_INTERVAL.max(PROBE_INTERVAL_PER_EXECUTOR * self.by_id.len() as u32)
    }

    /// When to call [`Self::wake`] next.
    pub fn deadline(&self) -> Option<Time> {
        self.wake_ups.next()
    }

    /// Probes the executors that have been quiet. Gives those that have been idle or silent for too long, which the
    /// caller removes.
    pub fn wake(&mut self, now: Time) -> Vec<ExecutorId> {
        let probe_interval = self.probe_interval();
        let mut expired = Vec::new();
        let due = Vec::from_iter(std::iter::from_fn(|| self.wake_ups.pop_due(now)));
        due.iter().for_each(|id| self.by_id[*id].prefetch());
        for id in due {
            self.dirty.push(id);
            let executor = &mut self.by_id[id];
            executor.wake_at = None;
            if self.disconnected.contains(&executor.agent.source) {
                executor.last_active = now;
            } else if executor.expiry(probe_interval, self.idle_limit) > now {
                continue;
            } else if executor.probes_missed < executor.probes_allowed() {
                executor.probe(now);
            } else {
                expired.push(id);
            }
        }
        expired
    }

    /// Sends what is due on each stream, and sets the next wake-ups.
    pub fn flush(&mut self, now: Time, mut send: impl FnMut(Command)) {
        let probe_interval = self.probe_interval();
        for id in self.dirty.drain(..) {
            let Some(executor) = self.by_id.get_mut(id) else { continue };
            while let Some(orders) = executor.stream.poll(now) {
                send(Command::Send { source: executor.agent.source, executor: id, orders });
            }
            let expiry = executor.expiry(probe_interval, self.idle_limit);
            let due = executor.stream.deadline().map_or(expiry, |deadline| deadline.min(expiry));
            if executor.wake_at.is_none_or(|set| due < set) {
                if let Some(former) = executor.wake_at.replace(due) {
                    self.wake_ups.cancel(former, id);
                }
                self.wake_ups.set(due, id);
            }
        }
    }

    pub fn check_invariants(&self) -> anyhow::Result<()> {
        for (id, executor) in self.iter() {
            ensure!(executor.wake_at.is_some() || self.dirty.contains(&id), "{id:?} has no deadline");
        }
        let wake_ups = BTreeSet::from_iter(self.iter().filter_map(|(id, executor)| Some((executor.wake_at?, id))));
        ensure!(wake_ups.iter().eq(self.wake_ups.iter()), "the index of wake-ups is wrong");
        let mut accepting = self.accepting.values().flat_map(BTreeMap::values);
        ensure!(accepting.all(|id| self.get(*id).is_some()), "an executor that has ended takes leases");
        Ok(())
    }
}
