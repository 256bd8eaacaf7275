//! A user's retry, which runs again whatever has not succeeded.

use std::collections::BTreeSet;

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
    pub fn retry<A: Archive>(&mut self, id: JobId, archive: &A) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        let planned = match self.plan_retry(id, archive)? {
            Ok(planned) => planned,
            conflict => return Ok(conflict),
        };
        // All are read first, so that an error changes nothing.
        let mut loaded = Vec::new();
        for &reopened in &planned {
            let (job, progress) = archive.load(reopened)?;
            if let Some(parent) = job.parent.filter(|parent| reopened == id && !self.jobs.is_active(*parent)) {
                return Ok(Err(Conflict::ParentOver { job: id, parent }));
            }
            loaded.push((job, progress));
        }
        for (&id, (job, Progress { mut members, mut after, .. })) in planned.iter().zip(loaded) {
            members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Assigned(_)));
            for (earlier, state) in &mut after {
                if planned.binary_search(earlier).is_ok() {
                    *state = Some(State::Queued);
                }
            }
            if self.jobs.get(id).is_some() {
                self.forget_job(id);
            }
            self.outbox.record(Record::Reopened(id));
            self.admit(id, job, Progress { members, after, ..Progress::default() });
        }
        Ok(Ok(planned))
    }
}
