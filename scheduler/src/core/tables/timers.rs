//! Things that are due at set times.

use std::collections::BTreeSet;

use anagrammer_proto::time::Time;

pub struct Timers<T>(BTreeSet<(Time, T)>);

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Timers(BTreeSet::new())
    }
}

impl<T: Ord> Timers<T> {
    pub fn set(&mut self, at: Time, timer: T) {
        self.0.insert((at, timer));
    }

    /// Panics if the timer is not set for that time.
    pub fn cancel(&mut self, at: Time, timer: T) {
        let was_set = self.0.remove(&(at, timer));
        assert!(was_set, "a timer that was not set is cancelled");
    }

    /// When the first one is due.
    pub fn next(&self) -> Option<Time> {
        self.0.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.next()? > now {
            return None;
        }
        self.0.pop_first().map(|(_, timer)| timer)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Time, T)> {
        self.0.iter()
    }
}
