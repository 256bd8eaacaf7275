//! Takes over the executors of the scheduler's previous run.
//!
//! Their members stay theirs until they say what they hold, or are known to be gone. They get no new work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, Member};
use anagrammer_proto::lease::{LeaseId, Order};
use anagrammer_proto::time::Time;

use super::attempts::NextAction;
use super::lease::{Lease, Phase};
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
    pub next_lease: u64,
    pub next_executor: u64,
}

#[derive(Clone, Debug)]
pub struct Survivor {
    pub id: ExecutorId,
    pub kind: ExecutorKind,
    pub agent: AgentId,
    pub agent_info: Arc<AgentInfo>,
    pub leases: Vec<(LeaseId, ResourceRequest)>,
    pub held: Vec<(Member, LeaseId)>,
}

/// How a scheduler ends. Either way, its own machine's executors end with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Stopped,
    /// One of those executors' members may be the cause.
    Crashed,
}

impl Core {
    /// Call this after admitting the stored jobs, and before the first [`Self::decide`].
    pub fn adopt(&mut self, survivor: Survivor, now: Time) {
        self.now = now;
        let Survivor { id, agent, agent_info, leases, held, .. } = survivor;
        if !agent.is_local() {
            self.agents.adopt(&agent, &agent_info, leases.iter().map(|(_, request)| request.resources).sum());
        }
        self.add_executor(id, agent, agent_info);
        for (lease, request) in leases {
            let line = self.join_line(request);
            let mut adopted = Lease::new(line, id, Default::default());
            adopted.phase = Phase::Closed;
            adopted.adopted = true;
            self.add_lease(lease, adopted);
            self.leave_line(line);
        }
        let mut stopped = BTreeSet::new();
        for (member, lease) in held {
            let Some(open) = self.jobs.get(&member.job) else { continue };
            stopped.extend(open.stopped.and(Some(member.job)));
            self.hand_to(member, 1, id, lease);
        }
        self.order(id, Order::Hello(None));
        stopped.into_iter().for_each(|job| self.order(id, Order::Cancel(job)));
    }

    pub(super) fn on_holding(&mut self, id: ExecutorId, holding: Vec<Member>) {
        let strayed = self.take_back(id, |member, _| !holding.contains(&member));
        self.requeue(&strayed);
    }

    /// Accounts for the members on the scheduler's own machine: as it stops, or as it starts after a crash.
    pub fn lose_local_executors(&mut self, exit: Exit) {
        let local = self.executors.iter().filter(|(_, executor)| executor.agent.is_local());
        let executors = BTreeSet::from_iter(local.map(|(id, _)| *id));
        let mut running = Vec::new();
        for &executor in &executors {
            // Each lease was running its first member. The others had only been sent ahead.
            let mut leases = BTreeSet::new();
            let firsts = self.executors[&executor].held.iter().filter(|(_, lease)| leases.insert(*lease));
            let firsts = BTreeSet::from_iter(firsts.map(|(member, _)| member));
            let unstarted = self.take_back(executor, |member, _| !firsts.contains(&member));
            self.requeue(&unstarted);
            running.extend(self.take_back(executor, |_, _| true).into_iter().map(|member| (member, executor)));
        }
        // Whoever starts before the culprit dies with it, so the order changes with each crash.
        running.sort_unstable();
        if self.counters.epoch.is_multiple_of(2) {
            running.reverse();
        }
        let mut suspects = 0;
        for (member, executor) in running {
            let (next, cause) = match exit {
                Exit::Stopped => (NextAction::RunAgain, "the server was stopped"),
                Exit::Crashed => (self.after_crash(member, &mut suspects), "the server was killed or crashed"),
            };
            self.record_attempt(executor, member, Verdict::Lost(cause.into()), next);
        }
        executors.into_iter().for_each(|executor| self.remove_executor(executor));
    }

    fn after_crash(&mut self, member: Member, suspects: &mut u32) -> NextAction {
        let open = &self.jobs[&member.job];
        if open.stopped.is_some() || open.job.request.is_service {
            return NextAction::RunAgain;
        }
        let counts = self.retry_counts.entry(member).or_default();
        counts.crashes += 1;
        match counts.crashes {
            MAX_CRASHES.. => NextAction::Finish,
            SUSPECT_CRASHES.. => {
                *suspects += 1;
                NextAction::RunAfter(SUSPECT_INTERVAL * (*suspects - 1))
            }
            _ => NextAction::RunAgain,
        }
    }
}
