//! What the core does when a lease ends or an executor is lost.

use anagrammer_proto::lease::LeaseId;

use super::lease::Phase;
use super::{Core, Ending, ExecutorId, Record, Verdict};

/// A member that the cluster has lost this often is given up.
pub const MAX_LOSSES: u32 = 5;
/// After one loss a member travels alone. After this many it also gets an executor of its own, so that
/// one which kills executors cannot use up its neighbours' attempts.
pub const QUARANTINE_LOSSES: u32 = 2;

impl Core {
    pub(super) fn on_lease_ended(&mut self, id: LeaseId, ending: Ending) {
        let Some(lease) = self.leases.get(&id) else { return };
        let executor = lease.executor;
        match ending {
            Ending::Released => {}
            // Whether it ever began is not stored. Its executor will say what it holds, or fall silent.
            Ending::Missing(_) if lease.adopted => {}
            Ending::Failed(cause) | Ending::Missing(cause) if lease.phase != Phase::Launching => {
                return self.lose_executor(executor, &cause);
            }
            Ending::Failed(cause) | Ending::Missing(cause) => {
                self.retire(executor);
                for member in self.take_back(executor, |_, lease| lease == id) {
                    // An agent that cannot launch is always free, and would get all of the member's attempts.
                    if self.losses_of(member) >= QUARANTINE_LOSSES {
                        self.set_aside(executor, member.job);
                    }
                    self.finish_attempt(executor, member, Verdict::Lost(cause.clone()));
                }
            }
            Ending::Withdrawn => {
                let members = self.take_back(executor, |_, lease| lease == id);
                self.requeue(&members);
            }
        }
        self.remove_lease(id);
    }

    pub(super) fn lose_executor(&mut self, id: ExecutorId, cause: &str) {
        for member in self.take_back(id, |_, _| true) {
            self.finish_attempt(id, member, Verdict::Lost(cause.into()));
        }
        self.remove_executor(id);
    }

    pub(super) fn remove_lease(&mut self, id: LeaseId) {
        let Some(mut lease) = self.leases.remove(&id) else { return };
        let (Some(line), Some(executor)) = (self.lines.get_mut(&lease.line), self.executors.get_mut(&lease.executor))
        else {
            unreachable!("a lease's line and executor outlive it")
        };
        lease.phase = Phase::Closed;
        line.sort_lease(id, &lease);
        line.leases.remove(&id);
        if line.leases.is_empty() {
            self.leased_lines.remove(&lease.line);
        }
        self.queues.change(&line.request.queue, |queue| _ = queue.leases.remove(&id));
        executor.leases.remove(&id);
        executor.last_active = self.now;
        if let Some(agent) = self.agents.get_mut(&executor.agent) {
            agent.leases.remove(&id);
            agent.free += line.request.resources;
            agent.last_lease_ended = self.now;
        }
        self.outbox.record(Record::LeaseEnded(id));
        self.dirty.push(lease.executor);
        self.capacity_changed = true;
        self.remove_line_if_unused(lease.line);
    }
}
