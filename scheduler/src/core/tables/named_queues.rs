//! The named queues and their owners' shares: what each has used lately, and whose turn is next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::time::Time;
use anyhow::ensure;

use super::Rule;
use super::id_map::IdMap;
use super::named_queue::{NamedQueue, NamedQueueId, Share, ShareId};
use super::recent_use::Horizon;
use super::turns::{Moves, Turn, replace_turn};

#[derive(Default)]
pub struct NamedQueues {
    by_id: IdMap<NamedQueueId, NamedQueue>,
    by_name: BTreeMap<Arc<str>, NamedQueueId>,
    shares: IdMap<ShareId, Share>,
    /// For queues and shares alike.
    next_id: u64,
    /// Each queue's next turn, so that finding the next of all takes no walk over queues.
    turns: BTreeSet<Turn>,
    /// The shares whose turns are listed again before the next is looked for. Many results then cost one move.
    stale: Vec<ShareId>,
    /// The shares that have run anything lately.
    in_use: BTreeSet<ShareId>,
    /// The same for queues. Only these and their shares age.
    queues_in_use: BTreeSet<NamedQueueId>,
    horizon: Horizon,
}

/// Queues and shares come and go.
impl NamedQueues {
    pub fn get(&self, name: &str) -> Option<&NamedQueue> {
        self.by_name.get(name).map(|id| &self.by_id[*id])
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &NamedQueue)> {
        self.by_name.iter().map(|(name, id)| (name, &self.by_id[*id]))
    }

    /// Each with its queue's name, in order of that and of owner.
    pub fn shares(&self) -> impl Iterator<Item = (&str, &Share)> {
        self.iter().flat_map(|(name, queue)| queue.by_owner.values().map(|id| (&**name, &self.shares[*id])))
    }

    /// The queue that this is a share of.
    pub fn of(&self, share: ShareId) -> &NamedQueue {
        &self.by_id[self.shares[share].queue]
    }

    /// For what has no bearing on its turns.
    pub(super) fn of_mut(&mut self, share: ShareId) -> &mut NamedQueue {
        &mut self.by_id[self.shares[share].queue]
    }

    pub(super) fn set_rule(&mut self, name: &str, rule: Rule) {
        let id = self.find_or_add(name);
        self.by_id[id].rule = Some(rule);
        self.list_queue(id);
    }

    pub(super) fn set_passed_over(&mut self, share: ShareId, is_passed_over: bool) {
        self.of_mut(share).is_passed_over = is_passed_over;
        self.list_queue(self.shares[share].queue);
    }

    /// Counts a ready queue in. Its share lasts at least until the matching [`Self::leave`].
    pub(super) fn join(&mut self, name: &str, owner: &Arc<str>) -> ShareId {
        let queue = self.find_or_add(name);
        self.by_id[queue].ready_queues += 1;
        let id = *self.by_id[queue].by_owner.entry(owner.clone()).or_insert_with(|| {
            self.next_id += 1;
            let share = Share {
                queue,
                owner: owner.clone(),
                ready_queues: 0,
                recent_use: Default::default(),
                turns: Default::default(),
                is_stale: false,
            };
            self.shares.insert(ShareId(self.next_id), share);
            ShareId(self.next_id)
        });
        self.shares[id].ready_queues += 1;
        id
    }

    pub(super) fn leave(&mut self, id: ShareId) {
        self.of_mut(id).ready_queues -= 1;
        self.shares[id].ready_queues -= 1;
        self.forget_if_unused(id);
    }

    fn find_or_add(&mut self, name: &str) -> NamedQueueId {
        if let Some(id) = self.by_name.get(name) {
            return *id;
        }
        self.next_id += 1;
        let id = NamedQueueId(self.next_id);
        let name = Arc::<str>::from(name);
        self.by_name.insert(name.clone(), id);
        self.by_id.insert(id, NamedQueue { name, ..NamedQueue::default() });
        id
    }

    fn forget_if_unused(&mut self, id: ShareId) {
        if self.shares[id].ready_queues > 0 || self.in_use.contains(&id) {
            return;
        }
        let Share { queue, owner, .. } = self.shares.remove(id);
        let named = &mut self.by_id[queue];
        named.by_owner.remove(&owner);
        if named.by_owner.is_empty() && named.rule.is_none() {
            self.queues_in_use.remove(&queue);
            self.by_name.remove(&self.by_id.remove(queue).name);
        }
    }
}

/// What they use.
impl NamedQueues {
    /// Counts a member of this size as running from now on, or as running no longer.
    pub(super) fn set_running(&mut self, id: ShareId, size: u64, is_running: bool, now: Time) {
        self.advance(now);
        let share = &mut self.shares[id];
        if share.recent_use.is_none() {
            self.in_use.insert(id);
        }
        if self.by_id[share.queue].recent_use.is_none() {
            self.queues_in_use.insert(share.queue);
        }
        for recent_use in [&mut share.recent_use, &mut self.by_id[share.queue].recent_use] {
            if is_running { recent_use.start(size, &mut self.horizon) } else { recent_use.stop(size, &self.horizon) }
        }
        if !std::mem::replace(&mut share.is_stale, true) {
            self.stale.push(id);
        }
    }

    /// Lets use age, and forgets the shares that have none left.
    pub(super) fn advance(&mut self, now: Time) {
        let Some(decay) = self.horizon.advance(now) else { return };
        self.list_stale();
        let mut unused = Vec::new();
        let mut of_shares = Moves::default();
        let mut of_queues = Moves::default();
        self.queues_in_use.retain(|id| {
            let queue = &mut self.by_id[*id];
            let mut is_in_use = false;
            for &id in queue.by_owner.values() {
                let share = &mut self.shares[id];
                share.recent_use.age(decay);
                share.turns.list_later(share.turn_to_list(&self.horizon), &mut of_shares);
                is_in_use |= !share.recent_use.is_none();
                unused.extend(share.recent_use.is_none().then_some(id));
            }
            of_shares.apply(&mut queue.turns.own);
            queue.recent_use.age(decay);
            queue.turns.list_later(queue.turn_to_list(&self.horizon), &mut of_queues);
            is_in_use || !queue.recent_use.is_none()
        });
        of_queues.apply(&mut self.turns);
        for id in unused {
            self.in_use.remove(&id);
            self.forget_if_unused(id);
        }
    }
}

/// Whose turn it is.
impl NamedQueues {
    pub(super) fn next_turn(&mut self) -> Option<Turn> {
        // Standings change the order of turns, and never whether there are any.
        self.turns.first()?;
        self.list_stale();
        self.turns.first().copied()
    }

    /// Changes the turn of one of the share's ready queues.
    pub(super) fn set_turn(&mut self, id: ShareId, former: Option<Turn>, turn: Option<Turn>) {
        replace_turn(&mut self.shares[id].turns.own, former, turn);
        self.list_share(id);
    }

    /// Whether a turn of the share `first` comes before one of `other`, were that running `less` than it is.
    pub(super) fn is_before(&self, first: ShareId, mut turn: Turn, other: ShareId, mut rival: Turn, less: u64) -> bool {
        if self.shares[first].queue != self.shares[other].queue {
            turn.queue = self.of(first).standing(0, &self.horizon);
            rival.queue = self.of(other).standing(less, &self.horizon);
        } else if first != other {
            turn.owner = self.shares[first].standing(0, &self.horizon);
            rival.owner = self.shares[other].standing(less, &self.horizon);
        }
        turn < rival
    }

    fn list_stale(&mut self) {
        while let Some(id) = self.stale.pop() {
            self.shares[id].is_stale = false;
            self.list_share(id);
        }
    }

    fn list_share(&mut self, id: ShareId) {
        let share = &mut self.shares[id];
        let queue = share.queue;
        share.turns.list(share.turn_to_list(&self.horizon), &mut self.by_id[queue].turns.own);
        self.list_queue(queue);
    }

    fn list_queue(&mut self, id: NamedQueueId) {
        let queue = &mut self.by_id[id];
        queue.turns.list(queue.turn_to_list(&self.horizon), &mut self.turns);
    }
}

/// What a share should have, by its ready queues and their leases.
#[derive(Default)]
pub(super) struct Expected {
    pub ready_queues: usize,
    pub ready_members: u64,
    pub running: u64,
    pub turns: BTreeSet<Turn>,
}

impl NamedQueues {
    pub(super) fn check_invariants(&self, mut expected: BTreeMap<ShareId, Expected>) -> anyhow::Result<()> {
        for (name, queue) in self.iter() {
            ensure!(queue.rule.is_some() || !queue.by_owner.is_empty(), "the queue {name} has outlived its use");
            let mut all = Expected::default();
            let mut is_stale = false;
            for (owner, id) in &queue.by_owner {
                let share = &self.shares[*id];
                let Expected { ready_queues, ready_members, running, turns } = expected.remove(id).unwrap_or_default();
                ensure!(ready_queues > 0 || self.in_use.contains(id), "{owner} has outlived its use of {name}");
                ensure!(share.recent_use.is_none() || self.in_use.contains(id), "{owner}'s use of {name} never ages");
                let is_counted = share.ready_queues == ready_queues && share.recent_use.running() == running;
                ensure!(is_counted && share.turns.own == turns, "{owner} is miscounted in {name}, or loses turns");
                let is_listed = share.is_stale || share.turns.listed() == share.turn_to_list(&self.horizon);
                ensure!(is_listed, "{owner} has the wrong turn in {name}");
                is_stale |= share.is_stale;
                all.ready_queues += ready_queues;
                all.ready_members += ready_members;
                all.running += running;
                all.turns.extend(share.turns.listed());
            }
            let is_counted = queue.ready_queues == all.ready_queues && queue.ready_members == all.ready_members;
            ensure!(is_counted && queue.recent_use.running() == all.running, "{name} is miscounted");
            ensure!(queue.turns.own == all.turns && !queue.is_passed_over, "the queue {name} loses turns");
            ensure!(is_stale || queue.next_turn() == queue.turn_to_list(&self.horizon), "{name} has the wrong turn");
        }
        ensure!(expected.is_empty(), "a ready queue has outlived its share");
        let turns = BTreeSet::from_iter(self.iter().filter_map(|(_, queue)| queue.next_turn()));
        ensure!(turns == self.turns, "the index of turns is wrong");
        Ok(())
    }
}
