//! A first-come-first-served queue that holds an array as one range.

use std::collections::BTreeMap;

use std::ops::Range;

use anagrammer_proto::job::{JobId, Member};

/// The order in which members are handed out: by priority, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    pub priority: i32,
    pub member: Member,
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
        self.ranges.insert(first, count);
        self.len += u64::from(count);
    }

    pub fn head(&self) -> Option<QueueKey> {
        self.ranges.keys().next().copied()
    }

    /// Takes up to `most` members from the first range, and says how many that was.
    pub fn take(&mut self, most: u32) -> u32 {
        let Some((mut first, count)) = self.ranges.pop_first() else { return 0 };
        let taken = count.min(most);
        if taken < count {
            first.member.index += taken;
            self.ranges.insert(first, count - taken);
        }
        self.len -= u64::from(taken);
        taken
    }

    /// Takes out one member, which must be in the queue.
    pub fn remove(&mut self, place: QueueKey) {
        let Some((&first, &count)) = self.ranges.range(..=place).next_back() else { return };
        let before = place.member.index - first.member.index;
        let next = QueueKey { member: Member::new(place.member.job, place.member.index + 1), ..place };
        self.ranges.remove(&first);
        self.ranges.extend([(first, before), (next, count - before - 1)].into_iter().filter(|(_, count)| *count > 0));
        self.len -= 1;
    }

    pub fn remove_job(&mut self, priority: i32, job: JobId) -> Vec<Range<u32>> {
        let place = |index| QueueKey { priority, member: Member::new(job, index) };
        let removed = self.ranges.extract_if(place(0)..=place(u32::MAX), |_, _| true);
        removed
            .inspect(|(_, count)| self.len -= u64::from(*count))
            .map(|(first, count)| first.member.index..first.member.index + count)
            .collect()
    }

    pub fn ranges(&self) -> impl Iterator<Item = (QueueKey, u32)> {
        self.ranges.iter().map(|(first, count)| (*first, *count))
    }

    pub fn len(&self) -> u64 {
        self.len
    }
}
