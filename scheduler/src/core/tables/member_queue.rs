//! A first-come-first-served queue that holds an array as one range.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_proto::job::{JobId, Member};

/// The order in which members are handed out: by priority, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    pub priority: i32,
    pub job: JobId,
    pub index: u32,
}

impl QueueKey {
    pub fn member(self) -> Member {
        Member::new(self.job, self.index)
    }
}

#[derive(Default)]
pub struct MemberQueue {
    /// The first member of each range, and the range's length.
    ranges: BTreeMap<QueueKey, u32>,
    len: u64,
}

impl MemberQueue {
    /// A member that comes back takes its old place.
    pub fn insert(&mut self, first: QueueKey, count: u32) {
        if count > 0 {
            self.ranges.insert(first, count);
            self.len += u64::from(count);
        }
    }

    pub fn head(&self) -> Option<QueueKey> {
        self.ranges.first_key_value().map(|(first, _)| *first)
    }

    /// Takes up to `most` members from the first range, and says how many that was.
    pub fn take(&mut self, most: u32) -> u32 {
        let Some((first, count)) = self.ranges.pop_first() else { return 0 };
        let taken = count.min(most);
        self.len -= u64::from(count);
        self.insert(QueueKey { index: first.index + taken, ..first }, count - taken);
        taken
    }

    /// Takes out one member. Panics if it is not in the queue.
    pub fn remove(&mut self, key: QueueKey) {
        let range = self.ranges.range(..=key).next_back();
        let range = range.filter(|(first, count)| first.job == key.job && key.index - first.index < **count);
        let Some((&first, &count)) = range else { panic!("{key:?} is not in its ready queue") };
        let before = key.index - first.index;
        self.ranges.remove(&first);
        self.len -= u64::from(count);
        self.insert(first, before);
        self.insert(QueueKey { index: key.index + 1, ..key }, count - before - 1);
    }

    /// Takes out all of a job's members, and gives their indexes.
    pub fn remove_job(&mut self, priority: i32, job: JobId) -> Vec<Range<u32>> {
        let key = |index| QueueKey { priority, job, index };
        let mut removed = Vec::new();
        for (first, count) in self.ranges.extract_if(key(0)..=key(u32::MAX), |_, _| true) {
            self.len -= u64::from(count);
            removed.push(first.index..first.index + count);
        }
        removed
    }

    /// The first member of each range, in order.
    pub fn firsts(&self) -> impl Iterator<Item = Member> + Clone {
        self.ranges.keys().map(|first| first.member())
    }

    /// The first member of the jobs that come after this member's.
    pub fn first_after_job(&self, key: QueueKey) -> Option<QueueKey> {
        self.ranges.range(QueueKey { index: u32::MAX, ..key }..).next().map(|(first, _)| *first)
    }

    /// The member that follows one that is in the queue.
    pub fn next_after(&self, key: QueueKey) -> Option<QueueKey> {
        let next = QueueKey { index: key.index + 1, ..key };
        let (first, count) = self.ranges.range(..=key).next_back()?;
        if next.index - first.index < *count {
            return Some(next);
        }
        self.ranges.range(next..).next().map(|(first, _)| *first)
    }

    /// Every member, in order.
    pub fn iter(&self) -> impl Iterator<Item = QueueKey> {
        let keys =
            |first: QueueKey, count| (first.index..first.index + count).map(move |index| QueueKey { index, ..first });
        self.ranges.iter().flat_map(move |(first, count)| keys(*first, *count))
    }

    pub fn len(&self) -> u64 {
        self.len
    }
}
