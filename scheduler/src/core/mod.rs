//! The core: queues, offers and leases, as a pure state machine.
//!
//! There is no socket, clock, file or lock here, so a test can drive it through years in a moment.
//!
//! The whole life of a job is decided here: waiting, retrying, skipping, racing, growing and reopening. Each change
//! goes out as a [`Record`], and a store only writes those down and reads them back.

mod agents;
mod attempts;
mod dispatch;
mod executors;
mod held;
mod hold;
mod host_trouble;
mod invariants;
mod job;
mod lease;
mod lifecycle;
mod listing;
mod losses;
mod members;
mod named_queues;
mod offers;
mod outbox;
mod protocol;
mod queue;
mod ready_queues;
mod recovery;
mod reopening;
mod reports;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::{ExecutorKind, JobId, Member};
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::time::{Time, earliest};
use rustc_hash::FxHashMap;

pub use self::attempts::RetryCounts;
pub use self::host_trouble::MAX_HOST_FAULTS;
pub use self::job::{DEFAULT_QUEUE, Items, Job, List};
pub use self::lifecycle::Progress;
pub use self::losses::MAX_LOSSES;
pub use self::members::MemberState;
pub use self::named_queues::Rule;
pub use self::protocol::*;
pub use self::ready_queues::ResourceRequest;
use self::ready_queues::{ReadyQueue, ReadyQueueId};
pub use self::recovery::{Counters, Exit, MAX_CRASHES, Survivor};
pub use self::reopening::{Archive, Conflict};
pub use self::waiting::Waiting;

/// To drive it:
///
/// 1. Give it any number of jobs ([`Core::submit`], [`Core::admit`]), requests ([`Core::cancel`], [`Core::retry`],
///    [`Core::grow`], [`Core::set_rule`]) and events ([`Core::handle`]).
/// 2. Call [`Core::decide`], then and at [`Core::deadline`].
/// 3. Call [`Core::poll`] until it gives `None`, and carry out each [`Action`]. Answer a store with [`Core::stored`].
#[derive(Default)]
pub struct Core {
    counters: Counters,
    now: Time,
    closing: bool,
    outbox: outbox::Outbox,

    jobs: FxHashMap<JobId, Box<lifecycle::OpenJob>>,
    last_job: JobId,
    /// Jobs that may have no unfinished member left.
    jobs_to_check: Vec<JobId>,
    /// Pairs of a job and one that comes after it.
    dependants: BTreeSet<(JobId, JobId)>,
    /// Pairs of a job and an open child of it.
    children: BTreeSet<(JobId, JobId)>,
    retry_counts: BTreeMap<Member, RetryCounts>,
    refusals: BTreeMap<JobId, host_trouble::BadHosts>,
    timers: BTreeSet<(Time, Timer)>,

    queues: named_queues::NamedQueues,
    next_line: u64,
    lines: BTreeMap<ReadyQueueId, ReadyQueue>,
    line_of_shape: FxHashMap<ResourceRequest, ReadyQueueId>,
    lines_of_kind: BTreeMap<ExecutorKind, BTreeSet<ReadyQueueId>>,
    /// The lines that have leases. However many shapes wait, these are no more than the slots.
    leased_lines: BTreeSet<ReadyQueueId>,
    unfit_lines: BTreeSet<ReadyQueueId>,
    /// The lines whose ready members need no resources.
    unmetered_lines: BTreeSet<ReadyQueueId>,
    requests: listing::RequestSizes,
    /// Whether the last round left members waiting for an offer.
    wants_offers: bool,
    demand_changed: bool,
    hold: Option<hold::Hold>,

    offers: Vec<Offer>,
    agents: agents::Agents,
    sick_hosts: BTreeMap<AgentId, host_trouble::SickHost>,
    capacity_changed: bool,
    disconnected: BTreeSet<Source>,
    leases: FxHashMap<LeaseId, lease::Lease>,
    executors: FxHashMap<ExecutorId, executors::Executor>,
    /// Executors whose stream or deadline may have changed in this round.
    dirty: Vec<ExecutorId>,
    wake_ups: BTreeSet<(Time, ExecutorId)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// A member's wait before a retry is over.
    Backoff(Member),
    /// A job gets back the hosts that it has set aside.
    Review(JobId),
    /// A suspended host gets another chance.
    Resume(AgentId),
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
                self.sick_hosts.remove(&agent);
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
        while let Some(timer) = pop_due(&mut self.timers, now) {
            match timer {
                Timer::Backoff(Member { job, index }) => self.enqueue(job, index..index + 1),
                Timer::Review(job) => self.review_set_asides(job),
                Timer::Resume(agent) => self.resume(&agent),
            }
        }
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

    /// Whether the store has every record so far.
    pub fn is_stored(&self) -> bool {
        self.outbox.is_stored()
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest([self.wake_ups.first().map(|(at, _)| *at), self.timers.first().map(|(at, _)| *at)])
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
