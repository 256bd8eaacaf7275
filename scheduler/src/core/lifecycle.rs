//! A job's life: admitted, released by the jobs that it comes after, perhaps stopped, and over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::lease::Order;

use super::members::{MemberState, Members};
use super::queue::QueueKey;
use super::ready_queues::ReadyQueueId;
use super::{Attempt, Core, Job, Record, RetryCounts, Timer, Verdict};

/// How far a job has come: what the core's records have said of it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The members that have a result, an executor or a time to wait for. All others have yet to run.
    pub members: Vec<(u32, MemberState)>,
    pub retry_counts: BTreeMap<u32, RetryCounts>,
    /// The jobs that it still comes after, each with its state, or with `None` if it has been pruned.
    pub after: Vec<(JobId, Option<State>)>,
    /// See [`Record::Stopped`].
    pub stopped: Option<State>,
}

/// A job that is not over.
pub struct OpenJob {
    pub job: Job,
    pub line: ReadyQueueId,
    pub members: Members,
    /// The jobs that it comes after and that have not ended.
    pub after: BTreeSet<JobId>,
    pub stopped: Option<State>,
    /// Whether its program has started anywhere, since this scheduler did.
    pub has_started: bool,
}

impl OpenJob {
    pub fn is_over(&self) -> bool {
        self.members.counts().unfinished() == 0 && (!self.job.is_open_ended || self.stopped.is_some())
    }

    fn final_state(&self) -> State {
        let counts = self.members.counts();
        match self.stopped {
            Some(State::Succeeded) => State::Succeeded,
            // A cancel that came too late to cost a member changes nothing.
            Some(state) if counts.dropped > 0 || self.job.is_open_ended => state,
            _ if counts.failed > 0 => State::Failed,
            _ => State::Succeeded,
        }
    }
}

impl Core {
    /// Queues a new job, which must be open-ended or have a member, under the next id.
    pub fn submit(&mut self, job: Job) -> JobId {
        let id = JobId(self.last_job.0 + 1);
        self.admit(id, job, Progress::default());
        id
    }

    /// Takes up a stored job that is not open in this core.
    pub fn admit(&mut self, id: JobId, mut job: Job, progress: Progress) {
        self.last_job = self.last_job.max(id);
        let line = self.join_line(job.request.clone());
        // The same, but with its text shared among all the line's jobs.
        job.request.clone_from(&self.lines[&line].request);
        self.recall_less_urgent(job.priority);

        let mut members = Members::new(job.items.count());
        for (index, state) in progress.members {
            members.set(index..index + 1, state);
            if let MemberState::Backoff(until) = state {
                self.timers.insert((until, Timer::Backoff(Member::new(id, index))));
            }
        }
        self.retry_counts
            .extend(progress.retry_counts.into_iter().map(|(index, counts)| (Member::new(id, index), counts)));
        // A race can come with a winner, as a result that it has taken over.
        let is_won = job.race && members.counts().succeeded > 0;
        let after = progress.after.iter().map(|(earlier, _)| *earlier).collect();
        let is_orphan = job.parent.is_some_and(|parent| !self.is_going_on(parent));
        self.children.extend(job.parent.map(|parent| (parent, id)));
        let open = OpenJob { job, line, members, after, stopped: progress.stopped, has_started: false };
        self.jobs.insert(id, open.into());
        self.jobs_to_check.push(id);

        for (earlier, state) in progress.after {
            match state {
                Some(State::Queued | State::Running) => _ = self.dependants.insert((earlier, id)),
                ended => self.on_earlier_ended(id, earlier, ended == Some(State::Succeeded)),
            }
        }
        if progress.stopped.is_some() {
            self.drop_waiting(id);
        } else if is_won {
            self.stop(id, State::Succeeded);
        } else if is_orphan {
            self.cancel(id);
        }
        self.unblock_if_free(id);
    }

    /// Whether the job is open and has not been stopped.
    pub(super) fn is_going_on(&self, id: JobId) -> bool {
        self.jobs.get(&id).is_some_and(|open| open.stopped.is_none())
    }

    pub(super) fn children_of(&self, id: JobId) -> impl Iterator<Item = JobId> {
        self.children.range((id, JobId(0))..=(id, JobId(u64::MAX))).map(|(_, child)| *child)
    }

    fn cancel_children(&mut self, id: JobId) {
        for child in Vec::from_iter(self.children_of(id)) {
            self.cancel(child);
        }
    }

    /// Members that wait are dropped, and those that run are stopped.
    pub fn cancel(&mut self, id: JobId) {
        if self.is_going_on(id) {
            self.stop(id, State::Cancelled);
        }
    }

    /// Those of these members that wait succeed without running. It is for a lasting job's copies that are scaled away.
    pub fn dismiss(&mut self, id: JobId, indexes: &[u32], result: &Json) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        for &index in indexes.iter().filter(|index| **index < open.job.items.count()) {
            let member = Member::new(id, index);
            match open.members.state(index) {
                MemberState::Backoff(until) => _ = self.timers.remove(&(until, Timer::Backoff(member))),
                MemberState::Ready => {
                    let place = QueueKey { priority: open.job.priority, member };
                    self.lines.entry(open.line).and_modify(|line| line.queue.remove(place));
                }
                _ => continue,
            }
            open.members.set(index..index + 1, MemberState::Succeeded);
            self.retry_counts.remove(&member);
            self.outbox.record(Record::Attempted(Attempt {
                member,
                agent_info: Default::default(),
                verdict: Verdict::Ran(Outcome::Succeeded(result.clone())),
                last: true,
                retry_counts: RetryCounts::default(),
                retry_at: None,
            }));
        }
        let line = open.line;
        self.relist(line);
        self.jobs_to_check.push(id);
    }

    /// Starts no more of the job, and stops what runs. It ends in `state` once its executors have answered.
    pub(super) fn stop(&mut self, id: JobId, state: State) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        open.stopped = Some(state);
        let executors = BTreeSet::from_iter(open.members.runs().filter_map(|(_, state)| match state {
            MemberState::Assigned(executor) => Some(executor),
            _ => None,
        }));
        self.outbox.record(Record::Stopped(id, state));
        for executor in executors {
            self.order(executor, Order::Cancel(id));
        }
        self.drop_waiting(id);
        self.cancel_children(id);
    }

    /// Drops all of a job's members that no executor has.
    fn drop_waiting(&mut self, id: JobId) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        for (indexes, state) in Vec::from_iter(open.members.runs()) {
            match state {
                MemberState::Blocked | MemberState::Ready => {}
                MemberState::Backoff(until) => {
                    for index in indexes.clone() {
                        self.timers.remove(&(until, Timer::Backoff(Member::new(id, index))));
                    }
                }
                MemberState::Assigned(_) | MemberState::Succeeded | MemberState::Failed | MemberState::Dropped => {
                    continue;
                }
            }
            open.members.set(indexes, MemberState::Dropped);
        }
        let line = open.line;
        if let Some(line) = self.lines.get_mut(&line) {
            line.queue.remove_job(open.job.priority, id);
        }
        self.relist(line);
        self.jobs_to_check.push(id);
    }

    pub(super) fn unblock_if_free(&mut self, id: JobId) {
        let Some(open) = self.jobs.get(&id) else { return };
        if !open.after.is_empty() || open.members.counts().blocked == 0 {
            return;
        }
        let blocked = open.members.runs().filter(|(_, state)| *state == MemberState::Blocked);
        for (indexes, _) in smallvec::SmallVec::<[_; 1]>::from_iter(blocked) {
            self.enqueue(id, indexes);
        }
    }

    /// Makes members that are all in one state ready, or drops them if their job has been stopped.
    pub(super) fn enqueue(&mut self, id: JobId, indexes: Range<u32>) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        if open.stopped.is_some() {
            return self.set_state(id, indexes, MemberState::Dropped);
        }
        open.members.set(indexes.clone(), MemberState::Ready);
        let line_id = open.line;
        let Some(line) = self.lines.get_mut(&line_id) else { return };
        let mut insert = |range: Range<u32>| {
            if !range.is_empty() {
                let first = QueueKey { priority: open.job.priority, member: Member::new(id, range.start) };
                line.queue.insert(first, range.len() as u32);
            }
        };
        // A member that has been lost before is a range of its own, so that it travels alone.
        let mut start = indexes.start;
        for (&Member { index, .. }, counts) in
            self.retry_counts.range(Member::new(id, indexes.start)..Member::new(id, indexes.end))
        {
            if counts.losses > 0 {
                insert(start..index);
                insert(index..index + 1);
                start = index + 1;
            }
        }
        insert(start..indexes.end);
        self.relist(line_id);
    }

    /// For every state but ready, which is [`Self::enqueue`]'s.
    pub(super) fn set_state(&mut self, id: JobId, indexes: Range<u32>, state: MemberState) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        open.members.set(indexes, state);
        if open.members.counts().unfinished() == 0 {
            self.jobs_to_check.push(id);
        }
    }

    pub(super) fn end_finished_jobs(&mut self) {
        while let Some(id) = self.jobs_to_check.pop() {
            let Some(open) = self.jobs.get(&id).filter(|open| open.is_over()) else {
                continue;
            };
            let state = open.final_state();
            self.forget_job(id);
            self.outbox.record(Record::Ended(id, state));
            self.cancel_children(id);
            let dependants = self.dependants.extract_if((id, JobId(0))..=(id, JobId(u64::MAX)), |_| true);
            for (_, dependant) in Vec::from_iter(dependants) {
                self.on_earlier_ended(dependant, id, state == State::Succeeded);
                self.unblock_if_free(dependant);
            }
        }
    }

    fn on_earlier_ended(&mut self, id: JobId, earlier: JobId, has_succeeded: bool) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        open.after.remove(&earlier);
        if has_succeeded {
            self.outbox.record(Record::DependencyMet { job: id, after: earlier });
        } else if open.stopped.is_none() {
            self.stop(id, State::Skipped);
        }
    }

    /// Removes every trace of the job but for what executors hold, and for the jobs that wait for it.
    pub(super) fn forget_job(&mut self, id: JobId) {
        if self.jobs.get(&id).is_some_and(|open| open.members.counts().waiting() > 0) {
            self.drop_waiting(id);
        }
        let Some(open) = self.jobs.remove(&id) else { return };
        if let Some(parent) = open.job.parent {
            self.children.remove(&(parent, id));
        }
        for earlier in &open.after {
            self.dependants.remove(&(*earlier, id));
        }
        self.retry_counts.extract_if(Member::new(id, 0)..=Member::new(id, u32::MAX), |_, _| true).for_each(drop);
        self.forget_refusals(id);
        self.leave_line(open.line);
    }
}
