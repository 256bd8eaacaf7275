//! What the core does when a lease ends or an executor is lost.

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::LeaseId;

use super::lease::Phase;
use super::{Core, Ending, ExecutorId, Verdict};

/// A member that the cluster has lost this often is given up.
pub const MAX_LOSSES: u8 = 5;
/// After one loss a member travels alone. After this many it also gets an executor of its own, so that
/// one which kills executors cannot use up its neighbours' attempts.
pub const QUARANTINE_LOSSES: u8 = 2;

impl Core {
    pub(super) fn on_lease_ended(&mut self, id: LeaseId, ending: Ending) {
        let Some(lease) = self.leases.get(&id) else { return };
        let executor = lease.executor;
        let cause = match ending {
            Ending::Released => return self.remove_lease(id),
            Ending::Failed(cause) if lease.phase != Phase::Launching => return self.lose_executor(executor, &cause),
            Ending::Failed(cause) => Some(cause),
            Ending::Withdrawn => None,
        };
        let held = self.executors[&executor].held.iter();
        let members: Vec<_> = held.filter(|(_, lease)| **lease == id).map(|(member, _)| *member).collect();
        for member in &members {
            self.release(executor, *member);
        }
        self.remove_lease(id);
        match cause {
            Some(cause) => {
                self.retire(executor);
                self.charge_loss(members, &cause);
            }
            None => self.requeue(&members),
        }
    }

    pub(super) fn lose_executor(&mut self, id: ExecutorId, cause: &str) {
        if let Some(executor) = self.remove_executor(id) {
            self.charge_loss(executor.held.into_keys().collect(), cause);
        }
    }

    fn charge_loss(&mut self, mut members: Vec<Member>, cause: &str) {
        members.sort_unstable();
        for member in members {
            let losses = self.losses.entry(member).or_default();
            *losses += 1;
            if *losses < MAX_LOSSES {
                self.requeue(&[member])
            } else {
                self.finish(member, Verdict::Lost(cause.into()))
            }
        }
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
        executor.leases.remove(&id);
        executor.last_active = self.now;
        if let Some(agent) = self.agents.get_mut(&executor.agent) {
            agent.leases.remove(&id);
            agent.free += line.shape.resources;
            agent.last_lease_ended = self.now;
        }
        self.stirred.insert(lease.executor);
        self.capacity_changed = true;
        self.remove_line_if_unused(lease.line);
    }
}
