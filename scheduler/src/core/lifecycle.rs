//! A job's life in the core: admitted, released by the jobs that it comes after, perhaps cancelled, and over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::Order;
use rustc_hash::FxHashSet;

use super::queue::Place;
use super::shape::LineId;
use super::{Core, ExecutorId, Job, Record, Shape};

/// How far a job has come, as a store knows it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The members that have neither a result nor an executor.
    pub pending: Vec<Range<u32>>,
    pub setbacks: BTreeMap<u32, Setbacks>,
    pub any_failed: bool,
    /// The jobs that it comes after and that are not over yet.
    pub after: BTreeSet<JobId>,
    /// Cancelled, skipped or, for a race that has been won, succeeded.
    pub fate: Option<State>,
}

/// How often a member has had to run again, for each of the two reasons.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setbacks {
    pub losses: u8,
    pub failures: u32,
}

pub struct OpenJob {
    pub job: Job,
    pub line: LineId,
    pub unfinished: u32,
    /// How many of its members executors have.
    pub entrusted: u32,
    /// With the next, every executor that has had one. Keeping it exact would cost a cache miss for each result.
    pub visited: FxHashSet<ExecutorId>,
    pub last_visited: Option<ExecutorId>,
    pub delayed: u32,
    pub after: BTreeSet<JobId>,
    /// Members that are not queued until `after` is empty.
    parked: Vec<Range<u32>>,
    pub fate: Option<State>,
    /// Whether its fate has cost it a member.
    cut_short: bool,
    pub any_failed: bool,
}

impl Core {
    /// Queues a new job, which must have at least one member, under the next id.
    pub fn submit(&mut self, job: Job) -> JobId {
        let (id, pending) = (JobId(self.last_job.0 + 1), 0..job.items.count());
        self.admit(id, job, Progress { pending: vec![pending], ..Progress::default() });
        id
    }

    /// Takes up a stored job. If the job is open already, all but its members on executors is replaced.
    pub fn admit(&mut self, id: JobId, mut job: Job, progress: Progress) {
        let Progress { pending, setbacks, any_failed, after, fate } = progress;
        self.last_job = self.last_job.max(id);
        let line = self.join_line(job.shape.clone());
        // The same, but with its text shared among all the line's jobs.
        job.shape.clone_from(&self.lines[&line].shape);
        self.withdraw(id);
        let (entrusted, visited, last_visited) = self
            .forget_job(id)
            .map(|former| (former.entrusted, former.visited, former.last_visited))
            .unwrap_or_default();
        self.setbacks.extend(setbacks.into_iter().map(|(index, setbacks)| (Member(id, index), setbacks)));
        self.dependants.extend(after.iter().map(|earlier| (*earlier, id)));
        self.recall_less_urgent(job.priority);
        let unfinished = pending.iter().map(|range| range.len() as u32).sum::<u32>() + entrusted;
        let open = OpenJob {
            job,
            line,
            unfinished,
            entrusted,
            visited,
            last_visited,
            delayed: 0,
            after,
            parked: pending,
            fate: None,
            cut_short: false,
            any_failed,
        };
        self.jobs.insert(id, open.into());
        self.perhaps_over.push(id);
        match fate {
            Some(fate) => self.stop(id, fate),
            None => self.unpark_if_free(id),
        }
    }

    /// Members that wait are dropped, and those that run are stopped.
    pub fn cancel(&mut self, id: JobId) {
        if self.jobs.get(&id).is_some_and(|open| open.fate.is_none()) {
            self.outbox.record(Record::Cancelling(id));
            self.stop(id, State::Cancelled);
        }
    }

    pub(super) fn stop(&mut self, id: JobId, fate: State) {
        let waiting = self.withdraw(id).iter().map(|range| range.len() as u32).sum();
        let Some(open) = self.jobs.get_mut(&id) else { return };
        open.fate = Some(fate);
        let visited = BTreeSet::from_iter(open.visited.iter().copied().chain(open.last_visited));
        for executor in visited.into_iter().filter(|executor| self.holds(*executor, id)).collect::<Vec<_>>() {
            self.order(executor, Order::Cancel(id));
        }
        self.drop_members(id, waiting);
    }

    fn drop_members(&mut self, id: JobId, count: u32) {
        self.jobs.entry(id).and_modify(|open| open.cut_short |= count > 0);
        self.count_off(id, count);
    }

    pub(super) fn count_off(&mut self, id: JobId, count: u32) {
        let Some(open) = self.jobs.get_mut(&id) else { return };
        open.unfinished -= count;
        if open.unfinished == 0 {
            self.perhaps_over.push(id);
        }
    }

    /// Takes out all of a job's members that no executor has.
    fn withdraw(&mut self, id: JobId) -> Vec<Range<u32>> {
        let Some(open) = self.jobs.get_mut(&id) else { return Vec::new() };
        let mut ranges = std::mem::take(&mut open.parked);
        ranges.extend(
            self.lines.get_mut(&open.line).into_iter().flat_map(|line| line.queue.remove_job(open.job.priority, id)),
        );
        if std::mem::take(&mut open.delayed) > 0 {
            ranges.extend(
                self.delayed.extract_if(.., |(_, member)| member.0 == id).map(|(_, member)| member.1..member.1 + 1),
            );
        }
        ranges
    }

    fn unpark_if_free(&mut self, id: JobId) {
        let parked =
            self.jobs.get_mut(&id).filter(|open| open.after.is_empty()).map(|open| std::mem::take(&mut open.parked));
        for range in parked.into_iter().flatten() {
            self.enqueue(Member(id, range.start), range.len() as u32);
        }
    }

    pub(super) fn enqueue(&mut self, first: Member, count: u32) {
        let OpenJob { job, line, fate, .. } = &*self.jobs[&first.0];
        if fate.is_some() {
            return self.drop_members(first.0, count);
        }
        let place = Place { priority: job.priority, member: first };
        self.lines.entry(*line).and_modify(|line| line.queue.insert(place, count));
    }

    /// Moves the job's queued members to the line of another shape.
    pub(super) fn reshape(&mut self, id: JobId, shape: Shape) {
        let line = self.join_line(shape);
        let Some(open) = self.jobs.get_mut(&id) else { return };
        let former = std::mem::replace(&mut open.line, line);
        let ranges = self.lines.get_mut(&former).map(|line| line.queue.remove_job(open.job.priority, id));
        self.leave_line(former);
        for range in ranges.into_iter().flatten() {
            self.enqueue(Member(id, range.start), range.len() as u32);
        }
    }

    pub(super) fn end_finished_jobs(&mut self) {
        while let Some(id) = self.perhaps_over.pop() {
            let Some(open) = self.jobs.get(&id).filter(|open| open.unfinished == 0) else { continue };
            let own = if open.any_failed { State::Failed } else { State::Succeeded };
            let state = open.fate.filter(|fate| open.cut_short || *fate == State::Succeeded).unwrap_or(own);
            self.forget_job(id);
            self.outbox.record(Record::Ended(id, state));
            let dependants = self.dependants.extract_if((id, JobId(0))..=(id, JobId(u64::MAX)), |_| true);
            for (_, dependant) in dependants.collect::<Vec<_>>() {
                let waited =
                    self.jobs.get_mut(&dependant).is_some_and(|open| open.after.remove(&id) && open.fate.is_none());
                match state {
                    State::Succeeded => self.unpark_if_free(dependant),
                    _ if waited => self.stop(dependant, State::Skipped),
                    _ => {}
                }
            }
        }
    }

    fn forget_job(&mut self, id: JobId) -> Option<Box<OpenJob>> {
        let open = self.jobs.remove(&id)?;
        self.setbacks.extract_if(Member(id, 0)..=Member(id, u32::MAX), |_, _| true).for_each(drop);
        self.leave_line(open.line);
        Some(open)
    }
}
