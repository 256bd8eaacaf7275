//! Takes over the executors of the scheduler's previous run.
//!
//! Their members stay theirs until they say what they have, or are known to be gone. They get no new work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, Member};
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::time::Time;

use super::attempts::NextAction;
use super::tables::Lease;
use super::{AgentId, AgentInfo, Core, ExecutorId, ResourceRequest, Verdict};

/// A member that was running on this machine at so many of the scheduler's crashes is given up.
pub const MAX_CRASHES: u32 = 10;
/// From this many on, such members start one after another, so that the one to blame shows itself alone.
const SUSPECT_CRASHES: u32 = 4;
const SUSPECT_INTERVAL: Duration = Duration::from_secs(2);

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

/// How a scheduler ends. Either way, its own machine's executors end with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    /// It was asked to stop, so no member is to blame.
    Stopped,
    /// One of those executors' members may be the cause.
    Crashed,
}

impl Core {
    /// Takes over an executor, and asks it what it still has. Call this after admitting the stored jobs, and before the
    /// first [`Self::decide`].
    pub fn adopt(&mut self, survivor: Survivor, now: Time) {
        self.now = now;
        let Survivor { id, agent, agent_info, leases, held, .. } = survivor;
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

    /// Accounts for the members on the scheduler's own machine: as it stops, or as it starts after a crash.
    pub fn lose_local_executors(&mut self, exit: Exit) {
        let local = self.executors.iter().filter(|(_, executor)| executor.agent.is_local());
        let executors = BTreeSet::from_iter(local.map(|(id, _)| id));
        let mut running = Vec::new();
        for &executor in &executors {
            self.requeue_sent_ahead(executor);
            running.extend(self.take_back(executor, |_, _| true).into_iter().map(|member| (member, executor)));
        }
        // Whoever starts before the culprit dies with it, so the order changes with each crash.
        running.sort_unstable();
        if self.executors.epoch().is_multiple_of(2) {
            running.reverse();
        }
        let cause = match exit {
            Exit::Stopped => "the server was stopped",
            Exit::Crashed => "the server was killed or crashed",
        };
        let mut next_start = Duration::ZERO;
        for (member, executor) in running {
            let next = match exit {
                Exit::Stopped => NextAction::RunAgain,
                Exit::Crashed => self.after_crash(member, &mut next_start),
            };
            self.record_attempt(executor, member, Verdict::Lost(cause.into()), next);
        }
        for executor in executors {
            match exit {
                Exit::Stopped => self.retire_executor(executor, cause),
                Exit::Crashed => self.lose_executor(executor, cause),
            }
        }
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

    /// `next_start` is how long the next suspect waits.
    fn after_crash(&mut self, member: Member, next_start: &mut Duration) -> NextAction {
        // These run for so long that they would be there at every crash, whatever its cause.
        let request = self.request_of(member.job);
        if !self.jobs.is_active(member.job) || request.is_service || request.needs_no_resources() {
            return NextAction::RunAgain;
        }
        let counts = self.jobs.retry_counts_mut(member);
        counts.crashes += 1;
        match counts.crashes {
            MAX_CRASHES.. => NextAction::GiveUp("the server crashed under it too often"),
            SUSPECT_CRASHES.. => {
                let wait = *next_start;
                *next_start += SUSPECT_INTERVAL;
                NextAction::RunAfter(wait)
            }
            _ => NextAction::RunAgain,
        }
    }
}
