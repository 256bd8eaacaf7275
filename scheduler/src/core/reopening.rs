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
    job: Job,
    progress: Progress,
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
        let (job, mut progress) = archive.load(id)?;
        if let Some(parent) = job.parent.filter(|parent| !self.jobs.is_active(*parent)) {
            return Ok(Err(Conflict::ParentOver { job: id, parent }));
        }
        let is_over = self.jobs.get(id).is_none();
        // Whoever gave it items has been told that it is over, and will send no more.
        let is_abandoned = job.is_open_ended
            && job.limits.items_timeout.is_some()
            && (is_over || progress.dropped.last().is_some_and(|run| run.end == Link::OPEN_END));
        let mut retried = all_members();
        let mut records = Vec::new();
        if let Some(chosen) = only {
            if is_over {
                progress.drop_unfinished(job.items.count());
            }
            let members = progress.reopen(chosen);
            if members.is_empty() {
                return Ok(Err(Conflict::NothingToRetry(id)));
            }
            retried = runs_of(members.iter().copied());
            let Progress { dropped, skipped, .. } = &progress;
            records.push(Record::MembersReopened {
                job: id,
                members,
                dropped: dropped.clone(),
                skipped: skipped.clone(),
            });
        } else {
            progress.reopen_all();
            records.push(Record::Reopened(id));
        }
        if is_abandoned {
            let first = job.items.count();
            progress.dropped.retain(|run| run.start < first);
            progress.dropped.push(first..Link::OPEN_END);
            records.push(Record::Abandoned { job: id, first });
        }
        let mut reopenings = BTreeMap::from([(id, Reopening { job, progress, records })]);
        for (dependant, revival) in revivals(id, retried, archive)? {
            reopenings.insert(dependant, revive(dependant, revival, archive)?);
        }
        let planned = Vec::from_iter(reopenings.keys().copied());
        let mut awaited_ends = Vec::new();
        for &earlier in &planned {
            let dependants = archive.dependants(earlier)?.into_iter().filter(|(_, awaited)| *awaited == Awaited::End);
            awaited_ends.extend(dependants.map(|(job, _)| (job, earlier)));
        }

        for (id, reopening) in reopenings {
            self.readmit(id, reopening, &planned);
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

    /// `planned` has all the jobs that the same retry opens, in order.
    fn readmit(&mut self, id: JobId, Reopening { job, mut progress, records }: Reopening, planned: &[JobId]) {
        progress.stopped = None;
        for dependency in &mut progress.after {
            if planned.binary_search(&dependency.job).is_ok() {
                dependency.state = Some(State::Queued);
            }
        }
        if self.jobs.get(id).is_some() {
            self.forget_job(id);
        }
        records.into_iter().for_each(|record| self.outbox.record(record));
        self.links.on_reopened(id);
        self.admit(id, job, progress);
    }
}

fn revive<A: Archive>(id: JobId, revival: Revival, archive: &A) -> Result<Reopening, A::Error> {
    let (job, mut progress) = archive.load(id)?;
    let record = match revival {
        Revival::Whole => {
            progress.reopen_all();
            Record::Reopened(id)
        }
        Revival::Members(members) => {
            progress.unskip(&members);
            Record::Unskipped { job: id, skipped: progress.skipped.clone() }
        }
    };
    Ok(Reopening { job, progress, records: vec![record] })
}

impl Progress {
    fn reopen_all(&mut self) {
        self.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Assigned(_)));
        self.dropped.clear();
        self.skipped.clear();
        self.retry_counts.clear();
    }

    /// For a job of `count` members that is over: all that have no result, and were not skipped, are dropped.
    fn drop_unfinished(&mut self, count: u32) {
        self.members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Failed));
        let mut others = runs_of(self.members.iter().map(|(index, _)| *index));
        others.extend(self.skipped.iter().map(|skip| skip.members.clone()));
        self.dropped = Vec::from_iter(others.gaps(&(0..count)));
        self.retry_counts.clear();
    }

    /// Lets those of these members that have failed, were dropped or were skipped run again, and gives them in order.
    fn reopen(&mut self, chosen: &BTreeSet<u32>) -> Vec<u32> {
        let failed =
            self.members.extract_if(.., |(index, state)| *state == MemberState::Failed && chosen.contains(index));
        let mut reopened = Vec::from_iter(failed.map(|(index, _)| index));
        for run in self.dropped.iter().chain(self.skipped.iter().map(|skip| &skip.members)) {
            reopened.extend(chosen.range(run.clone()));
        }
        let chosen = runs_of(chosen.iter().copied());
        self.dropped = self.dropped.iter().flat_map(|run| chosen.gaps(run)).collect();
        self.unskip(&chosen);
        reopened.sort_unstable();
        reopened
    }

    fn unskip(&mut self, members: &RangeSet<u32>) {
        self.skipped = self.skipped.iter().flat_map(|skip| skip.without(members)).collect();
    }
}

fn runs_of(indexes: impl Iterator<Item = u32>) -> RangeSet<u32> {
    indexes.map(|index| index..index + 1).collect()
}
