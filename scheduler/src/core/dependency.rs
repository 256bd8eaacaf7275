//! How a job depends on an earlier one, and why members are skipped.

use std::ops::Range;

use anagrammer_proto::api::{Link, State};
use anagrammer_proto::job::{JobId, Member};
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

/// What a job awaits of an earlier job as a whole. This is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaited {
    /// Nothing. Only the members that have links to it wait, and only for what those say.
    Links,
    /// Its end, whatever the outcome. Links to it change nothing.
    End,
    /// Its success. But a member that has a link to it waits only for what its links say.
    #[default]
    Success,
}

/// An earlier job, and what a job still needs of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependency {
    /// The earlier job.
    pub job: JobId,
    /// Its state, or `None` if it has been pruned.
    pub state: Option<State>,
    /// What is awaited of it as a whole.
    pub awaited: Awaited,
    /// What single members need of it.
    pub links: Vec<Link>,
    /// If it is over and there are links to it: its members that have succeeded.
    pub succeeded: RangeSet<u32>,
}

impl Dependency {
    /// Whether it is waited for member by member. Otherwise it holds up all members or none.
    pub fn is_by_member(&self) -> bool {
        self.awaited != Awaited::End && !self.links.is_empty()
    }

    /// Whether it holds up all members.
    pub fn is_whole(&self) -> bool {
        self.awaited != Awaited::Links && !self.is_by_member()
    }
}

/// Consecutive members that do not run, as something that they need has not succeeded.
#[derive(Clone, Debug, PartialEq)]
pub struct Skip {
    /// Their indexes. If these end at [`Link::OPEN_END`], they are the members that an open-ended job has yet to get.
    pub members: Range<u32>,
    /// The first thing that they need to have ended without success.
    pub cause: Cause,
}

/// What has not succeeded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// A job as a whole.
    Job(JobId),
    /// One member, which all the skipped ones need.
    Member(Member),
    /// Consecutive members from this one on, one for each skipped member.
    Pairwise(Member),
}

impl Cause {
    /// The job that it is, or is a part of.
    pub fn job(self) -> JobId {
        match self {
            Cause::Job(job) => job,
            Cause::Member(member) | Cause::Pairwise(member) => member.job,
        }
    }
}

impl Skip {
    /// The skip of only these of its members.
    pub fn part(&self, members: Range<u32>) -> Skip {
        let cause = match self.cause {
            Cause::Pairwise(first) => {
                Cause::Pairwise(Member::new(first.job, first.index + (members.start - self.members.start)))
            }
            common => common,
        };
        Skip { members, cause }
    }

    /// What is left of it without these members.
    pub(super) fn without(&self, members: &RangeSet<u32>) -> Vec<Skip> {
        members.gaps(&self.members).map(|gap| self.part(gap)).collect()
    }

    /// Those of its members that were skipped for any of these members of the cause's job, or for all of that job.
    pub(super) fn caused_by(&self, earlier: &RangeSet<u32>) -> Vec<Range<u32>> {
        match self.cause {
            Cause::Member(member) if !earlier.contains(&member.index) => Vec::new(),
            Cause::Job(_) | Cause::Member(_) => vec![self.members.clone()],
            Cause::Pairwise(first) => {
                let link = Link::pairwise(self.members.clone(), first.index);
                earlier.overlapping(&link.needs).map(|run| link.needing(overlap(run, &link.needs))).collect()
            }
        }
    }
}

/// What two ranges have in common. It is empty if that is nothing.
pub(super) fn overlap(one: &Range<u32>, other: &Range<u32>) -> Range<u32> {
    one.start.max(other.start)..one.end.min(other.end)
}
