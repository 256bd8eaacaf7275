//! Work that waits to be taken by copies, and what each has taken.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anagrammer_proto::job::Member;
use foldhash::{HashMap, HashSet};

/// A copy that has not been heard from for this long loses what it holds.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(20);

pub struct Shelf<T> {
    waiting: VecDeque<(u128, T)>,
    held: HashMap<Member, (Instant, Vec<(u128, T)>)>,
    /// Of all that wait or are held.
    keys: HashSet<u128>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Shelf<T> {
        Shelf { waiting: VecDeque::new(), held: HashMap::default(), keys: HashSet::default() }
    }
}

impl<T: Clone> Shelf<T> {
    pub fn add(&mut self, key: u128, item: T) {
        if self.keys.insert(key) {
            self.waiting.push_back((key, item));
        }
    }

    pub fn has(&self, key: u128) -> bool {
        self.keys.contains(&key)
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn unfinished(&self) -> usize {
        self.keys.len()
    }

    /// A copy has one batch at a time, so whatever it still holds never reached it, or died with it.
    pub fn take(&mut self, member: Member, most: usize, takers: usize) -> Vec<(u128, T)> {
        self.put_back(|holder, heard| holder == member || heard.elapsed() > SILENCE_LIMIT);
        let share = self.share(most, takers);
        let waiting = std::iter::from_fn(|| self.waiting.pop_front());
        let taken = Vec::from_iter(waiting.filter(|(key, _)| self.keys.contains(key)).take(share));
        self.held.insert(member, (Instant::now(), taken.clone()));
        taken
    }

    /// What the next [`Self::take`] is likely to give.
    pub fn peek(&self, most: usize, takers: usize) -> Vec<(u128, T)> {
        self.waiting.iter().take(self.share(most, takers)).cloned().collect()
    }

    /// Shares shrink towards the end, so that all finish together.
    fn share(&self, most: usize, takers: usize) -> usize {
        most.min(self.waiting.len().div_ceil(2 * takers.max(1) - 1))
    }

    pub fn put_back(&mut self, is_gone: impl Fn(Member, Instant) -> bool) {
        for (_, (_, items)) in self.held.extract_if(|holder, (heard, _)| is_gone(*holder, *heard)) {
            items
                .into_iter()
                .rev()
                .filter(|(key, _)| self.keys.contains(key))
                .for_each(|item| self.waiting.push_front(item));
        }
    }

    pub fn hear_from(&mut self, member: Member) {
        self.held.entry(member).and_modify(|(heard, _)| *heard = Instant::now());
    }

    pub fn remove(&mut self, key: u128) {
        self.keys.remove(&key);
    }
}
