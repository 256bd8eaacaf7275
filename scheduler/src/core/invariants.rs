//! Checks every index of the core against the states that it is derived from. It walks everything, so it is for tests.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::Member;
use anyhow::ensure;

use super::lease::Phase;
use super::listing::{Listing, RequestSizes};
use super::members::{MemberCounts, MemberState};
use super::{Core, Timer};

impl Core {
    /// Holds between any two calls, once a restarted core has adopted its executors.
    pub fn check_invariants(&self) -> anyhow::Result<()> {
        self.check_jobs()?;
        self.check_member_indexes()?;
        self.check_leases()?;
        self.check_lines()?;
        self.check_queues()
    }

    fn check_jobs(&self) -> anyhow::Result<()> {
        for (id, open) in &self.jobs {
            let mut counts = MemberCounts::default();
            open.members.runs().for_each(|(indexes, state)| *counts.of(state) += indexes.len() as u32);
            let total = counts.unfinished() + counts.succeeded + counts.failed + counts.dropped;
            ensure!(counts == open.members.counts() && total == open.job.items.count(), "job {id} is miscounted");
            ensure!(!open.is_over() || self.jobs_to_check.contains(id), "job {id} is over, unnoticed");
            ensure!(!open.job.race || counts.succeeded <= 1, "race {id} has two winners");
            match (open.stopped, open.after.is_empty()) {
                (Some(_), _) => ensure!(counts.waiting() == 0, "job {id} is stopped, but has members waiting"),
                (None, true) => ensure!(counts.blocked + counts.dropped == 0, "job {id} withholds members"),
                (None, false) => ensure!(counts.blocked == total, "job {id} has not waited for its turn"),
            }
        }
        let edges = self.jobs.iter().flat_map(|(id, open)| open.after.iter().map(|earlier| (*earlier, *id)));
        ensure!(BTreeSet::from_iter(edges) == self.dependants, "the index of dependants is wrong");
        ensure!(self.dependants.iter().all(|(earlier, _)| self.jobs.contains_key(earlier)), "a job waits for none");
        let mut with_history = self.retry_counts.keys().map(|member| &member.job).chain(self.refusals.keys());
        ensure!(with_history.all(|job| self.jobs.contains_key(job)), "an ended job has left something behind");
        Ok(())
    }

    /// The ready queues, the timers and the executors have exactly the members whose states say so.
    fn check_member_indexes(&self) -> anyhow::Result<()> {
        let mut indexed = Vec::new();
        for (id, line) in &self.lines {
            for (first, count) in line.queue.ranges() {
                let Member { job, index } = first.member;
                let open = self.jobs.get(&job).filter(|open| open.line == *id && open.job.priority == first.priority);
                ensure!(open.is_some(), "job {job} is in the wrong ready queue");
                indexed.extend((index..index + count).map(|index| (Member::new(job, index), MemberState::Ready)));
            }
        }
        for (at, timer) in &self.timers {
            if let Timer::Backoff(member) = timer {
                indexed.push((*member, MemberState::Backoff(*at)));
            }
        }
        for (id, executor) in &self.executors {
            indexed.extend(executor.held.iter().map(|(member, _)| (member, MemberState::Assigned(*id))));
        }
        for (member, state) in &indexed {
            let actual = self.jobs.get(&member.job).map(|open| open.members.state(member.index));
            ensure!(actual == Some(*state), "{member:?} is indexed as {state:?}, but is {actual:?}");
        }
        let counts = self.jobs.values().map(|open| open.members.counts());
        let expected: usize = counts.map(|counts| (counts.unfinished() - counts.blocked) as usize).sum();
        let distinct = BTreeSet::from_iter(indexed.iter().map(|(member, _)| member)).len();
        ensure!(indexed.len() == expected && distinct == expected, "a member is in no index, or in two places");
        Ok(())
    }

    fn check_leases(&self) -> anyhow::Result<()> {
        for (id, lease) in &self.leases {
            let (Some(line), Some(executor)) = (self.lines.get(&lease.line), self.executors.get(&lease.executor))
            else {
                anyhow::bail!("{id:?} has outlived its line or its executor");
            };
            let in_queue = self.queues.get(&line.request.queue).is_some_and(|queue| queue.leases.contains(id));
            ensure!(
                in_queue != line.request.needs_no_resources()
                    && line.leases.contains(id)
                    && executor.leases.contains(id),
                "{id:?} misses an index"
            );
            let held = executor.held.iter().filter(|(_, lease)| lease == id).count();
            ensure!(held == lease.held as usize, "{id:?} holds {held} members, and counts {}", lease.held);
            let is_idle = lease.phase == Phase::Open && held == 0;
            ensure!(line.idle.contains(id) == is_idle, "{id:?} is wrongly listed as idle, or as busy");
        }
        let unmetered =
            self.leases.values().filter(|lease| self.lines[&lease.line].request.needs_no_resources()).count();
        let in_lines: usize = self.lines.values().map(|line| line.leases.len()).sum();
        let in_executors: usize = self.executors.values().map(|executor| executor.leases.len()).sum();
        let in_queues: usize = self.queues.iter().map(|(_, queue)| queue.leases.len()).sum();
        ensure!(
            [in_lines, in_executors, in_queues + unmetered] == [self.leases.len(); 3],
            "an index has a lease that has ended"
        );
        let mut on_agents = self.agents.iter().flat_map(|(_, agent)| &agent.leases);
        ensure!(on_agents.all(|id| self.leases.contains_key(id)), "an agent has a lease that has ended");
        for id in self.executors.keys() {
            let is_watched = self.wake_ups.iter().any(|(_, executor)| executor == id) || self.dirty.contains(id);
            ensure!(is_watched, "{id:?} has no deadline");
        }
        Ok(())
    }

    fn check_lines(&self) -> anyhow::Result<()> {
        let mut requests = RequestSizes::default();
        for (id, line) in &self.lines {
            let jobs = self.jobs.values().filter(|open| open.line == *id).count();
            ensure!(jobs == line.jobs && jobs + line.leases.len() > 0, "{id:?} miscounts its jobs, or is unused");
            ensure!(self.line_of_shape.get(&line.request) == Some(id), "{id:?} cannot be found by its shape");
            ensure!(self.leased_lines.contains(id) != line.leases.is_empty(), "{id:?} is wrongly listed as leased");
            ensure!(self.unfit_lines.contains(id) == (line.listing == Listing::Unfit), "{id:?} is wrongly unfit");
            let mut sorted = line.idle.iter().chain(&line.low).chain(&line.deep);
            ensure!(sorted.all(|lease| line.leases.contains(lease)), "{id:?} would feed a lease that has ended");
            match line.listing {
                Listing::Nowhere => ensure!(line.queue.len() == 0, "{id:?} will never have a turn"),
                Listing::Unmetered => ensure!(self.unmetered_lines.contains(id), "{id:?} will never start"),
                Listing::Unfit => ensure!(!self.agents.any_fits(&line.request), "{id:?} is passed over, but fits"),
                Listing::Waiting(place) => {
                    ensure!(line.queue.head() == Some(place), "{id:?} is listed in the wrong place");
                    requests.add(line.request.resources);
                }
            }
        }
        ensure!(self.line_of_shape.len() == self.lines.len(), "a shape has outlived its line");
        ensure!(requests == self.requests, "the index of requests is wrong");
        Ok(())
    }

    fn check_queues(&self) -> anyhow::Result<()> {
        let mut lines_by_queue = BTreeMap::<_, Vec<_>>::new();
        self.lines
            .iter()
            .for_each(|(id, line)| lines_by_queue.entry(&line.request.queue).or_default().push((id, line)));
        for (name, queue) in self.queues.iter() {
            let lines = lines_by_queue.remove(name).unwrap_or_default();
            let ready: u64 = lines.iter().map(|(_, line)| line.queue.len()).sum();
            ensure!(queue.lines == lines.len() && queue.ready == ready, "the queue {name} is miscounted");
            let heads = lines.iter().filter_map(|(id, line)| match line.listing {
                Listing::Waiting(place) => Some((place, **id)),
                Listing::Nowhere | Listing::Unfit | Listing::Unmetered => None,
            });
            ensure!(BTreeSet::from_iter(heads) == queue.heads && !queue.is_passed, "the queue {name} loses turns");
        }
        ensure!(lines_by_queue.is_empty(), "a line has outlived its queue");
        let turns = BTreeSet::from_iter(self.queues.iter().filter_map(|(_, queue)| queue.next()));
        ensure!(turns == *self.queues.turns(), "the index of turns is wrong");
        Ok(())
    }
}
