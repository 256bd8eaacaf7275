//! Gives a job more to do: a user's retry of what has not succeeded, or more members.

use std::collections::BTreeSet;

use anagrammer_proto::api::State;
use anagrammer_proto::job::JobId;

use super::members::MemberState;
use super::{Core, Items, Job, List, Progress, Record};

/// Reads back what the core's records have said. The core itself forgets a job when it ends.
pub trait Archive {
    type Error;

    /// `None` if there is no such job.
    fn state(&self, id: JobId) -> Result<Option<State>, Self::Error>;
    fn load(&self, id: JobId) -> Result<(Job, Progress), Self::Error>;
    /// The jobs that it still comes after, as in [`Progress::after`].
    fn dependencies(&self, id: JobId) -> Result<Vec<(JobId, Option<State>)>, Self::Error>;
    /// The jobs that come after it.
    fn dependants(&self, id: JobId) -> Result<Vec<JobId>, Self::Error>;
}

/// Why a job cannot be retried or grow.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Conflict {
    #[error("there is no job {0}")]
    Unknown(JobId),
    #[error("job {0} is still being cancelled")]
    Cancelling(JobId),
    #[error("job {job} comes after job {earlier}, which did not succeed; retry that one")]
    EarlierFailed { job: JobId, earlier: JobId },
    #[error("job {job} comes after job {earlier}, which did not succeed and has been removed; submit both again")]
    EarlierPruned { job: JobId, earlier: JobId },
    #[error("job {0} is over")]
    Over(JobId),
    #[error("job {0} has a list of items, so it cannot grow")]
    HasList(JobId),
    #[error("job {0} takes no more items")]
    Sealed(JobId),
    #[error("job {0} cannot have more than {most} members", most = u32::MAX)]
    Full(JobId),
    #[error("job {job} is a step of job {parent}, which is over; retry that one")]
    ParentOver { job: JobId, parent: JobId },
}

impl Core {
    /// The jobs that a retry of this one opens again, in order of id: itself, unless it has succeeded, and all that
    /// were skipped because of it. The archive must have every record so far; see [`Self::is_stored`].
    pub fn plan_retry<A: Archive>(&self, id: JobId, archive: &A) -> Result<Result<Vec<JobId>, Conflict>, A::Error> {
        match (archive.state(id)?, self.jobs.get(&id).and_then(|open| open.stopped)) {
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
        let loaded = planned.iter().map(|id| archive.load(*id)).collect::<Result<Vec<_>, _>>()?;
        let parent = planned.binary_search(&id).ok().and_then(|at| loaded[at].0.parent);
        if let Some(parent) = parent.filter(|parent| !self.is_going_on(*parent)) {
            return Ok(Err(Conflict::ParentOver { job: id, parent }));
        }
        for (&id, (job, Progress { mut members, mut after, .. })) in planned.iter().zip(loaded) {
            members.retain(|(_, state)| matches!(state, MemberState::Succeeded | MemberState::Assigned(_)));
            for (earlier, state) in &mut after {
                if planned.binary_search(earlier).is_ok() {
                    *state = Some(State::Queued);
                }
            }
            self.forget_job(id);
            self.outbox.record(Record::Reopened(id));
            self.admit(id, job, Progress { members, after, ..Progress::default() });
        }
        Ok(Ok(planned))
    }

    /// Adds a member for each item to an open-ended job.
    pub fn append(&mut self, id: JobId, items: List) -> Result<(), Conflict> {
        let open = self.jobs.get_mut(&id).filter(|open| open.stopped.is_none()).ok_or(Conflict::Over(id))?;
        let (Items::List(list), true) = (&mut open.job.items, open.job.is_open_ended) else {
            return Err(Conflict::Sealed(id));
        };
        let first = list.len();
        let end = first.checked_add(items.len()).ok_or(Conflict::Full(id))?;
        if items.is_empty() {
            return Ok(());
        }
        list.extend(items.iter());
        open.members.grow(end);
        self.outbox.record(Record::Appended { job: id, first, items });
        if open.after.is_empty() {
            let priority = open.job.priority;
            self.recall_less_urgent(priority);
            self.enqueue(id, first..end);
        }
        Ok(())
    }

    /// Lets an open-ended job end once its members have. Does nothing to a job that is sealed, stopped or over.
    pub fn seal(&mut self, id: JobId) {
        if let Some(open) = self.jobs.get_mut(&id).filter(|open| open.job.is_open_ended && open.stopped.is_none()) {
            open.job.is_open_ended = false;
            self.outbox.record(Record::Sealed(id));
            self.jobs_to_check.push(id);
        }
    }

    /// Gives an open job of indexes, or of one member, at least so many members in all.
    pub fn grow(&mut self, id: JobId, members: u32) -> Result<(), Conflict> {
        let open = self.jobs.get_mut(&id).filter(|open| open.stopped.is_none()).ok_or(Conflict::Over(id))?;
        let count = members.max(open.job.items.count());
        open.job.items = match open.job.items {
            Items::None => Items::Range { first: 1, step: 1, count, width: 0 },
            Items::Range { first, step, width, .. } => Items::Range { first, step, count, width },
            Items::List(_) => return Err(Conflict::HasList(id)),
        };
        open.members.grow(count);
        self.outbox.record(Record::Grown(id, open.job.items.clone()));
        self.unblock_if_free(id);
        Ok(())
    }
}
