//! Keeps fair turns from undoing a reservation before it has done its work.
//!
//! An owner who makes room for a wide member uses less and less, and would soon be first again and take that room back.
//! So a ready queue that has begun to give way has made a **promise**: it comes after that one member until it starts.

use std::collections::BTreeSet;

use super::tables::{QueueKey, ReadyQueueId};
use super::{AgentId, Core};

/// So many members may have promises at once, so that a turn's cost does not grow with their number.
const MAX_PROMISES: usize = 8;

/// What has been promised to the first member of a ready queue.
pub(super) struct Promise {
    to: ReadyQueueId,
    head: QueueKey,
    by: BTreeSet<ReadyQueueId>,
}

impl Core {
    /// The agent is being reserved for the ready queue's first member.
    pub(super) fn note_promise(&mut self, to: ReadyQueueId, head: QueueKey, agent: &AgentId) {
        let others = self.leases_on(agent).map(|lease| lease.ready_queue());
        let by = BTreeSet::from_iter(others.filter(|other| self.yields_to(*other, to)));
        self.promises.retain(|promise| promise.to != to || promise.head == head);
        if let Some(promise) = self.promises.iter_mut().find(|promise| promise.to == to) {
            promise.by.extend(by);
        } else if self.promises.len() < MAX_PROMISES {
            self.promises.push(Promise { to, head, by });
        }
    }

    /// Forgets the promises to members that have started or gone. Call this before a round's first turn.
    pub(super) fn expire_promises(&mut self) {
        let mut promises = std::mem::take(&mut self.promises);
        promises.retain(|promise| self.still_waits(promise));
        self.promises = promises;
    }

    /// Whether the ready queue must let the first member of `to` go ahead, whatever each has used.
    pub(super) fn has_promised(&self, ready_queue: ReadyQueueId, to: ReadyQueueId) -> bool {
        self.promises.iter().any(|promise| promise.to == to && self.binds(promise, ready_queue))
    }

    /// A ready queue that is to have its turn before this one, because of a promise.
    pub(super) fn promised_by(&self, ready_queue: ReadyQueueId) -> Option<ReadyQueueId> {
        // A named queue that is paused or passed over has no turns.
        let has_turn =
            |id| self.ready_queues[id].awaits_turn() && self.ready_queues.named_queue_of(id).next_turn().is_some();
        let binding = self.promises.iter().filter(|promise| self.binds(promise, ready_queue));
        binding.map(|promise| promise.to).find(|to| has_turn(*to))
    }

    /// A more urgent member is never kept back.
    fn binds(&self, promise: &Promise, ready_queue: ReadyQueueId) -> bool {
        let is_more_urgent = |head: QueueKey| head.priority < promise.head.priority;
        promise.by.contains(&ready_queue)
            && self.still_waits(promise)
            && !self.ready_queues[ready_queue].members.head().is_some_and(is_more_urgent)
    }

    fn still_waits(&self, promise: &Promise) -> bool {
        self.jobs.get(promise.head.job).is_some_and(|job| job.ready_queue == promise.to)
            && self.ready_queues[promise.to].members.head() == Some(promise.head)
    }
}
