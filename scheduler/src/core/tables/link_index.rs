//! Finds the links that need some members of one job.
//!
//! Each link is filed under the few **blocks** that make up its `needs`. A block's length is a power of two, and
//! divides its start. So a member is in one block of each length, and a search costs little more than what it finds.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use anagrammer_proto::job::JobId;

/// Names a link by the job that has it, and its position among that job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId {
    pub job: JobId,
    pub position: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    /// The logarithm of its length.
    level: u32,
    start: u32,
}

impl Block {
    pub fn members(self) -> Range<u32> {
        self.start..self.start + (1 << self.level)
    }
}

/// The fewest blocks that make up the range.
pub fn blocks(mut members: Range<u32>) -> impl Iterator<Item = Block> {
    std::iter::from_fn(move || {
        let level = members.len().checked_ilog2()?.min(members.start.trailing_zeros());
        let block = Block { level, start: members.start };
        members.start = block.members().end;
        Some(block)
    })
}

/// A link, under one of its blocks.
pub type Entry = (Block, LinkId);

#[derive(Default)]
pub struct LinkIndex {
    entries: BTreeSet<Entry>,
    /// No block has had this level, or a higher one.
    levels: u32,
}

impl LinkIndex {
    pub fn insert(&mut self, block: Block, link: LinkId) {
        self.levels = self.levels.max(block.level + 1);
        self.entries.insert((block, link));
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.entries.remove(entry);
    }

    /// The entries whose blocks have any of these members, of which there must be some.
    pub fn overlapping(&self, members: &Range<u32>) -> Vec<Entry> {
        let of_level = |level| starting_in(level, members.start >> level << level..=members.end - 1);
        (0..self.levels).flat_map(|level| self.entries.range(of_level(level))).copied().collect()
    }

    /// The entries whose blocks have only these members.
    pub fn within(&self, members: &Range<u32>) -> Vec<Entry> {
        let levels = (0..self.levels).take_while(|level| 1 << level <= members.len());
        let of_level = |level| starting_in(level, members.start..=members.end - (1 << level));
        levels.flat_map(|level| self.entries.range(of_level(level))).copied().collect()
    }
}

fn starting_in(level: u32, starts: RangeInclusive<u32>) -> RangeInclusive<Entry> {
    let first = LinkId { job: JobId(0), position: 0 };
    let last = LinkId { job: JobId(u64::MAX), position: u32::MAX };
    (Block { level, start: *starts.start() }, first)..=(Block { level, start: *starts.end() }, last)
}
