//! The core: queues, offers and leases, as a pure state machine. Start with [`Core`].
//!
//! There is no socket, clock, file or lock here, so a test can drive it through years in a moment.
//!
//! `job`, `dependency` and `protocol` have the types that go in and come out, and `tables` has the state. Each of the
//! other modules adds the methods for one part of a job's life.

#![warn(missing_docs)]

mod affinity;
mod attempts;
mod backfill;
mod blocking;
mod calls;
mod dependency;
mod dispatch;
mod drain;
mod gate;
mod gpus;
mod growth;
mod host_trouble;
mod invariants;
mod job;
mod lifecycle;
mod limits;
mod losses;
mod needs;
mod obstacles;
mod offers;
mod outbox;
mod prefetch;
mod pressure;
mod promise;
mod protocol;
mod recovery;
mod reopening;
mod reports;
mod reservation;
mod retry_plan;
mod sharing;
mod sizing;
mod tables;
mod time_limits;
mod update;
mod views;
mod waiting;

use std::time::Duration;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::{Time, earliest};

pub use self::attempts::RetryCounts;
pub use self::dependency::{Awaited, Cause, Dependency, Skip};
pub use self::host_trouble::MAX_HOST_FAULTS;
pub use self::job::{DEFAULT_QUEUE, Job, ResourceRequest};
pub use self::lifecycle::Progress;
pub use self::limits::Limits;
pub use self::losses::MAX_LOSSES;
pub use self::needs::{Need, PilotHost};
pub use self::protocol::*;
pub use self::recovery::{Counters, SurvivingLease, Survivor};
pub use self::reopening::Archive;
pub use self::sizing::{MAX_MEMORY_STOPS, Peak};
use self::tables::{Agents, Executors, Homes, Jobs, Leases, Links, ReadyQueues, Timers};
pub use self::tables::{IDLE_LIMIT, MemberState, Rule};
pub use self::update::JobChange;
pub use self::waiting::Waiting;
pub use anagrammer_spec::items::{Items, List};

/// Decides the whole life of every job: which member runs where and when, and what follows a result or a loss.
///
/// It does no I/O and reads no clock. A driver gives it inputs and the time, and carries out the actions that it
/// gives back. [`crate::engine::Engine`] is the real driver, and the tests have their own.
///
/// # What to call, and when
///
/// Build it with [`Core::new`]. After a restart, go on to set each queue's rule, [`admit`](Core::admit) the open jobs
/// in order of id and [`adopt`](Core::adopt) each stored executor, in that order. Then repeat this **round**:
///
/// 1. Give it any number of inputs. They change its state at once, but hand nothing out.
///    - Jobs: [`submit`](Core::submit), or [`admit`](Core::admit) for one that a store has numbered.
///    - Changes to jobs: [`append`](Core::append), [`seal`](Core::seal), [`cut_short`](Core::cut_short),
///      [`grow`](Core::grow), [`dismiss`](Core::dismiss), [`withdraw`](Core::withdraw), [`cancel`](Core::cancel),
///      [`update`](Core::update), [`set_held`](Core::set_held), [`give_up`](Core::give_up) and [`retry`](Core::retry).
///    - Answers to [`Record::Gated`]: [`let_through`](Core::let_through) and [`reuse`](Core::reuse).
///    - Changes to queues: [`set_rule`](Core::set_rule). To hosts: [`set_drained`](Core::set_drained).
///    - What the offer sources say: [`handle`](Core::handle) or [`handle_all`](Core::handle_all), with each source's
///      events in their order.
/// 2. Call [`decide`](Core::decide). The more inputs one call follows, the less each costs.
/// 3. Call [`poll`](Core::poll) until it gives `None`.
///    - Pass each [`Action::Command`] to its source, in order.
///    - Make the records of an [`Action::Store`] durable, all or none. Then call [`stored`](Core::stored) and poll
///      again. Further rounds may run while the store is at work.
/// 4. Wait for the next input, or until [`deadline`](Core::deadline).
///
/// The time must never run backwards. Methods that take `&self` may be called at any point, and answer from the state
/// in memory, which may be ahead of the store. To shut down, call [`close`](Core::close), and go on with rounds until
/// [`lease_count`](Core::lease_count) is zero or a timeout has passed.
///
/// # What it guarantees
///
/// - No command comes out before every record that preceded it is stored. So after a crash, no executor has been told
///   anything that the store does not know.
/// - Every offer is answered in the round in which it came.
/// - A member has at most one result, which is the [`Attempt`] marked `last`. It runs again only after a failure that
///   its job has retries for, after its executor or host was in trouble or short of memory, or on [`retry`](Core::retry).
/// - No member starts before all that it needs has succeeded, and none is skipped unless some of that has not.
/// - Members start in order of priority. Within one, named queues take turns by their recent use, and so do the owners
///   in each. An owner's members there start in order of job id, then of index. One that fits no agent delays nobody, and
///   later ones cannot starve one that does fit. To be near its inputs, a member may pass a few of its own job. On a host
///   with a time limit, it passes those for which too little time is left.
/// - A job's last record is [`Record::Ended`], after which the core forgets it.
/// - Repeated and late events, and those about leases or executors that it does not know, do no harm.
/// - The same inputs at the same times give the same actions.
#[derive(Default)]
pub struct Core {
    now: Time,
    jobs: Jobs,
    links: Links,
    link_agenda: blocking::LinkAgenda,
    calls: calls::Calls,
    homes: Homes,
    ready_queues: ReadyQueues,
    leases: Leases,
    executors: Executors,
    agents: Agents,
    pressure: pressure::Pressure,
    sizes: sizing::Sizes,
    drains: drain::Drains,
    /// Only for showing. The newest is first.
    gone_hosts: std::collections::VecDeque<(Time, anagrammer_proto::api::GoneHost)>,
    durations: time_limits::Durations,
    timers: Timers<Timer>,
    demand: dispatch::Demand,
    reservations: reservation::Reservations,
    promises: Vec<promise::Promise>,
    outbox: outbox::Outbox,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// A member's wait before a retry is over.
    Backoff(Member),
    /// A job gets back the hosts that it has set aside.
    Review(JobId),
    /// A suspended host gets another chance.
    Resume(AgentId),
    /// Some job's delay between two starts is over.
    Delay,
    /// An open-ended job has long been given no items.
    ItemsTimeout(JobId),
}

impl Core {
    /// A core with no jobs, which numbers its leases and executors from `counters` on.
    pub fn new(counters: Counters) -> Core {
        Core {
            leases: Leases::new(counters.next_lease),
            executors: Executors::new(counters.epoch, counters.next_executor),
            ..Core::default()
        }
    }

    /// Sets how long an executor stays without a lease. That holds a little of its host, but saves the next lease a start.
    pub fn set_idle_limit(&mut self, limit: Duration) {
        self.executors.idle_limit = Some(limit);
    }

    /// Takes one event from an offer source.
    pub fn handle(&mut self, event: Event, now: Time) {
        self.now = now;
        match event {
            Event::Offer(offer) => self.on_offer(offer),
            Event::Reports(executor, reports) => self.on_reports(executor, reports),
            Event::LeaseEnded(lease, ending) => self.on_lease_ended(lease, ending),
            Event::ExecutorLost { executor, cause } => self.lose_executor(executor, &cause),
            Event::ExecutorEvicted(executor, eviction) => self.on_executor_evicted(executor, eviction),
            Event::ExecutorLeaving(executor) => self.on_executor_leaving(executor),
            Event::AgentLeaving(agent) => self.on_agent_leaving(agent),
            Event::AgentAway(agent) => self.agents.note_away(&agent),
            Event::AgentLost(agent) => self.on_agent_lost(&agent),
            Event::Connected(source, is_connected) => self.executors.set_connected(source, is_connected, now),
            Event::Framework(id) => self.outbox.record(Record::Framework(id)),
            Event::Sync { source, token } => self.outbox.command(Command::Synced { source, token }),
        }
    }

    /// Takes several events, in order. On a large cluster this is much faster than taking them one by one.
    pub fn handle_all(&mut self, events: Vec<Event>, now: Time) {
        let mut events = events.into_iter();
        while let Some(chunk) = events.as_slice().chunks(prefetch::EVENTS_AHEAD).next() {
            self.prefetch_for_events(chunk);
            for event in events.by_ref().take(prefetch::EVENTS_AHEAD) {
                self.handle(event, now);
            }
        }
    }

    /// Acts on the timers that are due, ends the jobs that are over, and hands out members.
    pub fn decide(&mut self, now: Time) {
        self.now = now;
        for executor in self.executors.wake(now) {
            self.on_executor_expired(executor);
        }
        for job in self.jobs.take_newly_fed() {
            self.restart_items_timeout(job);
        }
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Backoff(Member { job, index }) => self.enqueue(job, index..index + 1),
                Timer::Review(job) => self.review_set_asides(job),
                Timer::Resume(agent) => self.resume_host(&agent),
                Timer::Delay => self.demand.has_capacity_changed = true,
                Timer::ItemsTimeout(job) => self.on_items_timeout(job),
            }
        }
        self.follow_links();
        while let Some(job) = self.jobs.pop_over() {
            self.end_job(job);
            self.follow_links();
        }
        self.follow_needs();
        self.resize_jobs();
        self.prefetch_for_dispatch();
        self.dispatch();
        // Once a large member has started, the rest of its job may ask for less.
        if self.resize_jobs() {
            self.dispatch();
        }
        self.executors.flush(now, |command| self.outbox.command(command));
    }

    /// The next thing for the driver to do, if any.
    pub fn poll(&mut self) -> Option<Action> {
        self.outbox.poll()
    }

    /// Says that the last [`Action::Store`] is done.
    pub fn stored(&mut self) {
        self.outbox.stored();
    }

    /// Whether the store has every record so far.
    pub fn is_stored(&self) -> bool {
        self.outbox.is_stored()
    }

    /// When to call [`Self::decide`] if no input comes first.
    pub fn deadline(&self) -> Option<Time> {
        earliest([self.executors.deadline(), self.timers.next()])
    }

    /// How many leases hold resources.
    pub fn lease_count(&self) -> usize {
        self.leases.len()
    }
}
