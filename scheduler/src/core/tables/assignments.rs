//! The members that one executor has, as runs in the order in which they were sent.
//!
//! Results come in about that order, so searches are short. The usual few runs lie inside the executor itself, which
//! on a large cluster saves a cache miss for each result.

use std::ops::Range;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::LeaseId;
use smallvec::SmallVec;

struct Run {
    job: JobId,
    indexes: Range<u32>,
    lease: LeaseId,
}

#[derive(Default)]
pub struct Assignments(SmallVec<[Run; 4]>);

impl Assignments {
    pub fn add(&mut self, first: Member, count: u32, lease: LeaseId) {
        self.0.push(Run { job: first.job, indexes: first.index..first.index + count, lease });
    }

    /// Says whether that lease had it.
    pub fn remove(&mut self, Member { job, index }: Member, lease: LeaseId) -> bool {
        let has_it = |run: &Run| run.lease == lease && run.job == job && run.indexes.contains(&index);
        let Some(at) = self.0.iter().position(has_it) else { return false };
        let Range { start, end } = self.0[at].indexes;
        self.0[at].indexes = index + 1..end;
        if index + 1 == end {
            self.0.remove(at);
        }
        if start < index {
            self.0.insert(at, Run { job, indexes: start..index, lease });
        }
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = (Member, LeaseId)> {
        self.0.iter().flat_map(|run| run.indexes.clone().map(|index| (Member::new(run.job, index), run.lease)))
    }

    pub fn prefetch(&self) {
        for run in self.0.iter().take(4) {
            std::hint::black_box(run.lease);
        }
    }

    /// The job of the member that the lease runs, or is about to.
    pub fn first_job_of(&self, lease: LeaseId) -> Option<JobId> {
        self.0.iter().find(|run| run.lease == lease).map(|run| run.job)
    }

    pub fn has_any_of(&self, job: JobId) -> bool {
        self.0.iter().any(|run| run.job == job)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
