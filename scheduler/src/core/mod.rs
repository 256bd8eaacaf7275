//! The core: queues, offers and leases, as a pure state machine.
//!
//! Jobs and [`Event`]s go in. [`Core::decide`] then makes one round of decisions, and [`Core::poll`] gives
//! the [`Action`]s out. There is no socket, clock, file or lock here, so a test can drive it through
//! years in a moment.

mod agents;
mod dispatch;
mod executors;
mod hold;
mod job;
mod lease;
mod losses;
mod offers;
mod outbox;
mod protocol;
mod queue;
mod reports;
mod shape;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::time::Time;
use rustc_hash::FxHashMap;

pub use self::job::{Items, Job};
pub use self::losses::MAX_LOSSES;
pub use self::protocol::*;
use self::queue::Place;
use self::shape::{Line, LineId, Shape};
pub use self::waiting::Waiting;

#[derive(Default)]
pub struct Core {
    epoch: u64,
    now: Time,
    closing: bool,
    outbox: outbox::Outbox,

    jobs: FxHashMap<JobId, OpenJob>,
    /// How often the cluster has lost each member, for those that it has.
    losses: FxHashMap<Member, u8>,
    lines: BTreeMap<LineId, Line>,
    line_of_shape: FxHashMap<Shape, LineId>,
    /// The lines that the last round left waiting for an offer.
    blocked: BTreeSet<LineId>,
    hold: Option<hold::Hold>,

    offers: Vec<Offer>,
    agents: agents::Agents,
    capacity_changed: bool,
    leases: FxHashMap<LeaseId, lease::Lease>,
    executors: FxHashMap<ExecutorId, executors::Executor>,
    /// Executors whose stream or deadline may have changed in this round.
    stirred: BTreeSet<ExecutorId>,
    wake_ups: BTreeSet<(Time, ExecutorId)>,

    last_job: u64,
    next_line: u64,
    next_lease: u64,
    next_executor: u64,
}

struct OpenJob {
    job: Arc<Job>,
    line: LineId,
    unfinished: u32,
}

impl Core {
    /// `epoch` numbers the scheduler's runs, from 1.
    pub fn new(epoch: u64) -> Core {
        Core { epoch, ..Core::default() }
    }

    /// The job must have at least one member.
    pub fn submit(&mut self, job: Job) -> JobId {
        self.last_job += 1;
        let (id, job) = (JobId(self.last_job), Arc::new(job));
        let (line, count) = (self.join_line(Shape::of(&job)), job.items.count());
        self.outbox.record(Record::Submitted(id, job.clone()));
        self.recall_less_urgent(job.priority);
        self.jobs.insert(id, OpenJob { job, line, unfinished: count });
        self.enqueue(Member(id, 0), count);
        id
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        self.now = now;
        match event {
            Event::Offer(offer) => self.on_offer(offer),
            Event::Reports(executor, reports) => self.on_reports(executor, reports),
            Event::LeaseEnded(lease, ending) => self.on_lease_ended(lease, ending),
            Event::ExecutorLost { executor, cause } => self.lose_executor(executor, &cause),
            Event::AgentLost(agent) => self.agents.remove(&agent),
            Event::Sync { source, token } => self.outbox.command(Command::Synced { source, token }),
        }
    }

    /// Call this after any number of submissions and events, and at [`Self::deadline`].
    pub fn decide(&mut self, now: Time) {
        self.now = now;
        self.wake_executors();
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
        self.wake_ups.first().map(|(at, _)| *at)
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

    fn enqueue(&mut self, first: Member, count: u32) {
        let OpenJob { job, line, .. } = &self.jobs[&first.0];
        let place = Place { priority: job.priority, member: first };
        self.lines.entry(*line).and_modify(|line| line.queue.insert(place, count));
    }

    fn remove_job(&mut self, id: JobId) {
        if let Some(OpenJob { line, .. }) = self.jobs.remove(&id) {
            self.lines.entry(line).and_modify(|line| line.jobs -= 1);
            self.remove_line_if_unused(line);
        }
    }

    fn join_line(&mut self, shape: Shape) -> LineId {
        self.next_line += 1;
        let id = *self.line_of_shape.entry(shape.clone()).or_insert(LineId(self.next_line));
        self.lines.entry(id).or_insert_with(|| Line::new(shape)).jobs += 1;
        id
    }

    fn remove_line_if_unused(&mut self, id: LineId) {
        if let Some(line) = self.lines.get(&id).filter(|line| line.jobs == 0 && line.leases.is_empty()) {
            self.line_of_shape.remove(&line.shape);
            self.lines.remove(&id);
        }
    }
}
