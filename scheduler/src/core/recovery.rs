//! Takes over the executors of the scheduler's previous run.
//!
//! Their members stay theirs until they say what they have, or are known to be gone. They get no new work.

use std::collections::BTreeSet;
use std::sync::Arc;

use anagrammer_proto::job::{ExecutorKind, Member};
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::time::Time;

use super::attempts::NextAction;
use super::tables::Lease;
use super::{AgentId, AgentInfo, Core, ExecutorId, ResourceRequest, Source, Verdict};

/// Where the previous run's numbering stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Numbers the scheduler's runs, from 1.
    pub epoch: u64,
    /// No lease has had this id, or a later one.
    pub next_lease: u64,
    /// No executor has had this id, or a later one.
    pub next_executor: u64,
}

/// An executor of the previous run, as the store has it. It may still be running.
#[derive(Clone, Debug)]
pub struct Survivor {
    /// Its id, which it keeps.
    pub id: ExecutorId,
    /// Which program it is.
    pub kind: ExecutorKind,
    /// Where it runs.
    pub agent: AgentId,
    /// What that agent said about itself.
    pub agent_info: Arc<AgentInfo>,
    /// Its leases.
    pub leases: Vec<SurvivingLease>,
    /// The members that it has not accounted for, each with the lease that it was sent to.
    pub held: Vec<(Member, LeaseId)>,
}

/// A lease of the previous run.
#[derive(Clone, Debug)]
pub struct SurvivingLease {
    /// Its id, which it keeps.
    pub id: LeaseId,
    /// What it was opened for.
    pub request: ResourceRequest,
    /// The gpus that it was given.
    pub gpus: Vec<String>,
}

impl Core {
    /// Takes over an executor, and asks it what it still has. Call this after admitting the stored jobs, and before the
    /// first [`Self::decide`].
    pub fn adopt(&mut self, survivor: Survivor, now: Time) {
        self.now = now;
        let Survivor { id, agent, agent_info, leases, held, .. } = survivor;
        // This machine offers at once, and its capacity may have changed with the restart.
        if !agent.is_local() {
            self.agents.adopt(&agent, &agent_info, leases.iter().map(|lease| lease.request.resources).sum());
        }
        self.executors.insert(id, agent.clone(), agent_info, now);
        for SurvivingLease { id: lease, request, gpus } in leases {
            let ready_queue = self.ready_queues.join(&request);
            self.add_lease(lease, Lease::new(ready_queue, id, agent.clone(), None, gpus));
            self.ready_queues.leave(ready_queue);
        }
        let mut stopped_jobs = BTreeSet::new();
        for (member, lease) in held {
            if self.jobs.get(member.job).is_none() {
                continue;
            }
            if self.stops_running_members(member.job) {
                stopped_jobs.insert(member.job);
            }
            self.executors.assign(id, member, 1, lease);
            if self.leases.get(lease).is_some() {
                // The store has what the lease was opened for, which may have changed since.
                if self.leases[lease].assigned == 0 {
                    self.count_lease_as(lease, member.job);
                }
                self.leases.update(lease, |lease| self.ready_queues.set_assigned(lease, lease.assigned + 1, self.now));
            }
        }
        self.executors.order(id, Order::Hello(None));
        for job in stopped_jobs {
            self.executors.order(id, Order::Cancel(job));
        }
    }

    /// For a server that stops. With unconfirmed results, its own executor or a draining worker would wait for the next.
    pub fn confirm_results(&mut self) {
        let on_hosts = self.executors.iter().filter(|(_, executor)| executor.agent.source == Source::Hosts);
        for executor in Vec::from_iter(on_hosts.map(|(id, _)| id)) {
            self.executors.order(executor, Order::PROBE);
        }
    }

    /// Accounts for the executors that a command has started on its own machine, which end with it. No member is to blame.
    pub fn lose_local_executors(&mut self) {
        const CAUSE: &str = "the server was stopped";
        let local = self.executors.iter().filter(|(_, executor)| executor.agent.is_local());
        let own = local.map(|(id, _)| id).filter(|id| !self.executors.is_adopted(*id));
        for executor in BTreeSet::from_iter(own) {
            self.requeue_sent_ahead(executor);
            for member in self.take_back(executor, |_, _| true) {
                self.record_attempt(executor, member, Verdict::Lost(CAUSE.into()), NextAction::RunAgain);
            }
            self.retire_executor(executor, CAUSE);
        }
    }

    /// Whether the member's loss is the restart's doing. A workload's driver, which needs no resources, cannot outlive
    /// its server, and runs for so long that it may meet any number of restarts.
    pub(super) fn was_cut_off_by_restart(&self, executor: ExecutorId, member: Member) -> bool {
        self.executors.is_adopted(executor)
            && self.executors[executor].agent.is_local()
            && self.request_of(member.job).needs_no_resources()
    }

    /// Each lease was running its first member. The others had only been sent ahead.
    fn requeue_sent_ahead(&mut self, executor: ExecutorId) {
        let mut leases_seen = BTreeSet::new();
        let mut running = BTreeSet::new();
        for (member, lease) in self.executors[executor].assignments.iter() {
            if leases_seen.insert(lease) {
                running.insert(member);
            }
        }
        let unstarted = self.take_back(executor, |member, _| !running.contains(&member));
        self.requeue(&unstarted);
    }
}
