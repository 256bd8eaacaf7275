//! The order in which ready queues are served.

use std::collections::BTreeSet;

use super::recent_use::Standing;
use super::{QueueKey, ReadyQueueId};

/// A ready queue's place in the order: by priority, then by how its named queue stands, then by how its owner stands
/// there, and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub priority: i32,
    pub queue: Standing,
    pub owner: Standing,
    pub head: QueueKey,
    pub ready_queue: ReadyQueueId,
}

impl Turn {
    /// Its place among the ready queues of one owner in one named queue.
    pub fn new(ready_queue: ReadyQueueId, head: QueueKey) -> Turn {
        Turn { priority: head.priority, queue: Standing::default(), owner: Standing::default(), head, ready_queue }
    }
}

/// The turns within an owner or a named queue. Only the first is listed one level up, so a change of standing moves
/// one entry on each level, however many ready queues there are.
#[derive(Default)]
pub struct Turns {
    pub own: BTreeSet<Turn>,
    listed: Option<Turn>,
}

impl Turns {
    pub fn first(&self) -> Option<Turn> {
        self.own.first().copied()
    }

    /// What stands for these one level up.
    pub fn listed(&self) -> Option<Turn> {
        self.listed
    }

    /// Lists this turn one level up, in place of the last.
    pub fn list(&mut self, turn: Option<Turn>, above: &mut BTreeSet<Turn>) {
        let former = std::mem::replace(&mut self.listed, turn);
        if former != turn {
            replace_turn(above, former, turn);
        }
    }

    /// As [`Self::list`], for when many turns change at once.
    pub fn list_later(&mut self, turn: Option<Turn>, moves: &mut Moves) {
        let former = std::mem::replace(&mut self.listed, turn);
        if former != turn {
            moves.former.extend(former);
            moves.new.extend(turn);
        }
    }
}

/// Changes to one set of turns.
#[derive(Default)]
pub struct Moves {
    former: Vec<Turn>,
    new: Vec<Turn>,
}

impl Moves {
    /// Leaves it empty.
    pub fn apply(&mut self, turns: &mut BTreeSet<Turn>) {
        // When all move, sorting them once is much quicker than moving each.
        if self.former.len() == turns.len() && turns.len() > 1 {
            *turns = BTreeSet::from_iter(self.new.drain(..));
        } else {
            self.former.iter().for_each(|turn| _ = turns.remove(turn));
            turns.extend(self.new.drain(..));
        }
        self.former.clear();
    }
}

pub fn replace_turn(turns: &mut BTreeSet<Turn>, former: Option<Turn>, turn: Option<Turn>) {
    if let Some(former) = former {
        turns.remove(&former);
    }
    turns.extend(turn);
}
