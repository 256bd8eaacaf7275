//! The state of each member of a job, kept as runs so that an array of millions costs a few entries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use anagrammer_proto::time::Time;

use super::ExecutorId;

/// Where a member is in its life. The ready queues, the timers and each executor's list are indexes of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// It waits for the jobs that its own comes after.
    Blocked,
    /// It is in its ready queue.
    Ready,
    /// This executor has it, running or sent ahead.
    Assigned(ExecutorId),
    /// It is ready again at this time.
    Backoff(Time),
    Succeeded,
    Failed,
    /// It has no result and will get none, as its job was cancelled, skipped or won.
    Dropped,
}

/// How many members are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemberCounts {
    pub blocked: u32,
    pub ready: u32,
    pub assigned: u32,
    pub backoff: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub dropped: u32,
}

impl MemberCounts {
    pub fn of(&mut self, state: MemberState) -> &mut u32 {
        match state {
            MemberState::Blocked => &mut self.blocked,
            MemberState::Ready => &mut self.ready,
            MemberState::Assigned(_) => &mut self.assigned,
            MemberState::Backoff(_) => &mut self.backoff,
            MemberState::Succeeded => &mut self.succeeded,
            MemberState::Failed => &mut self.failed,
            MemberState::Dropped => &mut self.dropped,
        }
    }

    pub fn waiting(&self) -> u32 {
        self.blocked + self.ready + self.backoff
    }

    pub fn unfinished(&self) -> u32 {
        self.waiting() + self.assigned
    }
}

pub struct Members {
    len: u32,
    /// The state of the first run. A job of one member has no other, and so needs no allocation.
    first: MemberState,
    /// Where each later run starts. Neighbours differ in state.
    later: BTreeMap<u32, MemberState>,
    counts: MemberCounts,
}

impl Members {
    /// All start out blocked.
    pub fn new(len: u32) -> Members {
        let counts = MemberCounts { blocked: len, ..MemberCounts::default() };
        Members { len, first: MemberState::Blocked, later: BTreeMap::new(), counts }
    }

    pub fn counts(&self) -> MemberCounts {
        self.counts
    }

    pub fn state(&self, index: u32) -> MemberState {
        self.later.range(..=index).next_back().map_or(self.first, |(_, state)| *state)
    }

    /// Moves members that are all in one state to another.
    pub fn set(&mut self, indexes: Range<u32>, to: MemberState) {
        let mut back = self.later.range(..=indexes.start).rev();
        let (run_start, from) = back.next().map_or((0, self.first), |(start, state)| (*start, *state));
        if from == to || indexes.is_empty() {
            return;
        }
        let before = if run_start < indexes.start { from } else { back.next().map_or(self.first, |(_, state)| *state) };
        *self.counts.of(from) -= indexes.len() as u32;
        *self.counts.of(to) += indexes.len() as u32;
        if indexes.end < self.len {
            match self.later.entry(indexes.end) {
                Entry::Vacant(rest_of_run) => _ = rest_of_run.insert(from),
                Entry::Occupied(next_run) if *next_run.get() == to => _ = next_run.remove(),
                Entry::Occupied(_) => {}
            }
        }
        if indexes.start == 0 {
            self.first = to;
        } else if before == to {
            self.later.remove(&indexes.start);
        } else {
            self.later.insert(indexes.start, to);
        }
    }

    /// Adds blocked members, up to `len` in all.
    pub fn grow(&mut self, len: u32) {
        if len <= self.len {
            return;
        }
        if self.state(self.len) != MemberState::Blocked {
            self.later.insert(self.len, MemberState::Blocked);
        }
        self.counts.blocked += len - self.len;
        self.len = len;
    }

    pub fn runs(&self) -> impl Iterator<Item = (Range<u32>, MemberState)> {
        let starts = std::iter::once((&0, &self.first)).chain(&self.later);
        let ends = self.later.keys().copied().chain([self.len]);
        starts.zip(ends).map(|((start, state), end)| (*start..end, *state))
    }
}

#[test]
fn runs_agree_with_a_plain_list() {
    use rand::{RngExt, SeedableRng};

    let states = [MemberState::Blocked, MemberState::Ready, MemberState::Failed];
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let mut members = Members::new(1);
    let mut plain = vec![MemberState::Blocked];
    for step in 0..2000 {
        if step % 100 == 99 {
            plain.extend([MemberState::Blocked; 2]);
            members.grow(plain.len() as u32);
        }
        let start = random.random_range(0..plain.len());
        let alike = plain[start..].iter().take_while(|state| **state == plain[start]).count();
        let end = start + random.random_range(1..=alike);
        let to = states[random.random_range(0..states.len())];
        plain[start..end].fill(to);
        members.set(start as u32..end as u32, to);

        let expected = Vec::from_iter(plain.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0])));
        assert_eq!(Vec::from_iter(members.runs().map(|(run, state)| (run.len(), state))), expected);
        assert_eq!(*members.counts().of(to) as usize, plain.iter().filter(|state| **state == to).count());
    }
}
