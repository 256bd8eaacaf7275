//! The members of a job of calls: each waits for the calls that it needs, and its caller may withdraw it.
//!
//! A call's needs are in its item, so nothing more is stored. It comes free once they are all over, however they ended:
//! its executor then fetches their results, and fails the call if one of them has failed.
//!
//! As with links, a change is only noted, and the next round follows it up. So jobs may be admitted in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anagrammer_proto::call::Call;
use anagrammer_proto::job::{JobId, Member};
use anyhow::ensure;

use super::tables::QueueKey;
use super::{Core, MemberState, Record, RetryCounts};

/// The calls that wait for others. They are [`MemberState::Gated`] meanwhile.
#[derive(Default)]
pub(super) struct Calls {
    /// The open jobs of calls.
    jobs: BTreeSet<JobId>,
    /// Each waits here for one of its needs at a time.
    by_need: BTreeMap<Member, Vec<Waiter>>,
    /// Those that the next round has to look at.
    unchecked: Vec<Waiter>,
}

struct Waiter {
    member: Member,
    /// Those of its needs that may not be over.
    needs: Vec<Member>,
}

impl Calls {
    pub fn add_job(&mut self, id: JobId) {
        self.jobs.insert(id);
    }

    pub fn remove_job(&mut self, id: JobId) {
        if !self.jobs.remove(&id) {
            return;
        }
        self.unchecked.retain(|waiter| waiter.member.job != id);
        self.by_need.retain(|_, waiters| {
            waiters.retain(|waiter| waiter.member.job != id);
            !waiters.is_empty()
        });
    }

    /// Call this when members have come to their end.
    pub fn on_over(&mut self, job: JobId, members: Range<u32>) {
        if self.by_need.is_empty() {
            return;
        }
        let over = Member::new(job, members.start)..Member::new(job, members.end);
        self.unchecked.extend(self.by_need.extract_if(over, |_, _| true).flat_map(|(_, waiters)| waiters));
    }
}

impl Core {
    /// The open jobs of calls, in order.
    pub fn jobs_of_calls(&self) -> impl Iterator<Item = JobId> {
        self.calls.jobs.iter().copied()
    }

    /// Whether an executor has the member.
    pub fn is_assigned(&self, member: Member) -> bool {
        matches!(self.state_of(member), Some(MemberState::Assigned(_)))
    }

    /// Whether the job can be given more members.
    pub fn takes_members(&self, id: JobId) -> bool {
        self.jobs.takes_members(id)
    }

    /// How many more members may wait in the named queue of an open job.
    pub fn room_in_queue_of(&self, id: JobId) -> u32 {
        let queue = &self.request_of(id).queue;
        let room = |limit: u32| u64::from(limit).saturating_sub(self.queued_in(queue)) as u32;
        self.rule(queue).backlog.map_or(u32::MAX, room)
    }

    /// Drops those of these members that wait for their first start. Gives them, with those that were dropped before.
    pub fn withdraw(&mut self, id: JobId, members: Range<u32>) -> Vec<Range<u32>> {
        if !self.jobs.is_active(id) || members.is_empty() {
            return Vec::new();
        }
        let runs = self.jobs[id].members.runs_in(members.clone());
        for (run, state) in
            runs.into_iter().filter(|(_, state)| matches!(state, MemberState::Gated | MemberState::Ready))
        {
            for part in self.never_started(id, run) {
                self.withdraw_waiting(id, part, state);
            }
        }
        self.dropped_in(id, members)
    }

    /// The runs of those of an open job's members that are dropped.
    pub fn dropped_in(&self, id: JobId, members: Range<u32>) -> Vec<Range<u32>> {
        if members.is_empty() {
            return Vec::new();
        }
        let runs = self.jobs[id].members.runs_in(members);
        runs.into_iter().filter(|(_, state)| *state == MemberState::Dropped).map(|(run, _)| run).collect()
    }

    /// The run, without the members that wait to run again.
    fn never_started(&self, id: JobId, run: Range<u32>) -> Vec<Range<u32>> {
        let has_started = |index: &u32| self.jobs.retry_counts(Member::new(id, *index)) != RetryCounts::default();
        let mut parts = Vec::new();
        let mut start = run.start;
        for end in run.clone().filter(has_started).chain([run.end]) {
            parts.extend((start < end).then_some(start..end));
            start = end + 1;
        }
        parts
    }

    fn withdraw_waiting(&mut self, id: JobId, members: Range<u32>, state: MemberState) {
        let job = &self.jobs[id];
        if state == MemberState::Ready {
            for index in members.clone() {
                self.ready_queues.remove_member(job.ready_queue, QueueKey { priority: job.priority, job: id, index });
            }
        }
        self.drop_members(id, members.clone());
        self.outbox.record(Record::Withdrawn { job: id, members });
    }

    /// Queues those of these blocked calls that need no others. The rest wait.
    pub(super) fn await_needs(&mut self, id: JobId, run: Range<u32>) {
        let mut start = run.start;
        for index in run.clone() {
            let needs = Vec::from_iter(Call::needs(self.jobs[id].members.call(index)));
            if needs.is_empty() {
                continue;
            }
            if start < index {
                self.enqueue(id, start..index);
            }
            start = index + 1;
            self.jobs.set_state(id, index..start, MemberState::Gated);
            self.calls.unchecked.push(Waiter { member: Member::new(id, index), needs });
        }
        if start < run.end {
            self.enqueue(id, start..run.end);
        }
    }

    /// Queues the calls whose needs are all over now.
    pub(super) fn follow_needs(&mut self) {
        while let Some(mut waiter) = self.calls.unchecked.pop() {
            let Member { job, index } = waiter.member;
            if self.state_of(waiter.member) != Some(MemberState::Gated) {
                continue;
            }
            while waiter.needs.pop_if(|need| self.is_over(*need)).is_some() {}
            match waiter.needs.last() {
                Some(need) => self.calls.by_need.entry(*need).or_default().push(waiter),
                None => self.enqueue(job, index..index + 1),
            }
        }
    }

    /// `None` if its job is not open, or has no such member.
    fn state_of(&self, member: Member) -> Option<MemberState> {
        let members = &self.jobs.get(member.job)?.members;
        (member.index < members.len()).then(|| members.state(member.index))
    }

    fn is_over(&self, member: Member) -> bool {
        self.state_of(member).is_none_or(|state| state.outcome().is_some())
    }

    /// Each call that waits for others will be looked at again, and none waits for one that is over.
    pub(super) fn check_calls(&self) -> anyhow::Result<()> {
        ensure!(!self.calls.by_need.keys().any(|need| self.is_over(*need)), "a call waits for one that is over");
        let waiters = self.calls.by_need.values().flatten().chain(&self.calls.unchecked);
        let waiting = BTreeSet::from_iter(waiters.map(|waiter| waiter.member));
        for &id in &self.calls.jobs {
            let gated =
                self.jobs[id].members.waiting_runs().into_iter().filter(|(_, state)| *state == MemberState::Gated);
            let mut indexes = gated.flat_map(|(run, _)| run);
            ensure!(indexes.all(|index| waiting.contains(&Member::new(id, index))), "a call of job {id} is forgotten");
        }
        Ok(())
    }
}
