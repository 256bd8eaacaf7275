//! Edges between the members of two jobs, as ranges.

use std::fmt;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::job::JobId;

/// Says that some members of a job need some members of an earlier job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// The indexes of the members that wait. In an open-ended job, an `end` of 4294967295 takes in all that will come.
    pub members: Range<u32>,
    /// The indexes of the earlier job's members.
    pub needs: Range<u32>,
    /// The first of `members` needs the first of `needs`, and so on. Otherwise each needs them all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pairwise: bool,
}

impl Link {
    /// The end of a range that takes in all the members that an open-ended job will be given.
    pub const OPEN_END: u32 = u32::MAX;

    /// Each of `members` needs one member, counting up from `first_needed`.
    pub fn pairwise(members: Range<u32>, first_needed: u32) -> Link {
        let needs = first_needed..first_needed.saturating_add(members.len() as u32);
        Link { members, needs, pairwise: true }
    }

    /// Each of `members` needs each of `needs`.
    pub fn all(members: Range<u32>, needs: Range<u32>) -> Link {
        Link { members, needs, pairwise: false }
    }

    /// What one of its `members` needs.
    pub fn needed_by(&self, index: u32) -> Range<u32> {
        if !self.pairwise {
            return self.needs.clone();
        }
        let needed = self.needs.start + (index - self.members.start);
        needed..needed + 1
    }

    /// The members that need any of these, which are among its `needs`.
    pub fn needing(&self, needed: Range<u32>) -> Range<u32> {
        if !self.pairwise {
            return self.members.clone();
        }
        let first = self.members.start + (needed.start - self.needs.start);
        first..first + needed.len() as u32
    }
}

/// An earlier job, or one member of it, that a member needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NeedView {
    /// The job's id.
    pub job: JobId,
    /// Its name, unless it has been pruned.
    pub name: Option<String>,
    /// The member's index, unless all of the job is needed.
    pub member: Option<u32>,
    /// That member's item, if it has one.
    pub item: Option<String>,
}

impl NeedView {
    /// Says that it did not succeed.
    pub fn failure(&self) -> String {
        format!("{self} did not succeed")
    }
}

/// As in `job 3 (clean) [raw/a.txt]`.
impl fmt::Display for NeedView {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "job {}", self.job)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))?;
        self.item.iter().try_for_each(|item| write!(f, " [{item}]"))
    }
}
