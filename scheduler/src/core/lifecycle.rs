//! A job's life: admitted, released by the jobs that it comes after, perhaps stopped, and over.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::Order;

use super::tables::QueueKey;
use super::{Awaited, Core, Dependency, Job, MemberState, Peak, Record, RetryCounts, Skip, Timer};

/// How far a job has come: what the core's records have said of it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// In order, the members that have a result, an executor or a time to wait for.
    pub members: Vec<(u32, MemberState)>,
    /// In order, the members that stay without a result, as a retry was only for others. A range that ends at
    /// [`Link::OPEN_END`] is from [`Record::Abandoned`].
    pub dropped: Vec<Range<u32>>,
    /// In order, the members that were skipped. The rest have yet to run.
    pub skipped: Vec<Skip>,
    /// By index, what the unfinished members have used of their budgets.
    pub retry_counts: BTreeMap<u32, RetryCounts>,
    /// From the first attempt that was stopped for memory on, the peaks of such attempts and of those that succeeded.
    pub peaks: Vec<Peak>,
    /// The jobs that it comes after, but for those of a [`Record::DependencyMet`].
    pub after: Vec<Dependency>,
    /// See [`Record::Stopped`].
    pub stopped: Option<State>,
}

impl Core {
    /// Queues a new job under the next id.
    pub fn submit(&mut self, job: Job) -> JobId {
        let id = self.jobs.next_id();
        self.admit(id, job, Progress::default());
        id
    }

    /// Takes up a stored job. Panics if it is open in this core already.
    pub fn admit(&mut self, id: JobId, mut job: Job, progress: Progress) {
        job.request.only_for = job.limits.holder(id);
        if job.has_calls {
            self.calls.add_job(id);
        }
        self.durations.add_job(id, job.timeout);
        // A host that had no time for the jobs before it may have time for this one.
        self.demand.has_capacity_changed |= self.durations.are_measured;
        let is_orphan = job.parent.is_some_and(|parent| !self.jobs.is_active(parent));
        job.request.is_held |= !is_orphan && job.parent.is_some_and(|parent| self.request_of(parent).is_held);
        let ready_queue = self.ready_queues.join(&job.request);
        self.recall_less_urgent(job.priority);
        self.jobs.insert(id, job, ready_queue);

        for (index, state) in progress.members {
            self.jobs.set_state(id, index..index + 1, state);
            if let MemberState::Backoff(until) = state {
                self.timers.set(until, Timer::Backoff(Member::new(id, index)));
            }
        }
        for indexes in progress.dropped {
            self.leave_out(id, indexes, MemberState::Dropped, State::Cancelled);
        }
        for skip in progress.skipped {
            self.leave_out(id, skip.members, MemberState::Skipped, State::Skipped);
        }
        self.note_outcomes(id, 0..u32::MAX, None);
        let stopped = progress.retry_counts.iter().filter(|(_, counts)| counts.memory_stops > 0);
        self.restore_sizing(id, progress.peaks, stopped.map(|(index, _)| *index).collect());
        for (index, counts) in progress.retry_counts {
            *self.jobs.retry_counts_mut(Member::new(id, index)) = counts;
        }
        if let Some(state) = progress.stopped {
            self.jobs.stop(id, state);
            self.drop_waiting(id);
        }
        for dependency in progress.after {
            let Dependency { job: earlier, state, awaited, .. } = dependency;
            match state {
                _ if dependency.is_by_member() => self.add_links(id, dependency),
                _ if !dependency.is_whole() => {}
                Some(State::Queued | State::Running) => self.jobs.add_dependency(id, earlier, awaited),
                ended => self.on_dependency_ended(id, earlier, awaited, ended == Some(State::Succeeded)),
            }
        }
        // A race can come with a winner, as a result that it has taken over.
        let job = &self.jobs[id];
        if job.is_race && job.members.counts().succeeded > 0 && progress.stopped.is_none() {
            self.stop(id, State::Succeeded);
        } else if is_orphan {
            self.cancel(id);
        }
        self.unblock(id, 0..u32::MAX);
    }

    /// Puts members that do not run in their `state`. If they are those to come, the job is cut short with `ending`.
    fn leave_out(&mut self, id: JobId, indexes: Range<u32>, state: MemberState, ending: State) {
        if indexes.end == Link::OPEN_END {
            self.jobs.cut_short(id, ending);
        } else {
            self.jobs.set_state(id, indexes, state);
        }
    }

    /// Drops the members that wait, stops those that run, and cancels the job's children. Does nothing to a job that is
    /// over, or whose members are being stopped already.
    pub fn cancel(&mut self, id: JobId) {
        if self.jobs.get(id).is_some() && !self.stops_running_members(id) {
            self.stop(id, State::Cancelled);
        }
    }

    /// Stops a job that cannot go on, for a reason that users are told. Unless all its members have come and succeeded,
    /// it fails. Does nothing to a job that is stopped or over.
    pub fn give_up(&mut self, id: JobId, reason: String) {
        if self.jobs.is_active(id) {
            self.outbox.record(Record::GaveUp(id, reason));
            self.stop(id, State::Failed);
        }
    }

    /// Starts no more of the job, and stops what runs unless its halt lets that finish. It ends in `state` once its
    /// executors have answered.
    pub(super) fn stop(&mut self, id: JobId, state: State) {
        self.jobs.stop(id, state);
        self.outbox.record(Record::Stopped(id, state));
        for executor in self.jobs[id].members.executors() {
            // After a restart, one that has yet to be adopted is told when it is.
            if self.executors.get(executor).is_some() && self.stops_running_members(id) {
                self.executors.order(executor, Order::Cancel(id));
            }
        }
        self.drop_waiting(id);
        self.cancel_children(id);
    }

    fn cancel_children(&mut self, id: JobId) {
        for child in Vec::from_iter(self.jobs.children(id)) {
            self.cancel(child);
        }
    }

    /// Drops all of a job's members that no executor has.
    fn drop_waiting(&mut self, id: JobId) {
        let job = &self.jobs[id];
        if job.members.counts().ready > 0 {
            self.ready_queues.remove_job(job.ready_queue, job.priority, id);
        }
        for (indexes, state) in job.members.waiting_runs() {
            if let MemberState::Backoff(until) = state {
                for index in indexes.clone() {
                    self.timers.cancel(until, Timer::Backoff(Member::new(id, index)));
                }
            }
            self.drop_members(id, indexes);
        }
    }

    pub(super) fn drop_members(&mut self, id: JobId, indexes: Range<u32>) {
        self.jobs.set_state(id, indexes.clone(), MemberState::Dropped);
        self.note_outcomes(id, indexes, None);
    }

    /// Makes members that are all in one state ready, or drops them if their job has been stopped.
    pub(super) fn enqueue(&mut self, id: JobId, indexes: Range<u32>) {
        if self.jobs[id].stopped.is_some() {
            return self.drop_members(id, indexes);
        }
        self.jobs.set_state(id, indexes.clone(), MemberState::Ready);
        self.sizes.review(id);
        let job = &self.jobs[id];
        let mut push = |range: Range<u32>| {
            let first = QueueKey { priority: job.priority, job: id, index: range.start };
            self.ready_queues.push(job.ready_queue, first, range.len() as u32);
        };
        // A member that has been lost before is a range of its own, so that it is sent in a batch of its own.
        let mut start = indexes.start;
        for index in self.jobs.lost_before(id, indexes.clone()) {
            push(start..index);
            push(index..index + 1);
            start = index + 1;
        }
        push(start..indexes.end);
    }

    pub(super) fn end_job(&mut self, id: JobId) {
        let state = self.jobs[id].final_state();
        self.forget_job(id);
        self.outbox.record(Record::Ended(id, state));
        self.cancel_children(id);
        for dependant in Vec::from_iter(self.jobs.dependants(id)) {
            let awaited = self.jobs.remove_dependency(dependant, id);
            self.on_dependency_ended(dependant, id, awaited, state == State::Succeeded);
            self.unblock(dependant, 0..u32::MAX);
        }
        self.on_linked_job_ended(id, state);
    }

    fn on_dependency_ended(&mut self, id: JobId, earlier: JobId, awaited: Awaited, has_succeeded: bool) {
        if has_succeeded || awaited == Awaited::End {
            self.outbox.record(Record::DependencyMet { job: id, after: earlier });
        } else if self.jobs.is_active(id) {
            self.stop(id, State::Skipped);
        }
    }

    /// Removes every trace of the job but for what executors have of it, and for the jobs that name it.
    pub(super) fn forget_job(&mut self, id: JobId) {
        self.drop_waiting(id);
        self.remove_links(id);
        self.calls.remove_job(id);
        self.cancel_review(id);
        self.sizes.remove(id);
        self.durations.remove_job(id);
        self.cancel_items_timeout(id);
        let job = self.jobs.remove(id);
        self.ready_queues.leave(job.ready_queue);
    }
}
