//! The core: queues, offers and leases, as a pure state machine.
//!
//! Jobs and [`Event`]s go in. [`Core::decide`] then makes one round of decisions, and [`Core::poll`] gives
//! the [`Action`]s out. There is no socket, clock, file or lock here, so a test can drive it through
//! years in a moment.

mod agents;
mod attempts;
mod dispatch;
mod executors;
mod held;
mod hold;
mod job;
mod lease;
mod lifecycle;
mod losses;
mod named_queues;
mod offers;
mod outbox;
mod protocol;
mod queue;
mod recovery;
mod reports;
mod shape;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::time::{Time, earliest};
use rustc_hash::FxHashMap;

pub use self::job::{DEFAULT_QUEUE, Items, Job, List};
pub use self::lifecycle::{Progress, Setbacks};
pub use self::losses::MAX_LOSSES;
pub use self::named_queues::Rule;
pub use self::protocol::*;
pub use self::recovery::{Counters, Survivor};
pub use self::shape::Shape;
use self::shape::{Line, LineId};
pub use self::waiting::Waiting;

#[derive(Default)]
pub struct Core {
    counters: Counters,
    now: Time,
    closing: bool,
    outbox: outbox::Outbox,

    jobs: FxHashMap<JobId, Box<lifecycle::OpenJob>>,
    last_job: JobId,
    perhaps_over: Vec<JobId>,
    /// Pairs of a job and one that comes after it.
    dependants: BTreeSet<(JobId, JobId)>,
    setbacks: BTreeMap<Member, Setbacks>,
    /// Failed members, by when they are retried.
    delayed: BTreeSet<(Time, Member)>,
    /// Jobs that have set agents aside, by when that is looked at again.
    reviews: BTreeSet<(Time, JobId)>,

    rules: BTreeMap<Arc<str>, Rule>,
    next_line: u64,
    lines: BTreeMap<LineId, Line>,
    line_of_shape: FxHashMap<Shape, LineId>,
    /// The lines that the last round left waiting for an offer.
    blocked: BTreeSet<LineId>,
    hold: Option<hold::Hold>,

    offers: Vec<Offer>,
    agents: agents::Agents,
    capacity_changed: bool,
    disconnected: BTreeSet<Source>,
    leases: FxHashMap<LeaseId, lease::Lease>,
    executors: FxHashMap<ExecutorId, executors::Executor>,
    /// Executors whose stream or deadline may have changed in this round.
    stirred: Vec<ExecutorId>,
    wake_ups: BTreeSet<(Time, ExecutorId)>,
}

impl Core {
    pub fn new(counters: Counters) -> Core {
        Core { counters, ..Core::default() }
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        self.now = now;
        match event {
            Event::Offer(offer) => self.on_offer(offer),
            Event::Reports(executor, reports) => self.on_reports(executor, reports),
            Event::LeaseEnded(lease, ending) => self.on_lease_ended(lease, ending),
            Event::ExecutorLost { executor, cause } => self.lose_executor(executor, &cause),
            Event::AgentLost(agent) => {
                self.offers
                    .iter_mut()
                    .filter(|offer| offer.agent == agent)
                    .for_each(|offer| offer.resources = Default::default());
                self.agents.remove(&agent);
            }
            Event::ExecutorLeaving(executor) => self.retire(executor),
            Event::Connected(source, is_connected) => self.on_connected(source, is_connected),
            Event::Framework(id) => self.outbox.record(Record::Framework(id)),
            Event::Sync { source, token } => self.outbox.command(Command::Synced { source, token }),
        }
    }

    /// Call this after any number of submissions and events, and at [`Self::deadline`].
    pub fn decide(&mut self, now: Time) {
        self.now = now;
        self.wake_executors();
        self.queue_due_retries();
        self.review_set_asides();
        self.end_finished_jobs();
        self.dispatch();
        self.flush_streams();
    }

    pub fn poll(&mut self) -> Option<Action> {
        self.outbox.poll()
    }

    /// The last [`Action::Store`] is done.
    pub fn stored(&mut self) {
        self.outbox.stored();
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([
            self.wake_ups.first().map(|(at, _)| *at),
            self.delayed.first().map(|(at, _)| *at),
            self.reviews.first().map(|(at, _)| *at),
        ])
    }

    /// Starts nothing more, and ends each lease once its running member is done.
    pub fn close(&mut self) {
        self.closing = true;
        for id in self.leases.keys().copied().collect::<Vec<_>>() {
            self.end_lease(id);
        }
    }

    pub fn lease_count(&self) -> usize {
        self.leases.len()
    }
}

fn pop_due<T: Ord>(timers: &mut BTreeSet<(Time, T)>, now: Time) -> Option<T> {
    timers.first().filter(|(at, _)| *at <= now)?;
    timers.pop_first().map(|(_, due)| due)
}
