//! Ordered, exactly-once delivery over messages that may be lost, repeated or reordered.
//!
//! Each side numbers its items and keeps them until the other confirms them. A pure state machine.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::time::{Time, earliest};

/// The master carries every byte, and is slow with large messages.
const MAX_ITEMS: usize = 1024;
const FIRST_RESEND: Duration = Duration::from_millis(500);
const SLOWEST_RESEND: Duration = Duration::from_secs(8);
/// A confirmation waits this long for an item to travel with.
const CONFIRM_DELAY: Duration = Duration::from_millis(250);

/// One message of a stream: some items, and a confirmation of the other side's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope<T> {
    /// Which run of the scheduler the numbers below belong to.
    pub epoch: u64,
    /// Tells a process from one that Mesos started later under the same executor id.
    pub sender: u32,
    /// How many items the sender has received, and so confirms.
    pub confirmed: u64,
    /// The number of the first item here.
    pub first: u64,
    /// Consecutive items. There are none if it only confirms.
    pub items: Vec<T>,
}

/// One end of a two-way stream, which sends items of type `T`.
#[derive(Debug)]
pub struct Stream<T> {
    epoch: u64,
    sender: u32,
    /// The items from number `delivered` on, of which the first `sent` are on their way. The usual one or two lie
    /// inside the stream, which saves a scheduler with many streams a cache miss for each.
    unconfirmed: SmallVec<[T; 2]>,
    delivered: u64,
    sent: usize,
    resend_at: Option<Time>,
    patience: Duration,
    received: u64,
    confirm_at: Option<Time>,
}

impl<T: Clone> Stream<T> {
    /// An end that has sent and received nothing. Its envelopes carry `epoch` and `sender`.
    pub fn new(epoch: u64, sender: u32) -> Stream<T> {
        Stream {
            epoch,
            sender,
            unconfirmed: SmallVec::new(),
            delivered: 0,
            sent: 0,
            resend_at: None,
            patience: FIRST_RESEND,
            received: 0,
            confirm_at: None,
        }
    }

    /// The run of the scheduler that it belongs to.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// For a later epoch, starts both counts again. The new scheduler is sent all that the old one left unconfirmed.
    pub fn follow(&mut self, epoch: u64) {
        if epoch > self.epoch {
            *self = Stream { unconfirmed: std::mem::take(&mut self.unconfirmed), ..Stream::new(epoch, self.sender) };
        }
    }

    /// Queues an item, which [`Self::poll`] sends until it is confirmed.
    pub fn push(&mut self, item: T) {
        self.unconfirmed.push(item);
    }

    /// How many items have been pushed in this epoch.
    pub fn pushed(&self) -> u64 {
        self.delivered + self.unconfirmed.len() as u64
    }

    /// How many of the other side's items have been received in this epoch.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// The items that have not been seen before. Those after a gap are dropped, and will come again.
    pub fn receive<U>(&mut self, mut envelope: Envelope<U>, now: Time) -> Vec<U> {
        if envelope.epoch != self.epoch {
            return Vec::new();
        }
        self.take_confirmation(envelope.confirmed, now);
        if !envelope.items.is_empty() {
            self.confirm_at.get_or_insert(now + CONFIRM_DELAY);
        }
        let Some(seen) = self.received.checked_sub(envelope.first) else { return Vec::new() };
        envelope.items.drain(..envelope.items.len().min(seen as usize));
        self.received += envelope.items.len() as u64;
        envelope.items
    }

    fn take_confirmation(&mut self, confirmed: u64, now: Time) {
        let count = confirmed.saturating_sub(self.delivered) as usize;
        if count == 0 || count > self.unconfirmed.len() {
            return;
        }
        self.unconfirmed.drain(..count);
        if self.unconfirmed.is_empty() {
            self.unconfirmed.shrink_to_fit();
        }
        self.delivered = confirmed;
        self.sent = self.sent.saturating_sub(count);
        self.patience = FIRST_RESEND;
        self.resend_at = (self.sent > 0).then(|| now + self.patience);
    }

    /// The next envelope to send. Call it until it gives `None`.
    pub fn poll(&mut self, now: Time) -> Option<Envelope<T>> {
        if self.resend_at.take_if(|at| *at <= now).is_some() {
            self.sent = 0;
            self.patience = (self.patience * 2).min(SLOWEST_RESEND);
        }
        let unsent = &self.unconfirmed[self.sent..];
        if unsent.is_empty() && self.confirm_at.is_none_or(|at| at > now) {
            return None;
        }
        let items = unsent[..unsent.len().min(MAX_ITEMS)].to_vec();
        let first = self.delivered + self.sent as u64;
        self.sent += items.len();
        self.confirm_at = None;
        if self.sent > 0 {
            self.resend_at.get_or_insert(now + self.patience);
        }
        Some(Envelope { epoch: self.epoch, sender: self.sender, confirmed: self.received, first, items })
    }

    /// When to poll again, if nothing is pushed or received before then.
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.resend_at, self.confirm_at])
    }

    /// The items that the other side has yet to confirm, sent or not.
    pub fn unconfirmed(&self) -> &[T] {
        &self.unconfirmed
    }

    /// Whether the other side has confirmed every item.
    pub fn all_confirmed(&self) -> bool {
        self.unconfirmed.is_empty()
    }
}
