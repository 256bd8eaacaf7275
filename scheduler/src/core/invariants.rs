//! Checks the tables against one another. It walks every member, so it is for tests.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::Member;
use anyhow::ensure;

use super::{Core, MemberState, Timer};

impl Core {
    /// Checks every index against the state that it is derived from. This holds between any two calls, once a restarted
    /// core has adopted its executors.
    pub fn check_invariants(&self) -> anyhow::Result<()> {
        self.jobs.check_invariants()?;
        self.ready_queues.check_invariants(&self.leases)?;
        self.leases.check_invariants()?;
        self.executors.check_invariants()?;
        self.check_members()?;
        self.check_links()?;
        self.check_calls()?;
        self.check_leases()?;
        self.check_ready_queues()
    }

    /// The ready queues, the timers and the executors have exactly the members whose states say so.
    fn check_members(&self) -> anyhow::Result<()> {
        let mut indexed = Vec::new();
        for (id, queue) in self.ready_queues.iter() {
            for key in queue.members.iter() {
                let job = self.jobs.get(key.job);
                let belongs = job.is_some_and(|job| job.ready_queue == id && job.priority == key.priority);
                ensure!(belongs, "{key:?} is in the wrong ready queue");
                indexed.push((key.member(), MemberState::Ready));
            }
        }
        for (at, timer) in self.timers.iter() {
            if let Timer::Backoff(member) = timer {
                indexed.push((*member, MemberState::Backoff(*at)));
            }
        }
        for (id, executor) in self.executors.iter() {
            indexed.extend(executor.assignments.iter().map(|(member, _)| (member, MemberState::Assigned(id))));
        }
        for (member, state) in &indexed {
            let actual = self.jobs.get(member.job).map(|job| job.members.state(member.index));
            ensure!(actual == Some(*state), "{member:?} is indexed as {state:?}, but is {actual:?}");
        }
        let counts = self.jobs.iter().map(|(_, job)| job.members.counts());
        let expected: usize = counts.map(|counts| (counts.unfinished() - counts.blocked - counts.gated) as usize).sum();
        let distinct = BTreeSet::from_iter(indexed.iter().map(|(member, _)| member)).len();
        ensure!(indexed.len() == expected && distinct == expected, "a member is in no index, or in two places");
        Ok(())
    }

    /// The links know every outcome, and a member is blocked only while it has something to wait for.
    fn check_links(&self) -> anyhow::Result<()> {
        let mut named = self.links.all_dependants().chain(self.homes.members().map(|member| member.job));
        ensure!(named.all(|id| self.jobs.get(id).is_some()), "an ended job has left links or homes behind");
        for (id, job) in self.jobs.iter() {
            for run in job.members.blocked_runs_in(0..u32::MAX) {
                let needs_others = self.links.satisfied(id, &run).is_some_and(|satisfied| satisfied.is_empty());
                ensure!(needs_others || self.jobs.is_blocked(id), "job {id} withholds members");
            }
            if self.links.is_watched(id) && self.link_agenda.is_empty() {
                for index in 0..job.members.len() {
                    let known = self.links.outcome(Member::new(id, index));
                    ensure!(known == job.members.state(index).outcome(), "links are wrong about {id}.{index}");
                }
            }
        }
        Ok(())
    }

    /// Each lease is known to its executor and to its named queue.
    fn check_leases(&self) -> anyhow::Result<()> {
        for (id, lease) in self.leases.iter() {
            let executor = &self.executors[lease.executor()];
            ensure!(executor.leases.contains(&id), "{id:?} is unknown to its executor");
            let assigned = executor.assignments.iter().filter(|(_, lease)| *lease == id).count();
            ensure!(assigned == lease.assigned as usize, "{id:?} has {assigned} members, not {}", lease.assigned);
            let named = self.ready_queues.named_queue_of(lease.ready_queue());
            ensure!(named.leases.contains(&id), "{id:?} escapes its queue's cap");
            if let Some(job) = self.ready_queues[lease.ready_queue()].request.only_for {
                let mut own = self.ready_queues.leases_of(job);
                // The leases beyond a limit that has been lowered are left to finish their members.
                let most = self.jobs.limits(job).max_running.unwrap_or(u32::MAX);
                let is_allowed = own.len() <= most as usize || lease.is_ending();
                ensure!(is_allowed && own.any(|own| own == id), "{id:?} escapes its job's limit");
            }
        }
        let in_executors: usize = self.executors.iter().map(|(_, executor)| executor.leases.len()).sum();
        let in_queues: usize = self.ready_queues.named().iter().map(|(_, named)| named.leases.len()).sum();
        ensure!([in_executors, in_queues] == [self.leases.len(); 2], "an index has a lease that has ended");
        Ok(())
    }

    fn check_ready_queues(&self) -> anyhow::Result<()> {
        let of_jobs = self.jobs.iter().map(|(_, job)| job.ready_queue);
        let of_leases = self.leases.iter().map(|(_, lease)| lease.ready_queue());
        let mut users = BTreeMap::new();
        for id in of_jobs.chain(of_leases) {
            *users.entry(id).or_insert(0) += 1;
        }
        let counted = BTreeMap::from_iter(self.ready_queues.iter().map(|(id, queue)| (id, queue.users)));
        ensure!(users == counted, "a ready queue miscounts its jobs and leases");
        for &id in self.ready_queues.unfit() {
            ensure!(!self.agents.any_fits(&self.ready_queues[id].request), "{id:?} is passed over, but fits");
        }
        Ok(())
    }
}
