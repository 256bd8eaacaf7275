//! A multiset.

use std::collections::BTreeMap;

/// How often each value has been added and not removed.
#[derive(Default, PartialEq)]
pub struct Tally<T>(BTreeMap<T, usize>);

impl<T: Ord + Copy> Tally<T> {
    pub fn add(&mut self, value: T) {
        *self.0.entry(value).or_default() += 1;
    }

    /// Panics if the value is not there.
    pub fn remove(&mut self, value: T) {
        match self.0.get_mut(&value) {
            Some(1) => _ = self.0.remove(&value),
            Some(count) => *count -= 1,
            None => panic!("a value was removed more often than it was added"),
        }
    }

    /// The distinct values, from the smallest.
    pub fn values(&self) -> impl Iterator<Item = T> {
        self.0.keys().copied()
    }
}
