//! One queue that users name, and one owner's share of it.
//!
//! A lease runs one member at a time, so a cap on members is a cap on leases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::api::DEFAULT_WEIGHT;
use anagrammer_proto::lease::LeaseId;

use super::recent_use::{Horizon, RecentUse, Standing};
use super::turns::{Turn, Turns};

/// The limits that are set on a named queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    /// The most members that may run at once.
    pub cap: Option<u32>,
    /// The most members that may wait. The core only keeps it; whoever admits jobs applies it.
    pub backlog: Option<u32>,
    /// Whether no member may start.
    pub paused: bool,
    /// Queues that have work share the hosts in proportion to this, which is above zero.
    pub weight: f64,
}

impl Default for Rule {
    fn default() -> Rule {
        Rule { cap: None, backlog: None, paused: false, weight: DEFAULT_WEIGHT }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedQueueId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShareId(pub u64);

#[derive(Default)]
pub struct NamedQueue {
    pub name: Arc<str>,
    /// `None` unless somebody has set one. Such a queue is forgotten with its last share.
    pub rule: Option<Rule>,
    pub ready_queues: usize,
    pub ready_members: u64,
    pub leases: BTreeSet<LeaseId>,
    pub recent_use: RecentUse,
    /// It has used up its cap, and has no more turns in this round.
    pub is_passed_over: bool,
    pub(super) by_owner: BTreeMap<Arc<str>, ShareId>,
    /// The next turn of each owner.
    pub(super) turns: Turns,
}

impl NamedQueue {
    pub fn rule(&self) -> Rule {
        self.rule.unwrap_or_default()
    }

    pub fn next_turn(&self) -> Option<Turn> {
        self.turns.listed()
    }

    pub fn is_at_cap(&self) -> bool {
        self.rule().cap.is_some_and(|cap| self.leases.len() >= cap as usize)
    }

    pub(super) fn standing(&self, less: u64, horizon: &Horizon) -> Standing {
        self.recent_use.standing(self.rule().weight, less, horizon)
    }

    /// What is to stand for it among the named queues.
    pub(super) fn turn_to_list(&self, horizon: &Horizon) -> Option<Turn> {
        let first = self.turns.first().filter(|_| !self.rule().paused && !self.is_passed_over)?;
        Some(Turn { queue: self.standing(0, horizon), ..first })
    }
}

/// One owner's work in one named queue. It is forgotten once it has no ready queue and no recent use.
pub struct Share {
    pub queue: NamedQueueId,
    pub owner: Arc<str>,
    pub ready_queues: usize,
    pub recent_use: RecentUse,
    /// The turn of each of its ready queues that waits.
    pub turns: Turns,
    /// Its use has changed since its turn was listed.
    pub is_stale: bool,
}

impl Share {
    pub fn standing(&self, less: u64, horizon: &Horizon) -> Standing {
        self.recent_use.standing(DEFAULT_WEIGHT, less, horizon)
    }

    /// What is to stand for it among its queue's owners.
    pub fn turn_to_list(&self, horizon: &Horizon) -> Option<Turn> {
        Some(Turn { owner: self.standing(0, horizon), ..self.turns.first()? })
    }
}
