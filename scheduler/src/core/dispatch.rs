//! Hands ready members out in their order: to a lease that has room, or else to a new one.
//!
//! Each ready queue gets a **turn** when it is first by priority, by recent use and by arrival, and keeps it until that is
//! no longer so. A turn ends early if the queue is
//! - **capped**: its named queue may have no more leases, so all of that is passed over for the rest of the round;
//! - **limited**: its job's own [`super::Limits`] allow no start now, so it needs no offer;
//! - **unfit**: no agent is large enough for it, so it is left alone until the agents change;
//! - **blocked**: some agent is large enough, but none has room now. The first such queue has an agent reserved for it.
//!
//! A lease that knows its **pace**, the time that one member takes, may be sent a **window** of members ahead.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::lease::{Batch, LeaseId, Order};

use super::losses::QUARANTINE_LOSSES;
use super::offers::OpenOffers;
use super::tables::{Phase, QueueKey, ReadyQueueId, ShapeId};
use super::{Command, Core, MemberState, Offer, Record, Rule};

/// What dispatching keeps from one round to the next.
#[derive(Default)]
pub(super) struct Demand {
    /// Those that have come since the last round.
    pub offers: Vec<Offer>,
    /// Whether resources may have come free since the last round.
    pub has_capacity_changed: bool,
    /// Whether the last round left members waiting for an offer.
    wants_offers: bool,
    pub is_closing: bool,
}

/// What one pass over the ready queues has found so far. There is one in each round.
struct Pass {
    offers: OpenOffers,
    /// The ready queues that found no room. Their turns last until the round ends, so that they get no other.
    blocked: Vec<ReadyQueueId>,
    /// The first of those of each shape.
    first_blocked: BTreeMap<ShapeId, ReadyQueueId>,
    /// A ready queue of each named queue that is passed over for its cap.
    capped: Vec<ReadyQueueId>,
    /// The ready queues that their jobs' limits hold back. Their turns last until the round ends, too.
    limited: Vec<ReadyQueueId>,
}

impl Core {
    /// Sets a named queue's limits. Members that already run beyond them are left to finish.
    pub fn set_rule(&mut self, queue: &str, rule: Rule) {
        self.ready_queues.set_rule(queue, rule);
        self.enforce_rule(queue);
    }

    /// Ends the named queue's leases if it has more than its rule allows.
    pub(super) fn enforce_rule(&mut self, queue: &str) {
        let rule = self.rule(queue);
        let leases = self.ready_queues.named().get(queue).map(|named| named.leases.clone()).unwrap_or_default();
        if rule.paused || rule.cap.is_some_and(|cap| leases.len() > cap as usize) {
            self.end_leases(leases);
        }
    }

    /// Starts nothing more, and ends each lease once its running member is done.
    pub fn close(&mut self) {
        self.demand.is_closing = true;
        self.end_leases(Vec::from_iter(self.leases.iter().map(|(id, _)| id)));
    }

    pub(super) fn dispatch(&mut self) {
        self.ready_queues.advance(self.now);
        let mut pass = Pass {
            offers: OpenOffers::new(std::mem::take(&mut self.demand.offers)),
            blocked: Vec::new(),
            first_blocked: BTreeMap::new(),
            capped: Vec::new(),
            limited: Vec::new(),
        };
        self.reservations.begin_round();
        self.expire_promises();
        let wants_offers = !self.demand.is_closing && self.hand_out(&mut pass);
        self.demand.has_capacity_changed |= self.reservations.have_changed();
        self.answer(pass.offers);
        self.share_out_backlogs();
        self.announce_demand(wants_offers);
    }

    /// Gives every ready queue its turn. Says whether members are left that an offer could start.
    fn hand_out(&mut self, pass: &mut Pass) -> bool {
        while let Some(turn) = self.ready_queues.next_turn() {
            if self.reservations.are_complete() && !self.may_launch(&pass.offers) && !self.has_contested_leases(pass) {
                self.feed_remaining_queues(pass);
                break;
            }
            self.take_turn(self.promised_by(turn.ready_queue).unwrap_or(turn.ready_queue), pass);
        }
        for &id in &pass.blocked {
            self.ready_queues.end_turn(id);
        }
        let any_is_left = self.ready_queues.next_turn().is_some() || !self.ready_queues.unfit().is_empty();
        for &id in &pass.capped {
            self.ready_queues.set_passed_over(id, false);
        }
        for &id in &pass.limited {
            self.ready_queues.end_turn(id);
        }
        any_is_left
    }

    /// Hands out the queue's members until another queue is first, or there is no room for the next.
    fn take_turn(&mut self, id: ReadyQueueId, pass: &mut Pass) {
        self.ready_queues.begin_turn(id);
        // A turn that comes of a promise is for one member, though another queue is first.
        let mut has_just_begun = true;
        while let Some(head) = self.ready_queues[id].members.head()
            && (std::mem::take(&mut has_just_begun) || self.ready_queues.is_still_first(id))
        {
            if self.may_feed(id, pass) && self.feed_lease(id, head) {
                continue;
            }
            if self.limit_in_the_way(head.job).is_some() {
                if self.jobs[head.job].members.are_calls() {
                    self.end_leases_of_no_use(head.job);
                }
                return pass.limited.push(id);
            }
            if self.take_over_idle_lease(id) && self.feed_lease(id, head) {
                continue;
            }
            if self.ready_queues.named_queue_of(id).is_at_cap() {
                self.skip_capped(id, pass);
                break;
            }
            if !self.launch(id, head, &mut pass.offers) {
                return self.skip_blocked(id, pass);
            }
        }
        self.ready_queues.end_turn(id);
    }

    /// False if the ready queue's leases are wanted for one that has found no room.
    fn may_feed(&self, id: ReadyQueueId, pass: &Pass) -> bool {
        pass.first_blocked.get(&self.ready_queues[id].shape).is_none_or(|first| !self.must_run_dry(id, *first))
    }

    /// Whether the order of the turns to come may yet decide who gets a lease.
    fn has_contested_leases(&self, pass: &Pass) -> bool {
        let is_open = |shape| !pass.first_blocked.contains_key(&shape) && self.ready_queues.shape(shape).is_contested();
        self.leases.with_room().any(|(shape, _)| is_open(shape))
    }

    /// Gives no more turns in this round to the named queue that the ready queue is part of.
    fn skip_capped(&mut self, id: ReadyQueueId, pass: &mut Pass) {
        // An idle lease of another ready queue must not keep a place under the cap.
        let leases = self.ready_queues.named_queue_of(id).leases.iter().copied();
        self.end_leases(Vec::from_iter(leases.filter(|lease| self.leases[*lease].assigned == 0)));
        self.ready_queues.set_passed_over(id, true);
        pass.capped.push(id);
    }

    fn skip_blocked(&mut self, id: ReadyQueueId, pass: &mut Pass) {
        let request = &self.ready_queues[id].request;
        let fits = self.agents.any_fits(request);
        let shape = self.ready_queues[id].shape;
        if !fits && self.ready_queues.shape(shape).leases == 0 {
            return self.ready_queues.mark_unfit(id);
        }
        pass.blocked.push(id);
        pass.first_blocked.entry(shape).or_insert(id);
        if fits && !request.needs_no_resources() && !self.reservations.are_complete() {
            self.make_room(id);
        }
    }

    /// With no offer left to use, only the ready queues whose leases have room can go on, so the others need no turn.
    /// These are fed in order of id, as none is left that could take another's lease.
    fn feed_remaining_queues(&mut self, pass: &mut Pass) {
        let with_room = BTreeSet::from_iter(self.leases.with_room().map(|(_, id)| id));
        for &id in &with_room {
            let named = self.ready_queues.named_queue_of(id);
            let Some(first) = named.next_turn() else { continue };
            let is_at_cap = named.is_at_cap();
            if self.ready_queues[id].awaits_turn() && (!is_at_cap || first.ready_queue == id) && self.may_feed(id, pass)
            {
                self.ready_queues.begin_turn(id);
                while self.ready_queues[id].members.head().is_some_and(|head| self.feed_lease(id, head)) {}
                self.ready_queues.end_turn(id);
            }
            // Under a cap, only the named queue's most urgent ready queue may go on, and only if this loop feeds it.
            let Some(next) = self.ready_queues.named_queue_of(id).next_turn() else { continue };
            let will_be_fed = next.ready_queue > id && with_room.contains(&next.ready_queue);
            if is_at_cap && !will_be_fed {
                self.skip_capped(id, pass);
            }
        }
    }

    /// Sends the members at the head of the queue to one lease. Says whether any had room.
    fn feed_lease(&mut self, ready_queue: ReadyQueueId, head: QueueKey) -> bool {
        let Some(pool) = self.leases.pool(ready_queue) else { return false };
        if self.is_delayed(head.job) {
            return false;
        }
        let idle = pool.idle.first().copied();
        let losses = self.jobs.retry_counts(head.member()).losses;
        if losses >= QUARANTINE_LOSSES {
            // It needs an executor of its own, for which an idle lease makes room.
            self.end_leases(idle);
            return false;
        }
        let spec = &self.jobs[head.job].spec;
        let takes_ahead = |id: LeaseId| losses == 0 && self.leases[id].knows_pace_of(spec);
        let has_room = |id: &LeaseId| takes_ahead(*id) && !self.is_in_the_way(*id);
        let found = match idle {
            Some(_) => self.lease_at_home(head, |id| pool.idle.contains(id)).or(idle),
            None => (self.lease_at_home(head, |id| pool.low.contains(id) && has_room(id)))
                .or_else(|| pool.low.iter().copied().find(has_room)),
        };
        let Some(id) = found else { return false };

        let lease = &self.leases[id];
        let Some(first) = self.next_for(lease.agent(), ready_queue, head) else {
            // Its host has too little time left for all that waits.
            self.end_leases([id]);
            return self.feed_lease(ready_queue, head);
        };
        if first.job != head.job && lease.assigned > 0 {
            // Only members of the spec whose pace it knows are sent ahead.
            return false;
        }
        let room = if takes_ahead(id) { lease.window() - lease.assigned } else { 1 };
        let fair_share =
            self.ready_queues[ready_queue].members.len().div_ceil((pool.idle.len() + pool.low.len()) as u64);
        let executor = lease.executor();
        let batch = self.assign(id, first, fair_share.min(room.into()) as u32);
        self.executors.order(executor, Order::Run(batch));
        true
    }

    /// Moves up to `most` members from the head of a lease's ready queue to the lease. One that is not the head, or
    /// that has a home or a known duration, goes alone.
    pub(super) fn assign(&mut self, id: LeaseId, first: QueueKey, most: u32) -> Batch {
        let lease = &self.leases[id];
        let executor = lease.executor();
        let ready_queue = lease.ready_queue();
        let is_head = self.ready_queues[ready_queue].members.head() == Some(first);
        let count = if !is_head || self.homes.get(first.member()).is_some() || self.durations.has_own(first.member()) {
            self.ready_queues.remove_member(ready_queue, first);
            1
        } else {
            self.ready_queues.take(ready_queue, most)
        };
        if lease.assigned + count > 1 {
            self.leases.note_sent_ahead(ready_queue, first.priority);
        }
        let indexes = first.index..first.index + count;
        if self.jobs[first.job].follows_inputs {
            self.homes.remove(first.job, indexes.clone());
        }
        self.jobs.set_state(first.job, indexes.clone(), MemberState::Assigned(executor));
        self.executors.assign(executor, first.member(), count, id);
        self.outbox.record(Record::Assigned { first: first.member(), count, executor, lease: id });
        self.restart_delay(first.job);
        self.sizes.review(first.job);

        let job = &self.jobs[first.job];
        self.leases.update(id, |lease| {
            self.ready_queues.set_assigned(lease, lease.assigned + count, self.now);
            Batch {
                lease: id,
                job: first.job,
                spec: lease.switch_spec(&job.spec),
                environment: lease.switch_environment(job.environment.as_ref()),
                first: first.index,
                items: indexes.map(|index| job.members.item(index)).collect(),
            }
        })
    }

    /// A lease that has run dry takes half of what waits in another.
    fn share_out_backlogs(&mut self) {
        let deep = self.leases.idle_pools().flat_map(|(_, pool)| pool.deep.iter().take(pool.idle.len()));
        for id in Vec::from_iter(deep.copied()) {
            self.recall(id, (self.leases[id].assigned as usize - 1) / 2);
        }
    }

    /// Takes back what was sent ahead, wherever it would now run before a more urgent job.
    pub(super) fn recall_less_urgent(&mut self, priority: i32) {
        for id in self.leases.take_less_urgent(priority) {
            self.recall(id, 0);
        }
    }

    pub(super) fn recall(&mut self, id: LeaseId, keep: usize) {
        if self.leases[id].assigned > 1 {
            self.leases.update(id, |lease| lease.is_recalling = true);
            self.executors.order(self.leases[id].executor(), Order::Recall { lease: id, keep });
        }
    }

    /// Tells each lease to end once its running member is done.
    pub(super) fn end_leases(&mut self, ids: impl IntoIterator<Item = LeaseId>) {
        for id in ids {
            match self.leases[id].phase {
                // An order could overtake the grant, and be ignored.
                Phase::Launching => self.leases.update(id, |lease| lease.is_unwanted = true),
                Phase::Open => {
                    self.leases.update(id, |lease| lease.phase = Phase::Closed);
                    self.executors.order(self.leases[id].executor(), Order::End(id));
                }
                Phase::Closed => {}
            }
        }
    }

    fn announce_demand(&mut self, wants_offers: bool) {
        let wanted_offers = std::mem::replace(&mut self.demand.wants_offers, wants_offers);
        let has_capacity_changed = std::mem::take(&mut self.demand.has_capacity_changed);
        let have_queues_changed = self.ready_queues.take_has_changed();
        if wants_offers && (!wanted_offers || has_capacity_changed || have_queues_changed) {
            self.outbox.command(Command::Revive);
        } else if wanted_offers && !wants_offers {
            self.outbox.command(Command::Suppress);
        }
    }
}
