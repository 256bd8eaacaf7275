//! Hands waiting members out, most urgent first: to a lease that has room, or else to a new one.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::job::{Json, Member};
use anagrammer_proto::lease::{Batch, BatchItems, LeaseId, Order};

use super::hold::Hold;
use super::lease::Phase;
use super::listing::Listing;
use super::losses::QUARANTINE_LOSSES;
use super::members::MemberState;
use super::offers::OpenOffers;
use super::queue::QueueKey;
use super::ready_queues::ReadyQueueId;
use super::{Command, Core, Record};

/// What one round of dispatching has found so far.
struct Round {
    offers: OpenOffers,
    former_hold: Option<Hold>,
    /// Whether it has come to a line that fits an agent and cannot start. Only the first may hold one.
    has_met_blocked_line: bool,
    /// These lines and queues have had their turn, and are out of the listing until the round ends.
    passed_lines: Vec<ReadyQueueId>,
    passed_queues: Vec<Arc<str>>,
}

impl Core {
    pub(super) fn dispatch(&mut self) {
        let mut round = Round {
            offers: OpenOffers::new(std::mem::take(&mut self.offers)),
            former_hold: self.hold.take(),
            has_met_blocked_line: false,
            passed_lines: Vec::new(),
            passed_queues: Vec::new(),
        };
        let mut unmetered_waits = false;
        if !self.closing {
            unmetered_waits = self.start_unmetered(&mut round.offers);
            while let Some(&(_, line)) = self.queues.turns().first() {
                if round.has_met_blocked_line && !self.may_launch(&round.offers) {
                    self.feed_remaining_lines(&mut round);
                    break;
                }
                self.take_turn(line, &mut round);
            }
        }
        round.passed_lines.into_iter().for_each(|line| self.relist(line));
        let metered_waits = !self.queues.turns().is_empty() || !self.unfit_lines.is_empty();
        let wants_offers = !self.closing && (metered_waits || unmetered_waits);
        for queue in round.passed_queues {
            self.queues.change(&queue, |queue| queue.is_passed = false);
        }
        self.capacity_changed |= self.hold != round.former_hold;
        self.answer(round.offers);
        self.share_out_backlogs();
        self.state_demand(wants_offers);
    }

    /// Starts the members that need no resources. Says whether any of them still waits for an offer.
    fn start_unmetered(&mut self, offers: &mut OpenOffers) -> bool {
        let mut any_waits = false;
        for line in self.unmetered_lines.clone() {
            if self.rule(&self.lines[&line].request.queue).paused {
                continue;
            }
            while let Some(head) = self.lines[&line].queue.head() {
                if !self.feed_lease(line, head) && !self.launch(line, head, offers) {
                    any_waits = true;
                    break;
                }
            }
            self.relist(line);
        }
        any_waits
    }

    /// Hands out the line's members until another line's are earlier, or there is no room for the next.
    fn take_turn(&mut self, line: ReadyQueueId, round: &mut Round) {
        self.list(line, Listing::Nowhere);
        let rival = self.queues.turns().first().map(|(place, _)| *place);
        let queue = self.lines[&line].request.queue.clone();
        while let Some(head) = self.lines[&line].queue.head().filter(|head| rival.is_none_or(|rival| *head < rival)) {
            if self.feed_lease(line, head) {
                continue;
            }
            if self.is_at_cap(&queue) {
                self.pass_capped_queue(queue, round);
                break;
            }
            if !self.launch(line, head, &mut round.offers) {
                return self.pass_blocked_line(line, round);
            }
        }
        self.relist(line);
    }

    fn pass_capped_queue(&mut self, queue: Arc<str>, round: &mut Round) {
        self.end_idle_leases_in(&queue);
        self.queues.change(&queue, |queue| queue.is_passed = true);
        round.passed_queues.push(queue);
    }

    fn pass_blocked_line(&mut self, id: ReadyQueueId, round: &mut Round) {
        let line = &self.lines[&id];
        let fits = self.agents.any_fits(&line.request);
        if !fits && line.leases.is_empty() {
            return self.list(id, Listing::Unfit);
        }
        round.passed_lines.push(id);
        if fits && !std::mem::replace(&mut round.has_met_blocked_line, true) {
            self.make_room(id, round.former_hold.clone());
        }
    }

    /// With no offer left to use, only the lines that have leases can go on, so the others need no turn.
    fn feed_remaining_lines(&mut self, round: &mut Round) {
        for id in Vec::from_iter(self.leased_lines.iter().copied()) {
            let line = &self.lines[&id];
            if line.request.needs_no_resources() {
                continue;
            }
            let queue = line.request.queue.clone();
            let Some((_, first_in_queue)) = self.queues.get(&queue).and_then(|queue| queue.next()) else { continue };
            let is_at_cap = self.is_at_cap(&queue);
            if matches!(line.listing, Listing::Waiting(_)) && (!is_at_cap || first_in_queue == id) {
                while self.lines[&id].queue.head().is_some_and(|head| self.feed_lease(id, head)) {}
                self.relist(id);
            }
            let next = self.queues.get(&queue).and_then(|queue| queue.next());
            let is_stuck = next.is_some_and(|(_, next)| next <= id || !self.leased_lines.contains(&next));
            if is_at_cap && is_stuck {
                self.pass_capped_queue(queue, round);
            }
        }
    }

    /// Sends the members at the head of the queue to one lease, if any has room.
    fn feed_lease(&mut self, line_id: ReadyQueueId, head: QueueKey) -> bool {
        let (line, spec) = (&self.lines[&line_id], &self.jobs[&head.member.job].job.spec);
        let losses = self.losses_of(head.member);
        if losses >= QUARANTINE_LOSSES {
            line.idle.first().copied().inspect(|idle| self.end_lease(*idle));
            return false;
        }
        let takes_ahead =
            |id: &&LeaseId| losses == 0 && self.leases[id].knows_pace_of(spec) && !self.is_in_the_way(**id);
        let Some(&id) = line.idle.first().or_else(|| line.low.iter().find(takes_ahead)) else { return false };
        let lease = &self.leases[&id];
        let room = if losses == 0 && lease.knows_pace_of(spec) { lease.window() - lease.held } else { 1 };
        let fair_share = line.queue.len().div_ceil((line.idle.len() + line.low.len()) as u64);
        let items = self.assign(id, head, fair_share.min(room.into()) as u32);
        self.send_batch(id, head.member, items);
        true
    }

    /// A spec can be large, so a lease is sent only what differs from its last one.
    fn send_batch(&mut self, id: LeaseId, Member { job, index: first }: Member, items: BatchItems) {
        let (Some(lease), Some(open)) = (self.leases.get_mut(&id), self.jobs.get(&job)) else { return };
        let mut batch = Batch { lease: id, job, spec: None, environment: None, first, items };
        if lease.spec.as_ref() != Some(&open.job.spec) {
            lease.spec = Some(open.job.spec.clone());
            batch.spec.clone_from(&lease.spec);
        }
        if lease.environment != open.job.environment {
            lease.environment.clone_from(&open.job.environment);
            let empty = || Json::of(&BTreeMap::<String, String>::new());
            batch.environment = Some(open.job.environment.clone().unwrap_or_else(empty));
        }
        let executor = lease.executor;
        self.order(executor, Order::Run(batch));
    }

    /// Moves up to `most` members from the head of a lease's queue to the lease, and gives their items.
    #[expect(clippy::expect_used, reason = "`check_invariants` covers these")]
    pub(super) fn assign(&mut self, id: LeaseId, head: QueueKey, most: u32) -> BatchItems {
        let Member { job: job_id, index: first } = head.member;
        let lease = self.leases.get_mut(&id).expect("the caller chose this lease");
        let line = self.lines.get_mut(&lease.line).expect("a lease's line outlives it");
        let job = &self.jobs[&job_id].job;
        let (count, executor) = (line.queue.take(most), lease.executor);
        if !lease.knows_pace_of(&job.spec) {
            lease.forget_pace();
        }
        if lease.held + count > 1 {
            line.laxest_ahead = line.laxest_ahead.max(Some(head.priority));
        }
        let items = (first..first + count).map(|index| job.items.get(index).unwrap_or_default()).collect();
        self.set_state(job_id, first..first + count, MemberState::Assigned(executor));
        self.hand_to(head.member, count, executor, id);
        self.sort_lease(id);
        self.outbox.record(Record::Assigned { first: head.member, count, executor, lease: id });
        items
    }

    /// A lease that has run dry takes half of what waits in another.
    fn share_out_backlogs(&mut self) {
        let deep =
            self.leased_lines.iter().map(|id| &self.lines[id]).flat_map(|line| line.deep.iter().take(line.idle.len()));
        for id in deep.copied().collect::<Vec<_>>() {
            self.recall(id, (self.leases[&id].held as usize - 1) / 2);
        }
    }

    /// Takes back what was sent ahead, wherever it would now run before a more urgent job.
    pub(super) fn recall_less_urgent(&mut self, priority: i32) {
        let mut overtaken = Vec::new();
        for id in &self.leased_lines {
            if let Some(line) = self.lines.get_mut(id)
                && line.laxest_ahead.take_if(|laxest| *laxest > priority).is_some()
            {
                overtaken.extend(&line.leases);
            }
        }
        overtaken.into_iter().for_each(|id| self.recall(id, 0));
    }

    fn recall(&mut self, id: LeaseId, keep: usize) {
        let Some(lease) = self.leases.get_mut(&id).filter(|lease| lease.held > 1) else { return };
        lease.recalling = true;
        let executor = lease.executor;
        self.order(executor, Order::Recall { lease: id, keep });
        self.sort_lease(id);
    }

    pub(super) fn end_lease(&mut self, id: LeaseId) {
        let Some(lease) = self.leases.get_mut(&id) else { return };
        // An order could overtake the grant, and be ignored.
        lease.unwanted = true;
        if lease.phase != Phase::Open {
            return;
        }
        lease.phase = Phase::Closed;
        let executor = lease.executor;
        self.order(executor, Order::End(id));
        self.sort_lease(id);
    }

    pub(super) fn sort_lease(&mut self, id: LeaseId) {
        if let Some(lease) = self.leases.get(&id)
            && let Some(line) = self.lines.get_mut(&lease.line)
        {
            line.sort_lease(id, lease);
        }
    }

    fn state_demand(&mut self, wants_offers: bool) {
        let wanted_offers = std::mem::replace(&mut self.wants_offers, wants_offers);
        let has_news = std::mem::take(&mut self.demand_changed) | std::mem::take(&mut self.capacity_changed);
        if wants_offers && (has_news || !wanted_offers) {
            self.outbox.command(Command::Revive);
        } else if wanted_offers && !wants_offers {
            self.outbox.command(Command::Suppress);
        }
    }
}
