//! Edges that carry no declared file. What a member found there is known only by the results that it waited for.
//!
//! | It waits with | It runs again if one of those members |
//! |---|---|
//! | `after_any` | Has run again, or has got a result |
//! | `after` or `after_each`, for a job that resumes too | Has run again, unless it has left the same declared files |

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::location::is_uri;

use super::history::Candidate;
use crate::core::Awaited;
use crate::store::{Error, Reader, StoredResult};

/// The check for one resumed job.
pub struct AwaitedCheck {
    /// The earlier jobs whose results count, and what is awaited of each.
    watched: HashMap<JobId, Awaited>,
    /// Whether all the outputs of a job are declared files. `None` if it has been pruned.
    lists_outputs: HashMap<JobId, Option<bool>>,
    /// Those of several members, which others are likely to need too.
    traces: HashMap<(JobId, Range<u32>), Trace>,
    /// For each job, the results near the one that was last read.
    nearby: HashMap<JobId, HashMap<u32, StoredResult>>,
}

/// Sums up some members' results, in any order.
#[derive(Clone, Copy, Default)]
struct Trace {
    members: u64,
    /// Stays the same when the results are reused.
    runs: u64,
    /// Also stays the same when the members run again, and leave the same files.
    files: u64,
    /// When the last result was stored.
    recorded: Time,
}

impl AwaitedCheck {
    pub fn new(reader: &Reader, job: JobId) -> Result<AwaitedCheck, Error> {
        let mut watched = HashMap::from_iter(reader.awaited_for_order(job)?);
        // A job that does not resume runs whether or not anything has changed.
        watched.retain(|job, awaited| *awaited == Awaited::End || reader.job_spec(*job).is_ok_and(|job| job.is_gated));
        Ok(AwaitedCheck { watched, lists_outputs: HashMap::new(), traces: HashMap::new(), nearby: HashMap::new() })
    }

    /// Whether it can object to any result.
    pub fn watches_any(&self) -> bool {
        !self.watched.is_empty()
    }

    /// A job of which the member has waited for other results than the candidate did.
    pub fn changed(&mut self, reader: &Reader, member: Member, candidate: &Candidate) -> Result<Option<JobId>, Error> {
        if !self.watches_any() {
            return Ok(None);
        }
        let mut former = Vec::from_iter(self.traces_of(reader, candidate.member)?.into_values());
        // A retry has changed these since.
        former.retain(|trace| trace.recorded <= candidate.result.recorded);
        let is_known = |trace: &Trace, awaited: Awaited| {
            let is_same =
                |old: &Trace| if awaited == Awaited::End { old.runs == trace.runs } else { old.files == trace.files };
            former.iter().any(|old| old.members == trace.members && is_same(old))
        };
        let traces = self.traces_of(reader, member)?.into_iter();
        let changed =
            traces.filter(|(job, trace)| self.watched.get(job).is_some_and(|awaited| !is_known(trace, *awaited)));
        Ok(changed.map(|(job, _)| job).min())
    }

    /// Of what the member needs of each job that is still kept.
    fn traces_of(&mut self, reader: &Reader, member: Member) -> Result<HashMap<JobId, Trace>, Error> {
        let mut traces = HashMap::<JobId, Trace>::new();
        for needed in reader.needs(member)? {
            let lists_outputs = self.lists_outputs.entry(needed.job).or_insert_with(|| {
                let outputs = reader.spec(needed.job).ok()?.outputs;
                Some(!outputs.is_empty() && !outputs.iter().any(|output| is_uri(output)))
            });
            if let Some(lists_outputs) = *lists_outputs {
                traces.entry(needed.job).or_default().add(self.trace(
                    reader,
                    needed.job,
                    needed.members,
                    lists_outputs,
                )?);
            }
        }
        Ok(traces)
    }

    fn trace(&mut self, reader: &Reader, job: JobId, members: Range<u32>, lists_outputs: bool) -> Result<Trace, Error> {
        let mut trace = Trace { members: members.len() as u64, ..Trace::default() };
        if members.len() == 1 {
            let nearby = self.nearby.entry(job).or_default();
            if !nearby.contains_key(&members.start) {
                *nearby = reader.results_near(job, members.start)?;
            }
            nearby.get(&members.start).into_iter().for_each(|result| trace.add(Trace::of(result, lists_outputs)));
            return Ok(trace);
        }
        if let Some(known) = self.traces.get(&(job, members.clone())) {
            return Ok(*known);
        }
        reader.each_result_of(job, members.clone(), |_, result| trace.add(Trace::of(&result, lists_outputs)))?;
        self.traces.insert((job, members), trace);
        Ok(trace)
    }
}

impl Trace {
    fn of(stored: &StoredResult, lists_outputs: bool) -> Trace {
        let result = CommandResult::from_report(&stored.report);
        let runs = hash((stored.has_succeeded, result.started.0, result.ended.0));
        let files = Vec::from_iter(result.files.iter().map(|file| (&file.path, &file.blob, &file.link)));
        let files = if lists_outputs && !files.is_empty() { hash(files) } else { runs };
        Trace { members: 0, runs, files, recorded: stored.recorded }
    }

    fn add(&mut self, other: Trace) {
        self.members += other.members;
        self.runs = self.runs.wrapping_add(other.runs);
        self.files = self.files.wrapping_add(other.files);
        self.recorded = self.recorded.max(other.recorded);
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
