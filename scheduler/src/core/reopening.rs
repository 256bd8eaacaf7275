//! A user's retry, which runs again whatever has not succeeded, or some members of that.

use std::collections::BTreeSet;
use std::ops::Range;

use anagrammer_proto::api::State;
use anagrammer_proto::job::JobId;

use super::{Conflict, Core, Job, MemberState, Progress, Record};

/// Reads back what the core's records have said. The core itself forgets a job when it ends.
pub trait Archive {
    /// Why it could not be read.
    type Error;

    /// The job's state, or `None` if there is no such job.
    fn state(&self, id: JobId) -> Result<Option<State>, Self::Error>;
    /// All that [`Core::admit`] needs of the job.
    fn load(&self, id: JobId) -> Result<(Job, Progress), Self::Error>;
    /// The jobs that it still comes after, as in [`Progress::after`].
    fn dependencies(&self, id: JobId) -> Result<Vec<(JobId, Option<State>)>, Self::Error>;
    /// The jobs that come after it.
    fn dependants(&self, id: JobId) -> Result<Vec<JobId>, Self::Error>;
}

impl Core {
    /// The jobs that a retry of this one opens again, in order of id: itself, unless it has succeeded, and all that
    /// were skipped because of it. The archive must have every record so far; see [`Self::is_stored`].
    pub fn plan_retry<A: Archive>(&self, id: JobId, archive: &A) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        match (archive.state(id)?, self.jobs.get(id).and_then(|job| job.stopped)) {
            (None, _) => return Ok(Err(Conflict::Unknown(id))),
            (Some(State::Succeeded), _) | (_, Some(State::Succeeded)) => return Ok(Ok(Vec::new())),
            (_, Some(_)) => return Ok(Err(Conflict::Cancelling(id))),
            (Some(_), None) => {}
        }
        for (earlier, state) in archive.dependencies(id)? {
            match state {
                None => return Ok(Err(Conflict::EarlierPruned { job: id, earlier })),
                Some(State::Failed | State::Cancelled | State::Skipped) => {
                    return Ok(Err(Conflict::EarlierFailed { job: id, earlier }));
                }
                Some(State::Queued | State::Running | State::Succeeded) => {}
            }
        }
        let mut planned = BTreeSet::from([id]);
        let mut unvisited = vec![id];
        while let Some(job) = unvisited.pop() {
            for dependant in archive.dependants(job)? {
                if archive.state(dependant)? == Some(State::Skipped) && planned.insert(dependant) {
                    unvisited.push(dependant);
                }
            }
        }
        Ok(Ok(Vec::from_iter(planned)))
    }

    /// Carries out [`Self::plan_retry`]: every member without a success runs again, with its budgets whole.
    ///
    /// With `only`, that holds for those of these members that have failed or were dropped. The job's others stay as
    /// they are.
    pub fn retry<A: Archive>(
        &mut self,
        id: JobId,
        only: Option<&BTreeSet<u32>>,
        archive: &A,
    ) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        let planned = match self.plan_retry(id, archive)? {
            Ok(planned) => planned,
            conflict => return Ok(conflict),
        };
        // All are read first, so that an error changes nothing.
        let mut loaded = Vec::new();
        for &reopened in &planned {
            let (job, mut progress) = archive.load(reopened)?;
            if let Some(parent) = job.parent.filter(|parent| reopened == id && !self.jobs.is_active(*parent)) {
                return Ok(Err(Conflict::ParentOver { job: id, parent }));
            }
            let record = match only.filter(|_| reopened == id) {
                None => {
                    progress.reopen_all();
                    Record::Reopened(reopened)
                }
                Some(chosen) => {
                    if self.jobs.get(id).is_none() {
                        progress.drop_unfinished(job.items.count());
                    }
                    let members = progress.reopen(chosen);
                    if members.is_empty() {
                        return Ok(Err(Conflict::NothingToRetry(id)));
                    }
                    Record::MembersReopened { job: id, members, dropped: progress.dropped.clone() }
                }
            };
            loaded.push((job, progress, record));
        }
        for (&id, (job, mut progress, record)) in planned.iter().zip(loaded) {
            progress.stopped = None;
            for (earlier, state) in &mut progress.after {
                if planned.binary_search(earlier).is_ok() {
                    *state = Some(State::Queued);
                }
            }
            if self.jobs.get(id).is_some() {
                self.forget_job(id);
            }
            self.outbox.record(record);
            self.admit(id, job, progress);
        }
        Ok(Ok(planned))
    }
}

impl Progress {
    fn reopen_all(&mut self) {
        self.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Assigned(_)));
        self.dropped.clear();
        self.retry_counts.clear();
    }

    /// For a job of `count` members that is over: all that have no result are dropped.
    fn drop_unfinished(&mut self, count: u32) {
        self.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Failed));
        self.dropped = Vec::from_iter(gaps(0..count, self.members.iter().map(|(index, _)| *index)));
        self.retry_counts.clear();
    }

    /// Lets those of these members that have failed or were dropped run again, and gives them in order.
    fn reopen(&mut self, chosen: &BTreeSet<u32>) -> Vec<u32> {
        let failed =
            self.members.extract_if(.., |(index, state)| *state == MemberState::Failed && chosen.contains(index));
        let mut reopened = Vec::from_iter(failed.map(|(index, _)| index));
        for range in std::mem::take(&mut self.dropped) {
            let inside = chosen.range(range.clone()).copied();
            reopened.extend(inside.clone());
            self.dropped.extend(gaps(range, inside));
        }
        reopened.sort_unstable();
        reopened
    }
}

/// What is left of a range without these indexes, which are in it and in order.
fn gaps(range: Range<u32>, taken: impl Iterator<Item = u32>) -> impl Iterator<Item = Range<u32>> {
    let mut start = range.start;
    let up_to = move |end: u32| std::mem::replace(&mut start, end.saturating_add(1))..end;
    taken.chain([range.end]).map(up_to).filter(|gap| !gap.is_empty())
}
