//! A user's retry, which runs again whatever has not succeeded, or some members of that.
//!
//! Each job that it changes is read back from the archive, and admitted anew.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::JobId;
use rangemap::RangeSet;

use super::retry_plan::{Revival, all_members, revivals};
use super::{Awaited, Conflict, Core, Dependency, Job, MemberState, Progress, Record, Skip};

/// Reads back what the core's records have said. The core itself forgets a job when it ends.
pub trait Archive {
    /// Why it could not be read.
    type Error;

    /// The job's state, or `None` if there is no such job.
    fn state(&self, id: JobId) -> Result<Option<State>, Self::Error>;
    /// All that [`Core::admit`] needs of the job.
    fn load(&self, id: JobId) -> Result<(Job, Progress), Self::Error>;
    /// As in [`Progress::stopped`].
    fn stopped(&self, id: JobId) -> Result<Option<State>, Self::Error>;
    /// As in [`Progress::skipped`].
    fn skips(&self, id: JobId) -> Result<Vec<Skip>, Self::Error>;
    /// As in [`Progress::after`].
    fn dependencies(&self, id: JobId) -> Result<Vec<Dependency>, Self::Error>;
    /// The jobs that come after it, each with what it awaits.
    fn dependants(&self, id: JobId) -> Result<Vec<(JobId, Awaited)>, Self::Error>;
}

/// A job as it is to be admitted again.
struct Reopening {
    id: JobId,
    job: Job,
    progress: Progress,
    is_over: bool,
    /// It is open-ended, and whoever gave it items has been told that it is over, so will send no more.
    is_abandoned: bool,
    records: Vec<Record>,
}

impl Core {
    /// The jobs that a retry of this one opens again, in order of id: itself, unless it has succeeded, and all that
    /// were skipped because of it, or have members that were. The archive must have every record so far; see
    /// [`Self::is_stored`].
    pub fn plan_retry<A: Archive>(&self, id: JobId, archive: &A) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        match self.can_retry(id, archive)? {
            Ok(true) => {}
            other => return Ok(other.map(|_| Vec::new())),
        }
        let mut planned = BTreeSet::from([id]);
        planned.extend(revivals(id, all_members(), archive)?.into_keys());
        Ok(Ok(Vec::from_iter(planned)))
    }

    /// Carries out [`Self::plan_retry`]: every member without a success runs again, with its budgets whole. Of other
    /// jobs, only what was skipped for those members comes back.
    ///
    /// With `only`, that holds for those of these members that have failed, were dropped or were skipped. The job's
    /// others stay as they are.
    pub fn retry<A: Archive>(
        &mut self,
        id: JobId,
        only: Option<&BTreeSet<u32>>,
        archive: &A,
    ) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        match self.can_retry(id, archive)? {
            Ok(true) => {}
            other => return Ok(other.map(|_| Vec::new())),
        }
        // All is read first, so that an error changes nothing.
        let mut own = self.read_back(id, archive)?;
        if let Some(parent) = own.job.parent.filter(|parent| !self.jobs.is_active(*parent)) {
            return Ok(Err(Conflict::ParentOver { job: id, parent }));
        }
        let retried = match only {
            None => own.reopen_all(),
            Some(chosen) => own.reopen_members(chosen),
        };
        if retried.is_empty() {
            return Ok(Err(Conflict::NothingToRetry(id)));
        }
        let mut reopenings = BTreeMap::from([(id, own)]);
        for (dependant, revival) in revivals(id, retried, archive)? {
            let mut reopening = self.read_back(dependant, archive)?;
            match revival {
                Revival::Whole => _ = reopening.reopen_all(),
                Revival::Members(members) => reopening.unskip(&members),
            }
            reopenings.insert(dependant, reopening);
        }
        let planned = Vec::from_iter(reopenings.keys().copied());
        let mut awaited_ends = Vec::new();
        for &earlier in &planned {
            let dependants = archive.dependants(earlier)?.into_iter().filter(|(_, awaited)| *awaited == Awaited::End);
            awaited_ends.extend(dependants.map(|(job, _)| (job, earlier)));
        }

        for reopening in reopenings.into_values() {
            self.readmit(reopening, &planned);
        }
        // A job that runs after others whatever their outcome does not run again. But if it still waits, it waits for
        // the retry too.
        for (job, after) in awaited_ends {
            if self.jobs.is_active(job) && self.jobs.is_blocked(job) {
                self.jobs.add_dependency(job, after, Awaited::End);
                self.outbox.record(Record::DependencyRenewed { job, after });
            }
        }
        Ok(Ok(planned))
    }

    fn read_back<A: Archive>(&self, id: JobId, archive: &A) -> Result<Reopening, A::Error> {
        let (job, progress) = archive.load(id)?;
        let is_over = self.jobs.get(id).is_none();
        let was_abandoned = progress.dropped.last().is_some_and(|run| run.end == Link::OPEN_END);
        let is_abandoned = job.is_open_ended && job.limits.items_timeout.is_some() && (is_over || was_abandoned);
        Ok(Reopening { id, job, progress, is_over, is_abandoned, records: Vec::new() })
    }

    /// `planned` has all the jobs that the same retry opens, in order.
    fn readmit(&mut self, reopening: Reopening, planned: &[JobId]) {
        let Reopening { id, job, mut progress, is_over, is_abandoned, mut records } = reopening;
        progress.stopped = None;
        for dependency in &mut progress.after {
            if planned.binary_search(&dependency.job).is_ok() {
                dependency.state = Some(State::Queued);
            }
        }
        if is_abandoned {
            let first = job.items.count();
            progress.dropped.retain(|run| run.start < first);
            progress.dropped.push(first..Link::OPEN_END);
            records.push(Record::Abandoned { job: id, first });
        }
        if !is_over {
            self.forget_job(id);
        }
        records.into_iter().for_each(|record| self.outbox.record(record));
        self.links.on_reopened(id);
        self.admit(id, job, progress);
    }
}

impl Reopening {
    /// Lets all members without a success run again. Gives the indexes that are retried.
    fn reopen_all(&mut self) -> RangeSet<u32> {
        let progress = &mut self.progress;
        progress.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Assigned(_)));
        progress.dropped.clear();
        progress.skipped.clear();
        progress.retry_counts.clear();
        self.records.push(Record::Reopened(self.id));
        all_members()
    }

    /// The same for those of these members that have failed, were dropped or were skipped.
    fn reopen_members(&mut self, chosen: &BTreeSet<u32>) -> RangeSet<u32> {
        let count = self.job.items.count();
        let progress = &mut self.progress;
        if self.is_over {
            progress.drop_unfinished(count);
        }
        let failed =
            progress.members.extract_if(.., |(index, state)| *state == MemberState::Failed && chosen.contains(index));
        let mut members = Vec::from_iter(failed.map(|(index, _)| index));
        for run in progress.dropped.iter().chain(progress.skipped.iter().map(|skip| &skip.members)) {
            members.extend(chosen.range(run.start..run.end.min(count)));
        }
        members.sort_unstable();
        let retried = runs_of(members.iter().copied());
        progress.dropped = progress.dropped.iter().flat_map(|run| retried.gaps(run)).collect();
        progress.unskip(&retried);
        let dropped = progress.dropped.clone();
        self.records.push(Record::MembersReopened {
            job: self.id,
            members,
            dropped,
            skipped: progress.skipped.clone(),
        });
        retried
    }

    /// Lets these members, which were skipped, wait for what they need again.
    fn unskip(&mut self, members: &RangeSet<u32>) {
        self.progress.unskip(members);
        self.records.push(Record::Unskipped { job: self.id, skipped: self.progress.skipped.clone() });
    }
}

impl Progress {
    /// For a job of `count` members that is over: all that have no result, and were not skipped, are dropped.
    fn drop_unfinished(&mut self, count: u32) {
        self.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Failed));
        let mut others = runs_of(self.members.iter().map(|(index, _)| *index));
        others.extend(self.skipped.iter().map(|skip| skip.members.clone()));
        self.dropped = Vec::from_iter(others.gaps(&(0..count)));
        self.retry_counts.clear();
    }

    fn unskip(&mut self, members: &RangeSet<u32>) {
        self.skipped = self.skipped.iter().flat_map(|skip| skip.without(members)).collect();
    }
}

fn runs_of(indexes: impl Iterator<Item = u32>) -> RangeSet<u32> {
    indexes.map(|index| index..index + 1).collect()
}
