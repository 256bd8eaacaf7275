//! Items that wait for a copy, and the batch that each copy holds.

use std::collections::VecDeque;

use anagrammer_proto::job::Member;
use foldhash::{HashMap, HashSet};

/// Each item has a key. It stays in the queue, waiting or held, until that key is removed.
pub struct WorkQueue<T> {
    waiting: VecDeque<(u128, T)>,
    held: HashMap<Member, Vec<(u128, T)>>,
    /// The keys of all unfinished items. An item that is not among them is passed over.
    keys: HashSet<u128>,
}

impl<T> Default for WorkQueue<T> {
    fn default() -> WorkQueue<T> {
        WorkQueue { waiting: VecDeque::new(), held: HashMap::default(), keys: HashSet::default() }
    }
}

impl<T: Clone> WorkQueue<T> {
    /// Does nothing if the key is in the queue already.
    pub fn add(&mut self, key: u128, item: T) {
        if self.keys.insert(key) {
            self.waiting.push_back((key, item));
        }
    }

    pub fn remove(&mut self, key: u128) {
        self.keys.remove(&key);
    }

    pub fn contains(&self, key: u128) -> bool {
        self.keys.contains(&key)
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn unfinished(&self) -> u64 {
        self.keys.len() as u64
    }

    /// A copy has one batch at a time, so whatever it still holds never reached it, or died with it.
    pub fn take(&mut self, taker: Member, limit: usize, copy_count: usize) -> Vec<(u128, T)> {
        self.put_back(|holder| holder == taker);
        let share = self.share(limit, copy_count);
        let waiting = std::iter::from_fn(|| self.waiting.pop_front());
        let taken = Vec::from_iter(waiting.filter(|(key, _)| self.keys.contains(key)).take(share));
        self.held.insert(taker, taken.clone());
        taken
    }

    /// What the next [`Self::take`] is likely to give.
    pub fn peek(&self, limit: usize, copy_count: usize) -> Vec<(u128, T)> {
        self.waiting.iter().take(self.share(limit, copy_count)).cloned().collect()
    }

    /// One of several copies gets about half of an equal share. So batches shrink towards the end, and all copies finish
    /// together. A copy that is alone gets all.
    fn share(&self, limit: usize, copy_count: usize) -> usize {
        limit.min(self.waiting.len().div_ceil(2 * copy_count.max(1) - 1))
    }

    /// Moves the unfinished items of some copies to the front of the queue.
    pub fn put_back(&mut self, is_gone: impl Fn(Member) -> bool) {
        for (_, items) in self.held.extract_if(|holder, _| is_gone(*holder)) {
            for item in items.into_iter().rev().filter(|(key, _)| self.keys.contains(key)) {
                self.waiting.push_front(item);
            }
        }
    }
}
