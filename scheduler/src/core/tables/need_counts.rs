//! How many unmet needs each member of a job has.
//!
//! This is a segment tree over all possible indexes. A node has children only if its members' counts differ. So to
//! change a range costs the same whatever its length, and however many others overlap it.

use std::ops::Range;

use crate::core::dependency::overlap;

const ALL: Range<u32> = 0..u32::MAX;

/// At first, every count is zero.
#[derive(Default)]
pub struct NeedCounts {
    /// The least count in this part of the tree, less the parent's.
    least: i32,
    halves: Option<Box<[NeedCounts; 2]>>,
}

impl NeedCounts {
    /// No count may fall below zero.
    pub fn add(&mut self, members: &Range<u32>, amount: i32) {
        self.add_in(ALL, members, amount);
    }

    /// Those of these members whose count is zero, in order.
    pub fn zeros(&self, members: &Range<u32>) -> Vec<Range<u32>> {
        let mut found = Vec::new();
        self.find_zeros(ALL, members, &mut found);
        found
    }

    fn add_in(&mut self, span: Range<u32>, members: &Range<u32>, amount: i32) {
        if members.end <= span.start || span.end <= members.start {
            return;
        }
        if members.start <= span.start && span.end <= members.end {
            self.least += amount;
            return;
        }
        let middle = span.start.midpoint(span.end);
        let [lower, upper] = &mut **self.halves.get_or_insert_default();
        lower.add_in(span.start..middle, members, amount);
        upper.add_in(middle..span.end, members, amount);

        let common = lower.least.min(upper.least);
        lower.least -= common;
        upper.least -= common;
        self.least += common;
        if lower.least == upper.least && lower.halves.is_none() && upper.halves.is_none() {
            self.halves = None;
        }
    }

    fn find_zeros(&self, span: Range<u32>, members: &Range<u32>, found: &mut Vec<Range<u32>>) {
        let wanted = overlap(&span, members);
        if self.least > 0 || wanted.is_empty() {
            return;
        }
        if let Some([lower, upper]) = self.halves.as_deref() {
            let middle = span.start.midpoint(span.end);
            lower.find_zeros(span.start..middle, members, found);
            upper.find_zeros(middle..span.end, members, found);
        } else if let Some(last) = found.last_mut().filter(|last| last.end == wanted.start) {
            last.end = wanted.end;
        } else {
            found.push(wanted);
        }
    }
}

#[test]
fn counts_agree_with_a_plain_list() {
    use rand::{RngExt, SeedableRng};

    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let mut counts = NeedCounts::default();
    let mut plain = [0; 70];
    let mut added = Vec::new();
    for _ in 0..3000 {
        let start = random.random_range(0..70);
        let some = start..random.random_range(start + 1..=70);
        let (changed, amount) = if added.len() > random.random_range(0..6) {
            (added.swap_remove(random.random_range(0..added.len())), -1)
        } else {
            added.push(start / 2..start / 2 + some.len() as u32 / 2 + 1);
            (added[added.len() - 1].clone(), 1)
        };
        counts.add(&changed, amount);
        changed.for_each(|index| plain[index as usize] += amount);
        let expected = Vec::from_iter(some.clone().filter(|index| plain[*index as usize] == 0));
        assert_eq!(Vec::from_iter(counts.zeros(&some).into_iter().flatten()), expected);
    }
    added.iter().for_each(|range| counts.add(range, -1));
    assert!(counts.halves.is_none());
}
