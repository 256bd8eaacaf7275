//! The item and the state of each member of a job. An array of millions costs a few entries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use anagrammer_proto::time::Time;
use compact_str::CompactString;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::core::dependency::overlap;
use crate::core::{ExecutorId, Items, List};

/// Where a member is in its life. The ready queues, the timers and each executor's assignments are indexes of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// It waits for the jobs that its own comes after, or for the members that it needs.
    Blocked,
    /// Its job is gated, and the driver has yet to say whether it runs. Or it is a call that waits for others.
    Gated,
    /// It is in its ready queue.
    Ready,
    /// This executor has it, running or sent ahead.
    Assigned(ExecutorId),
    /// It is ready again at this time.
    Backoff(Time),
    /// Its result is a success.
    Succeeded,
    /// Its result is a failure.
    Failed,
    /// It has no result and will get none, as its job was stopped. A retry of other members leaves it so.
    Dropped,
    /// It has no result and will get none, as something that it needs has not succeeded.
    Skipped,
}

impl MemberState {
    fn is_waiting(self) -> bool {
        matches!(self, MemberState::Blocked | MemberState::Gated | MemberState::Ready | MemberState::Backoff(_))
    }

    /// Whether it has succeeded, or `None` if that is still open.
    pub(in crate::core) fn outcome(self) -> Option<bool> {
        match self {
            MemberState::Succeeded => Some(true),
            MemberState::Failed | MemberState::Dropped | MemberState::Skipped => Some(false),
            _ => None,
        }
    }
}

/// How many members are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemberCounts {
    pub blocked: u32,
    pub gated: u32,
    pub ready: u32,
    pub assigned: u32,
    pub backoff: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub dropped: u32,
    pub skipped: u32,
}

impl MemberCounts {
    pub fn of(&mut self, state: MemberState) -> &mut u32 {
        match state {
            MemberState::Blocked => &mut self.blocked,
            MemberState::Gated => &mut self.gated,
            MemberState::Ready => &mut self.ready,
            MemberState::Assigned(_) => &mut self.assigned,
            MemberState::Backoff(_) => &mut self.backoff,
            MemberState::Succeeded => &mut self.succeeded,
            MemberState::Failed => &mut self.failed,
            MemberState::Dropped => &mut self.dropped,
            MemberState::Skipped => &mut self.skipped,
        }
    }

    pub fn waiting(&self) -> u32 {
        self.blocked + self.gated + self.ready + self.backoff
    }

    pub fn unfinished(&self) -> u32 {
        self.waiting() + self.assigned
    }
}

pub enum Members {
    /// One member without an item, which needs no allocation.
    Single(MemberState),
    Array(Box<Array>),
}

pub struct Array {
    items: Items,
    /// For a job of calls, in place of a list: the items of those that are not over. A pool may make calls for ever.
    calls: Option<FxHashMap<u32, CompactString>>,
    /// An assigned member counts as succeeded here, as it most likely will. So results that come in any order split
    /// no run.
    runs: Runs,
    /// This overrides `runs`.
    assigned: FxHashMap<u32, ExecutorId>,
    counts: MemberCounts,
}

impl Members {
    /// All start out blocked.
    pub fn new(items: Items) -> Members {
        if let Items::None = items {
            return Members::Single(MemberState::Blocked);
        }
        let len = items.count();
        Members::Array(Box::new(Array {
            items,
            calls: None,
            runs: Runs { len, first: MemberState::Blocked, later: BTreeMap::new() },
            assigned: FxHashMap::default(),
            counts: MemberCounts { blocked: len, ..MemberCounts::default() },
        }))
    }

    /// For a job of calls.
    pub fn of_calls(items: &Items) -> Members {
        let mut members = Members::new(Items::Range { first: 0, step: 1, count: items.count(), width: 0 });
        if let Members::Array(array) = &mut members {
            array.calls = Some((0..).zip(items.iter()).collect());
        }
        members
    }

    pub fn are_calls(&self) -> bool {
        self.calls().is_some()
    }

    fn calls(&self) -> Option<&FxHashMap<u32, CompactString>> {
        if let Members::Array(array) = self { array.calls.as_ref() } else { None }
    }

    /// The item of a call that is not over.
    pub fn call(&self, index: u32) -> &str {
        self.calls().and_then(|calls| calls.get(&index)).map_or("", |item| item)
    }

    pub fn items(&self) -> &Items {
        match self {
            Members::Single(_) => &Items::None,
            Members::Array(array) => &array.items,
        }
    }

    pub fn len(&self) -> u32 {
        self.items().count()
    }

    /// The member's item, which is empty if it has none.
    pub fn item(&self, index: u32) -> CompactString {
        if self.are_calls() { self.call(index).into() } else { self.items().get(index).unwrap_or_default() }
    }

    pub fn counts(&self) -> MemberCounts {
        match self {
            Members::Single(state) => {
                let mut counts = MemberCounts::default();
                *counts.of(*state) = 1;
                counts
            }
            Members::Array(array) => array.counts,
        }
    }

    pub fn state(&self, index: u32) -> MemberState {
        match self {
            Members::Single(state) => *state,
            Members::Array(array) => array.state(index),
        }
    }

    /// Moves members that are all in one state to another.
    pub fn set(&mut self, indexes: Range<u32>, to: MemberState) {
        match self {
            _ if indexes.is_empty() => {}
            Members::Single(state) => *state = to,
            Members::Array(array) => array.set(indexes, to),
        }
    }

    /// The runs of members that are blocked, gated, ready or backing off.
    pub fn waiting_runs(&self) -> SmallVec<[(Range<u32>, MemberState); 1]> {
        match self {
            Members::Single(state) if state.is_waiting() => smallvec![(0..1, *state)],
            Members::Single(_) => SmallVec::new(),
            Members::Array(array) => array.runs.iter(0..u32::MAX).filter(|(_, state)| state.is_waiting()).collect(),
        }
    }

    /// The runs of those of these members that exist and that no executor has, in order.
    pub fn runs_in(&self, indexes: Range<u32>) -> SmallVec<[(Range<u32>, MemberState); 1]> {
        match self {
            Members::Single(MemberState::Assigned(_)) => SmallVec::new(),
            Members::Single(state) => indexes.contains(&0).then_some((0..1, *state)).into_iter().collect(),
            Members::Array(array) => array.runs_in(indexes),
        }
    }

    /// The runs of those of these members that are blocked.
    pub fn blocked_runs_in(&self, indexes: Range<u32>) -> SmallVec<[Range<u32>; 1]> {
        match self {
            Members::Single(MemberState::Blocked) if indexes.contains(&0) => smallvec![0..1; 1],
            Members::Single(_) => SmallVec::new(),
            Members::Array(array) => {
                let runs = array.runs.iter(indexes);
                runs.filter_map(|(run, state)| (state == MemberState::Blocked).then_some(run)).collect()
            }
        }
    }

    /// The executors that have members, each once and in order.
    pub fn executors(&self) -> Vec<ExecutorId> {
        let mut executors = match self {
            Members::Single(MemberState::Assigned(executor)) => vec![*executor],
            Members::Single(_) => Vec::new(),
            Members::Array(array) => array.assigned.values().copied().collect(),
        };
        executors.sort_unstable();
        executors.dedup();
        executors
    }

    /// Adds a blocked member for each of `more`. Says whether it could, which is whether the items are a list.
    pub fn append(&mut self, more: &List) -> bool {
        let Members::Array(array) = self else { return false };
        match (&mut array.items, &mut array.calls) {
            (Items::List(list), _) => list.extend(more.iter()),
            (Items::Range { count, .. }, Some(calls)) => {
                calls.extend((*count..).zip(more.iter().map(CompactString::from)));
                *count += more.len();
            }
            _ => return false,
        }
        array.add_new_members();
        true
    }

    /// Adds blocked members, up to `len` in all. Says whether it could, which is unless the items are a list.
    pub fn grow(&mut self, len: u32) -> bool {
        if let Members::Single(state) = *self {
            *self = Members::new(Items::Range { first: 1, step: 1, count: 1, width: 0 });
            self.set(0..1, state);
        }
        let Members::Array(array) = self else { return false };
        let Items::Range { count, .. } = &mut array.items else { return false };
        *count = len.max(*count);
        array.add_new_members();
        true
    }
}

impl Array {
    fn state(&self, index: u32) -> MemberState {
        match self.assigned.get(&index) {
            Some(executor) => MemberState::Assigned(*executor),
            None => self.runs.state(index),
        }
    }

    fn runs_in(&self, indexes: Range<u32>) -> SmallVec<[(Range<u32>, MemberState); 1]> {
        // Whichever is the shorter list is walked.
        let assigned: RangeSet<u32> = if indexes.len() < self.assigned.len() {
            indexes.clone().filter(|index| self.assigned.contains_key(index)).map(|index| index..index + 1).collect()
        } else {
            self.assigned.keys().map(|&index| index..index + 1).collect()
        };
        let mut runs = SmallVec::new();
        for (run, state) in self.runs.iter(indexes) {
            runs.extend(assigned.gaps(&run).map(|part| (part, state)));
        }
        runs
    }

    fn set(&mut self, indexes: Range<u32>, to: MemberState) {
        let from = self.state(indexes.start);
        *self.counts.of(from) -= indexes.len() as u32;
        *self.counts.of(to) += indexes.len() as u32;
        if let MemberState::Assigned(_) = from {
            for index in indexes.clone() {
                self.assigned.remove(&index);
            }
        }
        if let MemberState::Assigned(executor) = to {
            self.assigned.extend(indexes.clone().map(|index| (index, executor)));
        }
        if let Some(calls) = self.calls.as_mut().filter(|_| to.outcome().is_some()) {
            indexes.clone().for_each(|index| _ = calls.remove(&index));
        }
        let in_runs = |state| if let MemberState::Assigned(_) = state { MemberState::Succeeded } else { state };
        if in_runs(from) != in_runs(to) {
            self.runs.set(indexes, in_runs(to));
        }
    }

    /// Gives a blocked member to each item that has none yet.
    fn add_new_members(&mut self) {
        let len = self.items.count();
        self.counts.blocked += len - self.runs.len;
        self.runs.grow(len);
    }
}

/// A state for each index, run-length encoded.
struct Runs {
    len: u32,
    /// The state of the first run.
    first: MemberState,
    /// Where each later run starts. Neighbours differ in state.
    later: BTreeMap<u32, MemberState>,
}

impl Runs {
    fn state(&self, index: u32) -> MemberState {
        self.later.range(..=index).next_back().map_or(self.first, |(_, state)| *state)
    }

    /// The indexes must lie in one run, whose state is not `to`.
    fn set(&mut self, indexes: Range<u32>, to: MemberState) {
        if indexes.end < self.len {
            let from = self.state(indexes.start);
            match self.later.entry(indexes.end) {
                Entry::Vacant(rest_of_run) => _ = rest_of_run.insert(from),
                Entry::Occupied(next_run) if *next_run.get() == to => _ = next_run.remove(),
                Entry::Occupied(_) => {}
            }
        }
        if indexes.start == 0 {
            self.first = to;
        } else if self.state(indexes.start - 1) == to {
            self.later.remove(&indexes.start);
        } else {
            self.later.insert(indexes.start, to);
        }
    }

    fn grow(&mut self, len: u32) {
        if len > self.len && self.state(self.len) != MemberState::Blocked {
            self.later.insert(self.len, MemberState::Blocked);
        }
        self.len = len;
    }

    /// The runs, or the parts of them, that have these indexes.
    fn iter(&self, indexes: Range<u32>) -> impl Iterator<Item = (Range<u32>, MemberState)> {
        let Range { start, end } = overlap(&indexes, &(0..self.len));
        let later = self.later.range(start..end.max(start)).filter(move |(later, _)| **later > start);
        let starts = std::iter::once((start, self.state(start))).chain(later.clone().map(|(at, state)| (*at, *state)));
        let ends = later.map(|(at, _)| *at).chain([end]);
        starts.zip(ends).map(|((start, state), end)| (start..end, state)).filter(|(run, _)| !run.is_empty())
    }
}

#[test]
fn members_agree_with_a_plain_list() {
    use MemberState::{Assigned, Blocked, Failed, Ready, Succeeded};
    use rand::{RngExt, SeedableRng};

    let states = [Blocked, Ready, Assigned(ExecutorId(1)), Assigned(ExecutorId(2)), Succeeded, Failed];
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let mut members = Members::new(Items::None);
    let mut plain = vec![Blocked];
    for step in 0..2000 {
        if step % 100 == 99 {
            plain.extend([Blocked; 2]);
            assert!(members.grow(plain.len() as u32));
        }
        let start = random.random_range(0..plain.len());
        let alike = plain[start..].iter().take_while(|state| **state == plain[start]).count();
        let end = start + random.random_range(1..=alike);
        let to = states[random.random_range(0..states.len())];
        plain[start..end].fill(to);
        members.set(start as u32..end as u32, to);

        assert_eq!(Vec::from_iter((0..members.len()).map(|index| members.state(index))), plain);
        let waiting = plain.chunk_by(|a, b| a == b).filter(|run| run[0].is_waiting());
        let expected = Vec::from_iter(waiting.map(|run| (run.len(), run[0])));
        assert_eq!(Vec::from_iter(members.waiting_runs().into_iter().map(|(run, state)| (run.len(), state))), expected);
    }
}
