//! Works out what a retry brings back: its own job, and all that was skipped for what it runs again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anagrammer_proto::api::State;
use anagrammer_proto::job::JobId;
use rangemap::RangeSet;

use super::{Archive, Awaited, Conflict, Core, Skip};

/// How a job other than the retry's own comes back.
pub(super) enum Revival {
    /// It was skipped as a whole.
    Whole,
    /// These of its members were skipped.
    Members(RangeSet<u32>),
}

/// What the archive says of a job that comes after one that is retried.
struct Dependant {
    stopped: Option<State>,
    /// Unless it was stopped: its skips, by the job that they are for.
    skips: BTreeMap<JobId, Vec<Skip>>,
}

impl Core {
    /// Whether a retry has anything to do. It has not if the job has succeeded.
    pub(super) fn can_retry<A: Archive>(&self, id: JobId, archive: &A) -> Result<Result<bool, Conflict>, A::Error> {
        let state = match (archive.state(id)?, self.jobs.get(id).and_then(|job| job.stopped)) {
            (None, _) => return Ok(Err(Conflict::Unknown(id))),
            (Some(State::Succeeded), _) | (_, Some(State::Succeeded)) => return Ok(Ok(false)),
            (_, Some(_)) => return Ok(Err(Conflict::Cancelling(id))),
            (Some(state), None) => state,
        };
        let mut failed = Vec::new();
        for dependency in archive.dependencies(id)? {
            let earlier = dependency.job;
            match dependency.state {
                _ if dependency.awaited == Awaited::End => {}
                None => return Ok(Err(Conflict::EarlierPruned { job: id, earlier })),
                Some(State::Queued | State::Running | State::Succeeded) => {}
                Some(_) if dependency.is_whole() => return Ok(Err(Conflict::EarlierFailed { job: id, earlier })),
                Some(_) => failed.push(earlier),
            }
        }
        // If it lacks only members that would be skipped again, the user has picked the wrong job.
        if state == State::Skipped && archive.stopped(id)?.is_none() {
            let causes = Vec::from_iter(archive.skips(id)?.into_iter().map(|skip| skip.cause.job()));
            if let Some(&earlier) = causes.first().filter(|_| causes.iter().all(|job| failed.contains(job))) {
                return Ok(Err(Conflict::EarlierFailed { job: id, earlier }));
            }
        }
        Ok(Ok(true))
    }
}

/// The jobs that come back when these members of job `id` run again. One that was cancelled or halted does not.
pub(super) fn revivals<A: Archive>(
    id: JobId,
    members: RangeSet<u32>,
    archive: &A,
) -> Result<BTreeMap<JobId, Revival>, A::Error> {
    let mut revivals = BTreeMap::new();
    let mut known = BTreeMap::new();
    let mut unvisited = BTreeMap::from([(id, members)]);
    while let Some((earlier, members)) = unvisited.pop_first() {
        for (job, awaited) in archive.dependants(earlier)? {
            let dependant = match known.entry(job) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(read_dependant(job, archive)?),
            };
            match dependant.stopped {
                _ if awaited == Awaited::End => {}
                Some(State::Skipped) if awaited == Awaited::Success => {
                    if revivals.insert(job, Revival::Whole).is_none() {
                        unvisited.insert(job, all_members());
                    }
                }
                Some(_) => {}
                None => {
                    let skips = dependant.skips.get(&earlier).into_iter().flatten();
                    for run in skips.flat_map(|skip| skip.caused_by(&members)) {
                        let revival = revivals.entry(job).or_insert(Revival::Members(RangeSet::new()));
                        if let Revival::Members(revived) = revival
                            && revived.gaps(&run).next().is_some()
                        {
                            revived.insert(run.clone());
                            unvisited.entry(job).or_default().insert(run);
                        }
                    }
                }
            }
        }
    }
    Ok(revivals)
}

pub(super) fn all_members() -> RangeSet<u32> {
    RangeSet::from_iter(std::iter::once(0..u32::MAX))
}

fn read_dependant<A: Archive>(id: JobId, archive: &A) -> Result<Dependant, A::Error> {
    let stopped = archive.stopped(id)?;
    let mut skips = BTreeMap::<_, Vec<_>>::new();
    if stopped.is_none() {
        for skip in archive.skips(id)? {
            skips.entry(skip.cause.job()).or_default().push(skip);
        }
    }
    Ok(Dependant { stopped, skips })
}
