//! Shares slots fairly between named queues, and between the owners within each.
//!
//! `tables/turns.rs` has the order, and `tables/recent_use.rs` what it goes by. A busy lease counts against its ready
//! queue's owner and named queue. An idle one goes to whichever ready queue of its shape is first, without an offer.
//! A lease that is sent members ahead is never idle, so it is left to run dry while its slot is owed to another.

use anagrammer_proto::lease::LeaseId;

use super::Core;
use super::tables::ReadyQueueId;

impl Core {
    /// Gives the ready queue an idle lease of another with the same shape. Says whether there was one that it may have.
    pub(super) fn take_over_idle_lease(&mut self, id: ReadyQueueId) -> bool {
        let idle_lease_of = |ready_queue| self.leases.pool(ready_queue)?.idle.first().copied();
        if idle_lease_of(id).is_some() {
            return false;
        }
        let own = &self.ready_queues[id];
        let is_at_cap = self.ready_queues.named_queue_of(id).is_at_cap();
        let keeps_cap =
            |other: &ReadyQueueId| !is_at_cap || self.ready_queues[*other].request.queue == own.request.queue;
        let Some(lease) = self.leases.idle_of_shape(own.shape).find(keeps_cap).and_then(idle_lease_of) else {
            return false;
        };
        self.hand_over(lease, id);
        true
    }

    /// Makes the lease one of another ready queue of the same shape.
    pub(super) fn hand_over(&mut self, id: LeaseId, to: ReadyQueueId) {
        let from = self.leases[id].ready_queue();
        if from == to {
            return;
        }
        if self.leases[id].assigned > 0 {
            self.ready_queues.set_running(from, false, self.now);
            self.ready_queues.set_running(to, true, self.now);
        }
        self.leases.hand_over(id, to);
        self.ready_queues.move_lease(from, to, id);
    }

    /// Whether the ready queue's leases are to be sent nothing ahead, so that one falls idle for `waiting`.
    pub(super) fn must_run_dry(&self, id: ReadyQueueId, waiting: ReadyQueueId) -> bool {
        self.leases.pool(id).is_some_and(|pool| pool.idle.is_empty()) && self.ready_queues.is_owed_a_slot(waiting, id)
    }
}
