//! Named queues: their caps and pauses, and which of their lines is next.
//!
//! A lease runs one member at a time, so a cap on members is a cap on leases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::lease::LeaseId;

use super::Core;
use super::queue::QueueKey;
use super::ready_queues::ReadyQueueId;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rule {
    pub cap: Option<u32>,
    /// The most members that may wait. The core only keeps it; whoever admits jobs applies it.
    pub backlog: Option<u32>,
    pub paused: bool,
}

/// A line, under the place of its first member.
pub type Head = (QueueKey, ReadyQueueId);

#[derive(Default)]
pub struct NamedQueue {
    /// `None` unless somebody has set one. Such a queue is forgotten with its last line.
    pub rule: Option<Rule>,
    pub lines: usize,
    pub ready: u64,
    pub leases: BTreeSet<LeaseId>,
    pub heads: BTreeSet<Head>,
    /// It has used up its cap, and has no more turns in this round.
    pub is_passed: bool,
}

impl NamedQueue {
    pub fn rule(&self) -> Rule {
        self.rule.unwrap_or_default()
    }

    /// The line that has the queue's next turn.
    pub fn next(&self) -> Option<Head> {
        self.heads.first().copied().filter(|_| !self.rule().paused && !self.is_passed)
    }

    fn is_at_cap(&self) -> bool {
        self.rule().cap.is_some_and(|cap| self.leases.len() >= cap as usize)
    }
}

#[derive(Default)]
pub struct NamedQueues {
    by_name: BTreeMap<Arc<str>, NamedQueue>,
    /// Each queue's next line, so that finding the next of all takes no walk over lines or queues.
    turns: BTreeSet<Head>,
}

impl NamedQueues {
    pub fn get(&self, name: &str) -> Option<&NamedQueue> {
        self.by_name.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &NamedQueue)> {
        self.by_name.iter()
    }

    pub fn turns(&self) -> &BTreeSet<Head> {
        &self.turns
    }

    /// The only way to change a queue, so that the index of turns cannot be missed.
    pub fn change(&mut self, name: &Arc<str>, change: impl FnOnce(&mut NamedQueue)) {
        let queue = self.by_name.entry(name.clone()).or_default();
        let former = queue.next();
        change(queue);
        if queue.next() != former {
            former.inspect(|former| _ = self.turns.remove(former));
            self.turns.extend(queue.next());
        }
        if queue.lines == 0 && queue.rule.is_none() {
            self.by_name.remove(name);
        }
    }
}

impl Core {
    pub fn set_rule(&mut self, queue: &str, rule: Rule) {
        self.queues.change(&Arc::from(queue), |queue| queue.rule = Some(rule));
        self.relist_unfit_lines();
        self.demand_changed = true;
        let leases = self.leases_in(queue);
        if rule.paused || rule.cap.is_some_and(|cap| leases.len() > cap as usize) {
            leases.into_iter().for_each(|id| self.end_lease(id));
        }
    }

    pub fn rule(&self, queue: &str) -> Rule {
        self.queues.get(queue).map(NamedQueue::rule).unwrap_or_default()
    }

    pub fn queued_in(&self, queue: &str) -> u64 {
        self.queues.get(queue).map_or(0, |queue| queue.ready)
    }

    pub(super) fn is_at_cap(&self, queue: &str) -> bool {
        self.queues.get(queue).is_some_and(NamedQueue::is_at_cap)
    }

    /// An idle lease of another shape must not keep a place under the cap.
    pub(super) fn end_idle_leases_in(&mut self, queue: &str) {
        for id in self.leases_in(queue) {
            if self.leases[&id].held == 0 {
                self.end_lease(id);
            }
        }
    }

    fn leases_in(&self, queue: &str) -> Vec<LeaseId> {
        self.queues.get(queue).into_iter().flat_map(|queue| queue.leases.iter().copied()).collect()
    }
}
