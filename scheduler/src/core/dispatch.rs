//! Hands waiting members out, most urgent first: to a lease that has room, or else to a new one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::{Batch, BatchItems, LeaseId, Order};

use super::lease::Phase;
use super::losses::QUARANTINE_LOSSES;
use super::offers::OpenOffers;
use super::queue::Place;
use super::shape::LineId;
use super::{Command, Core, Record};

impl Core {
    pub(super) fn dispatch(&mut self) {
        let mut offers = OpenOffers::new(std::mem::take(&mut self.offers));
        let waiting = self.lines.iter().filter(|(_, line)| !self.closing && !self.rule(&line.shape.queue).paused);
        let mut heads: BinaryHeap<_> =
            waiting.filter_map(|(id, line)| Some(Reverse((line.queue.head()?, *id)))).collect();
        let (mut blocked, mut capped) = (BTreeSet::new(), BTreeSet::new());
        let (former_hold, mut first_in_line) = (self.hold.take(), true);
        while let Some(Reverse((head, line))) = heads.pop() {
            if capped.contains(&self.lines[&line].shape.queue) {
                continue;
            }
            if self.feed_lease(line, head)
                || (!self.is_at_cap(&self.lines[&line].shape.queue) && self.launch(line, head, &mut offers))
            {
                heads.extend(self.lines[&line].queue.head().map(|head| Reverse((head, line))));
                continue;
            }
            let queue = self.lines[&line].shape.queue.clone();
            if self.is_at_cap(&queue) {
                self.end_idle_leases_in(&queue);
                capped.insert(queue);
                continue;
            }
            blocked.insert(line);
            if first_in_line && self.agents.any_fits(&self.lines[&line].shape) {
                first_in_line = false;
                self.make_room(line, former_hold.clone());
            }
        }
        self.capacity_changed |= self.hold != former_hold;
        self.answer(offers);
        self.share_out_backlogs();
        self.state_demand(blocked);
    }

    /// Sends the members at the head of the queue to one lease, if any has room.
    fn feed_lease(&mut self, line_id: LineId, head: Place) -> bool {
        let (line, spec) = (&self.lines[&line_id], &self.jobs[&head.member.0].job.spec);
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
        let (executor, spec) = (lease.executor, spec.clone());
        let items = self.assign(id, head, fair_share.min(room.into()) as u32);
        self.order(executor, Order::Run(Batch { lease: id, job: head.member.0, spec, first: head.member.1, items }));
        true
    }

    /// Moves up to `most` members from the head of a lease's queue to the lease, and gives their items.
    pub(super) fn assign(&mut self, id: LeaseId, head: Place, most: u32) -> BatchItems {
        let Member(job_id, first) = head.member;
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
        self.entrust(head.member, count, executor, id);
        self.sort_lease(id);
        self.outbox.record(Record::Assigned { first: head.member, count, executor, lease: id });
        items
    }

    /// A lease that has run dry takes half of what waits in another.
    fn share_out_backlogs(&mut self) {
        let deep = self.lines.values().flat_map(|line| line.deep.iter().take(line.idle.len()));
        for id in deep.copied().collect::<Vec<_>>() {
            self.recall(id, (self.leases[&id].held as usize - 1) / 2);
        }
    }

    /// Takes back what was sent ahead, wherever it would now run before a more urgent job.
    pub(super) fn recall_less_urgent(&mut self, priority: i32) {
        let overtaken = self
            .lines
            .values_mut()
            .filter_map(|line| line.laxest_ahead.take_if(|p| *p > priority).and(Some(&line.leases)));
        for id in overtaken.flatten().copied().collect::<Vec<_>>() {
            self.recall(id, 0);
        }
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

    fn state_demand(&mut self, blocked: BTreeSet<LineId>) {
        let changed = blocked != self.blocked;
        if !blocked.is_empty() && (changed || self.capacity_changed) {
            self.outbox.command(Command::Revive);
        } else if changed {
            self.outbox.command(Command::Suppress);
        }
        (self.blocked, self.capacity_changed) = (blocked, false);
    }
}
