//! The scheduler's end of each executor: its stream, its members, and when to retire it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::stream::Stream;
use anagrammer_proto::time::{Time, earliest};

use super::held::Assignments;
use super::{AgentId, AgentInfo, Command, Core, ExecutorId, Offer, Record, ResourceRequest, Source, pop_due};

/// An executor without leases holds a little of its agent, but saves the next lease a start.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// With no task left to reconcile, silence is the only sign that an executor died owing results.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
/// An executor with leases that has been quiet for this long is asked for a sign of life.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// With many executors the interval grows, so that at most 100 are asked in a second.
const PROBE_INTERVAL_PER_EXECUTOR: Duration = Duration::from_millis(10);

pub struct Executor {
    pub agent: AgentId,
    pub agent_info: Arc<AgentInfo>,

    pub stream: Stream<Order>,
    /// The process that we have heard from, if any.
    pub incarnation: Option<u32>,
    pub leases: BTreeSet<LeaseId>,
    /// Its members stay its own after their lease has ended, until it accounts for them or is lost.
    pub held: Assignments,
    pub last_active: Time,
    /// How many probes it has not answered. Unlike a time, this does not run on while the scheduler is suspended.
    probes_missed: u32,
    /// Whether it has answered since its source last connected.
    is_in_touch: bool,
    /// Started for one member that is suspected of killing executors.
    pub quarantine: bool,
    /// Its entry in [`Core::wake_ups`], which may be too early: that is cheaper than moving it at every message.
    wake_at: Option<Time>,
}

impl Executor {
    pub fn note_heard(&mut self, now: Time) {
        self.last_active = now;
        self.probes_missed = 0;
        self.is_in_touch = true;
    }

    /// When it is probed or, with no lease, given up.
    fn expiry(&self, probe_interval: Duration) -> Time {
        match (self.leases.is_empty(), self.held.is_empty()) {
            (false, _) => self.last_active + probe_interval,
            (true, true) => self.last_active + IDLE_LIMIT,
            (true, false) => self.last_active + SILENCE_LIMIT,
        }
    }

    fn probes_allowed(&self) -> u32 {
        match self.agent.source {
            Source::Hosts => 5,
            // Enough for its agent to restart.
            Source::Mesos if self.is_in_touch => 7,
            // It may still be fetched, or its agent may have yet to find a new master. Mesos has deadlines for both.
            Source::Mesos => 360,
        }
    }
}

impl Core {
    /// The executor on which a new lease runs.
    pub(super) fn executor_for(&mut self, offer: &Offer, request: &ResourceRequest, quarantine: bool) -> ExecutorId {
        let fresh = ExecutorId(self.counters.next_executor);
        let shared = self.agents.get_mut(&offer.agent).filter(|_| !quarantine);
        let id = shared
            .map_or(fresh, |agent| *agent.executors.entry((request.kind, request.image.clone())).or_insert(fresh));
        if id == fresh {
            self.counters.next_executor += 1;
            self.add_executor(id, offer.agent.clone(), offer.agent_info.clone()).quarantine = quarantine;
        }
        id
    }

    pub(super) fn add_executor(&mut self, id: ExecutorId, agent: AgentId, agent_info: Arc<AgentInfo>) -> &mut Executor {
        self.dirty.push(id);
        self.executors.entry(id).or_insert(Executor {
            agent,
            agent_info,
            stream: Stream::new(self.counters.epoch, 0),
            incarnation: None,
            leases: BTreeSet::new(),
            held: Assignments::default(),
            last_active: self.now,
            probes_missed: 0,
            is_in_touch: false,
            quarantine: false,
            wake_at: None,
        })
    }

    /// Notes that an executor has these members, until [`Self::release`].
    pub(super) fn hand_to(&mut self, first: Member, count: u32, id: ExecutorId, lease: LeaseId) {
        self.executors.get_mut(&id).into_iter().for_each(|executor| executor.held.add(first, count, lease));
        self.leases.get_mut(&lease).into_iter().for_each(|lease| lease.held += count);
    }

    /// Takes a member from its executor, if that lease has it. A stranger's word counts for nothing. The caller
    /// gives the member its next state.
    ///
    /// After a restart an executor repeats what we had stored but not confirmed, and by then the member may have
    /// gone to another of its leases.
    pub(super) fn release(&mut self, id: ExecutorId, lease: LeaseId, member: Member) -> bool {
        if !self.executors.get_mut(&id).is_some_and(|executor| executor.held.remove(member, lease)) {
            return false;
        }
        self.leases.get_mut(&lease).into_iter().for_each(|lease| lease.held -= 1);
        self.jobs.contains_key(&member.job)
    }

    /// Releases the chosen members, and gives them in order.
    pub(super) fn take_back(&mut self, id: ExecutorId, chosen: impl Fn(Member, LeaseId) -> bool) -> Vec<Member> {
        let held = self.executors.get(&id).into_iter().flat_map(|executor| executor.held.iter());
        let mut members = Vec::from_iter(held.filter(|(member, lease)| chosen(*member, *lease)));
        members.retain(|(member, lease)| self.release(id, *lease, *member));
        members.sort_unstable();
        members.into_iter().map(|(member, _)| member).collect()
    }

    pub(super) fn order(&mut self, id: ExecutorId, order: Order) {
        if let Some(executor) = self.executors.get_mut(&id) {
            executor.stream.push(order);
            self.dirty.push(id);
        }
    }

    /// The executor finishes what it has, but gets no new leases.
    pub(super) fn retire(&mut self, id: ExecutorId) {
        if let Some(executor) = self.executors.get(&id)
            && let Some(agent) = self.agents.get_mut(&executor.agent)
        {
            agent.executors.retain(|_, current| *current != id);
        }
    }

    /// Even a lost executor is told to shut down: being unreachable does not prove that it stopped.
    pub(super) fn remove_executor(&mut self, id: ExecutorId) {
        self.retire(id);
        for lease in self.executors.get(&id).map(|executor| executor.leases.clone()).unwrap_or_default() {
            self.remove_lease(lease);
        }
        let Some(executor) = self.executors.remove(&id) else { return };
        executor.wake_at.map(|at| self.wake_ups.remove(&(at, id)));
        self.agents.executor_ended(&executor.agent);
        self.outbox.record(Record::ExecutorEnded(id));
        self.outbox.command(Command::Shutdown { agent: executor.agent, executor: id });
        self.capacity_changed = true;
    }

    pub(super) fn on_connected(&mut self, source: Source, is_connected: bool) {
        if is_connected {
            self.disconnected.remove(&source)
        } else {
            self.disconnected.insert(source)
        };
        for executor in self.executors.values_mut().filter(|executor| executor.agent.source == source) {
            executor.last_active = self.now;
            executor.probes_missed = 0;
            executor.is_in_touch = false;
        }
    }

    fn probe_interval(&self) -> Duration {
        PROBE_INTERVAL.max(PROBE_INTERVAL_PER_EXECUTOR * self.executors.len() as u32)
    }

    pub(super) fn wake_executors(&mut self) {
        let probe_interval = self.probe_interval();
        while let Some(id) = pop_due(&mut self.wake_ups, self.now) {
            self.dirty.push(id);
            let Some(executor) = self.executors.get_mut(&id) else { continue };
            executor.wake_at = None;
            if self.disconnected.contains(&executor.agent.source) {
                executor.last_active = self.now;
            } else if executor.expiry(probe_interval) <= self.now {
                self.probe_or_give_up(id);
            }
        }
    }

    /// Neither a worker nor Mesos notices an executor that has frozen, and it would hold its members for ever.
    fn probe_or_give_up(&mut self, id: ExecutorId) {
        let Some(executor) = self.executors.get_mut(&id) else { return };
        if executor.leases.is_empty() || executor.probes_missed >= executor.probes_allowed() {
            return self.lose_executor(id, "its executor fell silent");
        }
        executor.probes_missed += 1;
        executor.last_active = self.now;
        // Otherwise it owes us a first word or a confirmation already.
        if executor.incarnation.is_some() && executor.stream.all_confirmed() {
            executor.stream.push(Order::PROBE);
        }
    }

    pub(super) fn flush_streams(&mut self) {
        let probe_interval = self.probe_interval();
        for id in self.dirty.drain(..) {
            let Some(executor) = self.executors.get_mut(&id) else { continue };
            while let Some(orders) = executor.stream.poll(self.now) {
                self.outbox.command(Command::Send { source: executor.agent.source, executor: id, orders });
            }
            let due = earliest([executor.stream.deadline(), Some(executor.expiry(probe_interval))]);
            if let Some(due) = due.filter(|due| executor.wake_at.is_none_or(|set| *due < set)) {
                executor.wake_at.replace(due).map(|former| self.wake_ups.remove(&(former, id)));
                self.wake_ups.insert((due, id));
            }
        }
    }
}
