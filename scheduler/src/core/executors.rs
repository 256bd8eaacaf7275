//! The scheduler's end of each executor: its stream, its members, and when to retire it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::stream::Stream;
use anagrammer_proto::time::{Time, earliest};

use super::held::Held;
use super::{AgentId, Command, Core, ExecutorId, Offer, Record, Shape, Site, Source, pop_due};

/// An executor without leases holds a little of its agent, but saves the next lease a start.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// With no task left to reconcile, silence is the only sign that an executor died owing results.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);

pub struct Executor {
    pub agent: AgentId,
    pub site: Arc<Site>,

    pub stream: Stream<Order>,
    /// The process that we have heard from, if any.
    pub incarnation: Option<u32>,
    pub leases: BTreeSet<LeaseId>,
    /// Its members stay its own after their lease has ended, until it accounts for them or is lost.
    pub held: Held,
    pub last_active: Time,
    /// Started for one member that is suspected of killing executors.
    pub quarantine: bool,
    /// Its entry in [`Core::wake_ups`], which may be too early: that is cheaper than moving it at every message.
    wake_at: Option<Time>,
}

impl Executor {
    fn expiry(&self) -> Option<Time> {
        let patience = if self.held.is_empty() { IDLE_LIMIT } else { SILENCE_LIMIT };
        self.leases.is_empty().then(|| self.last_active + patience)
    }
}

impl Core {
    /// The executor on which a new lease runs.
    pub(super) fn executor_for(&mut self, offer: &Offer, shape: &Shape, quarantine: bool) -> ExecutorId {
        let fresh = ExecutorId(self.counters.next_executor);
        let shared = self.agents.get_mut(&offer.agent).filter(|_| !quarantine);
        let id =
            shared.map_or(fresh, |agent| *agent.executors.entry((shape.kind, shape.image.clone())).or_insert(fresh));
        if id == fresh {
            self.counters.next_executor += 1;
            self.add_executor(id, offer.agent.clone(), offer.site.clone()).quarantine = quarantine;
        }
        id
    }

    pub(super) fn add_executor(&mut self, id: ExecutorId, agent: AgentId, site: Arc<Site>) -> &mut Executor {
        self.executors.entry(id).or_insert(Executor {
            agent,
            site,
            stream: Stream::new(self.counters.epoch, 0),
            incarnation: None,
            leases: BTreeSet::new(),
            held: Held::default(),
            last_active: self.now,
            quarantine: false,
            wake_at: None,
        })
    }

    /// Notes that an executor has these members, until [`Self::release`].
    pub(super) fn entrust(&mut self, first: Member, count: u32, id: ExecutorId, lease: LeaseId) {
        self.executors.get_mut(&id).into_iter().for_each(|executor| executor.held.add(first, count, lease));
        if let Some(open) = self.jobs.get_mut(&first.0) {
            open.entrusted += count;
            open.visited.extend(open.last_visited.replace(id));
        }
        self.leases.get_mut(&lease).into_iter().for_each(|lease| lease.held += count);
    }

    /// Takes a member from its executor, if that lease has it. A stranger's word counts for nothing.
    ///
    /// After a restart an executor repeats what we had stored but not confirmed, and by then the member may have
    /// gone to another of its leases.
    pub(super) fn release(&mut self, id: ExecutorId, lease: LeaseId, member: Member) -> bool {
        if !self.executors.get_mut(&id).is_some_and(|executor| executor.held.remove(member, lease)) {
            return false;
        }
        self.leases.get_mut(&lease).into_iter().for_each(|lease| lease.held -= 1);
        self.jobs.get_mut(&member.0).map(|open| open.entrusted -= 1).is_some()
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
            self.stirred.push(id);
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
        self.executors
            .values_mut()
            .filter(|executor| executor.agent.source == source)
            .for_each(|executor| executor.last_active = self.now);
    }

    pub(super) fn wake_executors(&mut self) {
        while let Some(id) = pop_due(&mut self.wake_ups, self.now) {
            self.stirred.push(id);
            let executor = self.executors.get_mut(&id).expect("a wake-up goes with its executor");
            executor.wake_at = None;
            if self.disconnected.contains(&executor.agent.source) {
                executor.last_active = self.now;
            } else if executor.expiry().is_some_and(|expiry| expiry <= self.now) {
                self.lose_executor(id, "its executor fell silent");
            }
        }
    }

    pub(super) fn flush_streams(&mut self) {
        for id in self.stirred.drain(..) {
            let Some(executor) = self.executors.get_mut(&id) else { continue };
            while let Some(orders) = executor.stream.poll(self.now) {
                self.outbox.command(Command::Send { source: executor.agent.source, executor: id, orders });
            }
            let due = earliest([executor.stream.deadline(), executor.expiry()]);
            if let Some(due) = due.filter(|due| executor.wake_at.is_none_or(|set| *due < set)) {
                executor.wake_at.replace(due).map(|former| self.wake_ups.remove(&(former, id)));
                self.wake_ups.insert((due, id));
            }
        }
    }
}
