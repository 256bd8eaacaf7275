//! What the core does when a lease, an executor or an agent goes.

use std::collections::BTreeSet;

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::memory::MemoryUse;
use anagrammer_proto::resources::Resources;
use tracing::info;

use super::tables::Phase;
use super::{AgentId, Command, Core, Ending, ExecutorId, Record, Verdict};

/// A member that the cluster has lost this often is given up.
pub const MAX_LOSSES: u32 = 5;
/// After one loss a member is sent in a batch of its own. After this many it also gets an executor of its own, so that
/// one which kills executors cannot use up its neighbours' attempts.
pub(super) const QUARANTINE_LOSSES: u32 = 2;

impl Core {
    pub(super) fn on_lease_ended(&mut self, id: LeaseId, ending: Ending) {
        let Some(lease) = self.leases.get(id) else { return };
        let executor = lease.executor();
        match ending {
            Ending::Released => {}
            // Whether it ever began is not stored. Its executor will say what it has, or fall silent.
            Ending::Missing(_) if lease.is_adopted() => {}
            Ending::Failed(cause) | Ending::Missing(cause) if lease.phase != Phase::Launching => {
                return self.lose_executor(executor, &cause);
            }
            Ending::Failed(cause) | Ending::Missing(cause) => self.on_launch_failed(executor, id, &cause),
            Ending::OutOfMemory(cause) => return self.on_out_of_memory(id, &cause),
            Ending::Withdrawn => {
                let members = self.take_back(executor, |_, lease| lease == id);
                self.requeue(&members);
            }
        }
        self.remove_lease(id);
    }

    /// A member that had the container to itself is to blame, and gets more memory. Of several, nobody knows which is,
    /// so each that was running goes straight into quarantine.
    fn on_out_of_memory(&mut self, id: LeaseId, cause: &str) {
        let executor = self.leases[id].executor();
        let assigned = Vec::from_iter(self.executors[executor].assignments.iter());
        if let [(member, lease)] = assigned[..] {
            let lease_size = self.resources_of(self.leases.get(lease).unwrap_or(&self.leases[id]));
            self.unassign(executor, lease, member);
            self.finish_killed_for_memory(executor, member, lease_size.mebibytes().ceil() as u64, cause);
        } else {
            let mut leases_seen = BTreeSet::new();
            for (member, _) in assigned.into_iter().filter(|(_, lease)| leases_seen.insert(*lease)) {
                let counts = self.jobs.retry_counts_mut(member);
                counts.losses = counts.losses.max(QUARANTINE_LOSSES - 1);
            }
        }
        self.lose_executor(executor, cause);
    }

    fn on_launch_failed(&mut self, executor: ExecutorId, id: LeaseId, cause: &str) {
        info!(executor = executor.0, host = &*self.executors[executor].agent_info.host, cause, "launch failed");
        self.executors.drain(executor);
        for member in self.take_back(executor, |_, lease| lease == id) {
            // An agent that cannot launch is always free, and would get all of the member's attempts.
            if self.jobs.retry_counts(member).losses >= QUARANTINE_LOSSES {
                self.set_aside(executor, member.job);
            }
            self.finish_attempt(executor, member, Verdict::Lost(cause.into()));
        }
    }

    pub(super) fn on_executor_leaving(&mut self, id: ExecutorId) {
        if self.executors.get(id).is_some() {
            self.executors.drain(id);
        }
    }

    /// Its executors and leases are reported lost one by one.
    pub(super) fn on_agent_lost(&mut self, agent: &AgentId) {
        for offer in self.demand.offers.iter_mut().filter(|offer| offer.agent == *agent) {
            offer.resources = Resources::NONE;
        }
        self.executors.drain_agent(agent);
        self.note_gone(agent);
        self.agents.note_lost(agent);
        self.sizes.review_all();
        self.drains.leaving.remove(agent);
    }

    pub(super) fn on_executor_expired(&mut self, id: ExecutorId) {
        if self.executors[id].is_idle() {
            self.retire_executor(id, "it was idle");
        } else {
            self.lose_executor(id, "its executor fell silent");
        }
    }

    /// For an executor that has no members.
    pub(super) fn retire_executor(&mut self, id: ExecutorId, cause: &str) {
        info!(executor = id.0, host = &*self.executors[id].agent_info.host, cause, "executor retired");
        self.remove_executor(id);
    }

    pub(super) fn lose_executor(&mut self, id: ExecutorId, cause: &str) {
        let Some(executor) = self.executors.get(id) else { return };
        info!(executor = id.0, host = &*executor.agent_info.host, cause, "executor lost");
        for member in self.take_back(id, |_, _| true) {
            self.finish_attempt(id, member, Verdict::Lost(cause.into()));
        }
        self.remove_executor(id);
    }

    /// Even a lost executor is told to shut down: being unreachable does not prove that it stopped.
    pub(super) fn remove_executor(&mut self, id: ExecutorId) {
        for lease in self.executors[id].leases.clone() {
            self.remove_lease(lease);
        }
        self.on_memory_use(id, MemoryUse::default());
        let agent = self.executors.remove(id).agent;
        self.agents.note_executor_ended(&agent);
        self.outbox.record(Record::ExecutorEnded(id));
        self.outbox.command(Command::Shutdown { agent, executor: id });
        self.demand.has_capacity_changed = true;
    }

    fn remove_lease(&mut self, id: LeaseId) {
        let mut lease = self.leases.remove(id);
        self.ready_queues.set_assigned(&mut lease, 0, self.now);
        self.agents.note_lease_ended(lease.agent(), self.resources_of(&lease), self.now);
        self.executors.remove_lease(lease.executor(), id, self.now);
        self.ready_queues.remove_lease(lease.ready_queue(), id);
        self.outbox.record(Record::LeaseEnded(id));
        self.demand.has_capacity_changed = true;
    }

    /// Takes a member from its executor, and says whether that lease had it. The caller gives it its next state.
    ///
    /// After a restart an executor repeats what we had stored but not confirmed, and by then the member may have
    /// gone to another of its leases.
    pub(super) fn unassign(&mut self, executor: ExecutorId, lease: LeaseId, member: Member) -> bool {
        let had_it = self.executors.unassign(executor, member, lease);
        // A member can outlive its lease.
        if had_it && self.leases.get(lease).is_some() {
            self.leases.update(lease, |lease| self.ready_queues.set_assigned(lease, lease.assigned - 1, self.now));
        }
        had_it
    }

    /// Takes the chosen members from the executor, and gives them in order.
    pub(super) fn take_back(&mut self, id: ExecutorId, is_chosen: impl Fn(Member, LeaseId) -> bool) -> Vec<Member> {
        let mut members = Vec::new();
        for (member, lease) in Vec::from_iter(self.executors[id].assignments.iter()) {
            if is_chosen(member, lease) && self.unassign(id, lease, member) {
                members.push(member);
            }
        }
        members.sort_unstable();
        members
    }

    /// For members that one executor had, and never started.
    pub(super) fn requeue(&mut self, members: &[Member]) {
        for run in members.chunk_by(|a, b| Member::new(a.job, a.index + 1) == *b) {
            for member in run {
                self.outbox.record(Record::Requeued(*member));
            }
            let first = run[0];
            self.enqueue(first.job, first.index..first.index + run.len() as u32);
        }
    }
}
