//! The queues that users name: their caps and pauses, and which of their ready queues is next.
//!
//! A lease runs one member at a time, so a cap on members is a cap on leases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::lease::LeaseId;

use super::{QueueKey, ReadyQueueId};

/// The limits that are set on a named queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rule {
    /// The most members that may run at once.
    pub cap: Option<u32>,
    /// The most members that may wait. The core only keeps it; whoever admits jobs applies it.
    pub backlog: Option<u32>,
    /// Whether no member may start.
    pub paused: bool,
}

/// A ready queue, sorted by its first member.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub head: QueueKey,
    pub ready_queue: ReadyQueueId,
}

#[derive(Default)]
pub struct NamedQueue {
    /// `None` unless somebody has set one. Such a queue is forgotten with its last ready queue.
    pub rule: Option<Rule>,
    pub ready_queues: usize,
    pub ready_members: u64,
    pub leases: BTreeSet<LeaseId>,
    pub turns: BTreeSet<Turn>,
    /// It has used up its cap, and has no more turns in this round.
    pub is_passed_over: bool,
}

impl NamedQueue {
    pub fn rule(&self) -> Rule {
        self.rule.unwrap_or_default()
    }

    pub fn next_turn(&self) -> Option<Turn> {
        self.turns.first().copied().filter(|_| !self.rule().paused && !self.is_passed_over)
    }

    pub fn is_at_cap(&self) -> bool {
        self.rule().cap.is_some_and(|cap| self.leases.len() >= cap as usize)
    }
}

#[derive(Default)]
pub struct NamedQueues {
    by_name: BTreeMap<Arc<str>, NamedQueue>,
    /// Each queue's next turn, so that finding the next of all takes no walk over queues.
    turns: BTreeSet<Turn>,
}

impl NamedQueues {
    pub fn get(&self, name: &str) -> Option<&NamedQueue> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &NamedQueue)> {
        self.by_name.iter()
    }

    pub fn next_turn(&self) -> Option<Turn> {
        self.turns.first().copied()
    }

    /// The only way to change a queue, so that the index of turns cannot be missed.
    pub fn update(&mut self, name: &Arc<str>, change: impl FnOnce(&mut NamedQueue)) {
        let queue = self.by_name.entry(name.clone()).or_default();
        let former = queue.next_turn();
        change(queue);
        if queue.next_turn() != former {
            if let Some(former) = former {
                self.turns.remove(&former);
            }
            self.turns.extend(queue.next_turn());
        }
        if queue.ready_queues == 0 && queue.rule.is_none() {
            self.by_name.remove(name);
        }
    }

    pub fn check_invariants(&self) -> anyhow::Result<()> {
        let turns = BTreeSet::from_iter(self.by_name.values().filter_map(NamedQueue::next_turn));
        anyhow::ensure!(turns == self.turns, "the index of turns is wrong");
        Ok(())
    }
}
