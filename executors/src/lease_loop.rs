//! An executor's decisions: what each slot runs next, what goes back, and when to report.
//!
//! A *lease* is the scheduler's claim on one *slot*, which runs members one after another. The scheduler sends a slot
//! some members ahead of time, its *backlog*, so that it need not wait for the network between short ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::lease::{Batch, Contact, FromExecutor, Grant, LeaseId, Order, Report, ToExecutor};
use anagrammer_proto::stream::{Envelope, Stream};
use anagrammer_proto::time::{Time, earliest};

use crate::memory::{Decision, Guard, Reading, Surroundings, Weight};

/// How long an idle lease waits for more. A crawl's queues run dry at every level.
const LINGER: Duration = Duration::from_secs(1);
/// The scheduler sends half this much work ahead. What waits longer was misjudged, and goes back.
const MAX_BACKLOG_WAIT: Duration = Duration::from_millis(100);
/// While a slot has more to do, its results wait this long, so that one message carries several.
const REPORT_DELAY: Duration = Duration::from_millis(25);
/// The scheduler retires an idle executor long before this. One that it has forgotten must not stay for ever.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

/// One member to run.
#[derive(Debug)]
pub struct Work {
    /// The lease in whose slot it runs.
    pub lease: LeaseId,
    /// Its job, and its index in that job.
    pub member: Member,
    /// What its job is to do. Only the runner looks inside.
    pub spec: Json,
    /// The submitter's variables, as a JSON object. The spec's own come on top.
    pub environment: Option<Json>,
    /// What sets it apart from the job's other members: an array index, a line or a word.
    pub item: String,
    /// The gpus that it may use, if it has asked for any.
    pub gpus: Vec<String>,
}

/// What a slot should do now.
#[derive(Debug)]
pub enum Next {
    /// Run this member, and then call [`LeaseLoop::finish`].
    Run(Work),
    /// Ask again when [`LeaseLoop::is_idle`] has become false.
    Wait,
    /// The lease is over.
    Stop,
}

/// A member in a backlog.
struct Queued {
    work: Work,
    arrived: Time,
}

/// A place in the scheduler's orders.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct OrderNumber {
    epoch: u64,
    number: u64,
}

struct Slot {
    /// The first order that was given after its grant.
    first_order: OrderNumber,
    backlog: VecDeque<Queued>,
    running: Option<Member>,
    /// The last spec and environment that it was sent. A batch leaves them out while they stay the same.
    spec: Json,
    environment: Option<Json>,
    gpus: Vec<String>,
    /// When the running member started, or else when the last one ended.
    since: Time,
    term_ends: Time,
    /// The MiB that each member has been given.
    request: u64,
    /// It takes no more members, and is removed when the running one ends.
    is_closed: bool,
}

impl Slot {
    /// When a busy slot returns its backlog, or an idle one closes.
    fn deadline(&self) -> Option<Time> {
        match (self.running, self.backlog.front()) {
            (Some(_), Some(next)) => Some(next.arrived + MAX_BACKLOG_WAIT),
            (None, None) => Some(self.since + LINGER),
            _ => None,
        }
    }
}

/// The state of one executor. It does no I/O and reads no clock, so a test can drive it in virtual time.
///
/// # Driving it
///
/// Tell it what has happened:
///
/// - [`handle`](Self::handle) for each message from the scheduler;
/// - [`next`](Self::next) when a slot is free, and [`finish`](Self::finish) when its member has ended;
/// - [`weigh`](Self::weigh) when the running members have been measured;
/// - [`tick`](Self::tick) when the [`deadline`](Self::deadline) has come.
///
/// After each of those calls, ask what to do:
///
/// - [`poll`](Self::poll) for messages to send, until there are none;
/// - [`take_stops`](Self::take_stops) for running members to stop;
/// - [`take_contact`](Self::take_contact) for the scheduler's new address;
/// - [`deadline`](Self::deadline), which may have moved.
///
/// # What it promises
///
/// - Each member that it accepts is reported once: as done, or as returned without having started.
/// - A report is sent again until the scheduler confirms it, even after its lease has ended or the scheduler has
///   restarted. So orders and reports may be lost, repeated or reordered on their way.
/// - A lease is released only when its slot runs nothing.
pub struct LeaseLoop {
    slots: BTreeMap<LeaseId, Slot>,
    stream: Stream<Report>,
    /// When to send the reports that the stream has not sent yet, if there are any.
    report_at: Option<Time>,
    /// Leases that have ended, for `poll` to announce.
    released: VecDeque<LeaseId>,
    to_stop: Vec<LeaseId>,
    /// When a message last came, until the executor has said that it is forgotten.
    last_heard: Option<Time>,
    new_contact: Option<Contact>,
    guard: Guard,
    /// It starts no more members.
    is_drained: bool,
}

impl LeaseLoop {
    /// One without leases. `incarnation` must differ from that of any earlier process with this executor's id.
    pub fn new(incarnation: u32) -> LeaseLoop {
        LeaseLoop {
            slots: BTreeMap::new(),
            stream: Stream::new(0, incarnation),
            report_at: None,
            released: VecDeque::new(),
            to_stop: Vec::new(),
            last_heard: None,
            new_contact: None,
            guard: Guard::new(),
            is_drained: false,
        }
    }

    /// Takes a message from the scheduler, or from the offer source on its behalf.
    pub fn handle(&mut self, message: ToExecutor, now: Time) {
        self.last_heard = Some(now);
        match message {
            ToExecutor::Grant(grant) => self.on_grant(grant, now),
            ToExecutor::Orders(envelope) => self.on_orders(envelope, now),
            ToExecutor::Revoke(lease) => {
                self.close(lease, now);
                self.to_stop.push(lease);
            }
            ToExecutor::Drain => {
                self.is_drained = true;
                self.close_all(now);
            }
        }
    }

    fn on_grant(&mut self, grant: Grant, now: Time) {
        let Grant {
            epoch, earlier_orders, lease, term, memory, gpus, member, spec, environment, item, contact, ..
        } = grant;
        // The scheduler has restarted since it sent this, and the new one does not know the lease.
        if epoch < self.stream.epoch() {
            return self.released.push_back(lease);
        }
        self.stream.follow(epoch);
        self.new_contact = contact;
        self.guard.set_capacity(memory.capacity);
        let first =
            Work { lease, member, spec: spec.clone(), environment: environment.clone(), item, gpus: gpus.clone() };
        let backlog = VecDeque::from([Queued { work: first, arrived: now }]);
        let first_order = OrderNumber { epoch, number: earlier_orders };
        let slot = Slot {
            first_order,
            backlog,
            running: None,
            spec,
            environment,
            gpus,
            since: now,
            term_ends: now + term,
            request: memory.request,
            is_closed: false,
        };
        self.slots.insert(lease, slot);
        self.report(Report::Began(lease), now + REPORT_DELAY);
        if self.is_drained {
            self.close(lease, now);
        }
    }

    fn on_orders(&mut self, envelope: Envelope<Order>, now: Time) {
        self.stream.follow(envelope.epoch);
        let epoch = envelope.epoch;
        for (number, order) in (self.stream.received()..).zip(self.stream.receive(envelope, now)) {
            match order {
                Order::Run(batch) => self.enqueue(batch, now),
                Order::Recall { lease, keep } => self.return_backlog(lease, keep, now),
                Order::End(lease) => self.close(lease, now),
                Order::Cancel(job) => self.cancel(job, OrderNumber { epoch, number }, now),
                Order::Hello(contact) => self.on_hello(contact, now),
                Order::Neighbours(usage) => self.guard.set_neighbours(usage),
            }
        }
    }

    /// Stops the job's running members, and returns every backlog that has one of its others.
    ///
    /// A lease that was granted after the `order` is left alone: if it has the job, that has been retried.
    fn cancel(&mut self, job: JobId, order: OrderNumber, now: Time) {
        let mut to_return = Vec::new();
        for (lease, slot) in self.slots.iter().filter(|(_, slot)| slot.first_order <= order) {
            if slot.running.is_some_and(|member| member.job == job) {
                self.to_stop.push(*lease);
            }
            if slot.backlog.iter().any(|queued| queued.work.member.job == job) {
                to_return.push(*lease);
            }
        }
        for lease in to_return {
            self.return_backlog(lease, 0, now);
        }
    }

    /// A restarted scheduler knows none of our leases. They end, and it is told which members still run.
    fn on_hello(&mut self, contact: Option<Contact>, now: Time) {
        self.new_contact = contact;
        self.close_all(now);
        let running = self.slots.values().filter_map(|slot| slot.running).collect();
        self.report(Report::Holding(running), now);
        self.guard.repeat_report(now);
    }

    fn enqueue(&mut self, Batch { lease, job, spec, environment, first, items }: Batch, now: Time) {
        let members = (first..first + items.len() as u32).map(|index| Member::new(job, index));
        let Some(slot) = self.slots.get_mut(&lease).filter(|slot| !slot.is_closed) else {
            return self.report(Report::Returned { lease, members: members.collect() }, now);
        };
        if let Some(spec) = spec {
            slot.spec = spec;
        }
        if environment.is_some() {
            slot.environment = environment;
        }
        for (member, item) in members.zip(items) {
            let spec = slot.spec.clone();
            let environment = slot.environment.clone();
            let work = Work { lease, member, spec, environment, item: item.into(), gpus: slot.gpus.clone() };
            slot.backlog.push_back(Queued { work, arrived: now });
        }
    }

    /// Returns all but the first `keep` unstarted members. The scheduler gets an answer even if there are none.
    fn return_backlog(&mut self, lease: LeaseId, keep: usize, now: Time) {
        let mut members = Vec::new();
        if let Some(Slot { backlog, .. }) = self.slots.get_mut(&lease) {
            members.extend(backlog.drain(keep.min(backlog.len())..).map(|queued| queued.work.member));
        }
        self.report(Report::Returned { lease, members }, now);
    }

    fn close_all(&mut self, now: Time) {
        for lease in Vec::from_iter(self.leases()) {
            self.close(lease, now);
        }
    }

    /// Takes no more members for the lease, and releases it unless one is running.
    fn close(&mut self, lease: LeaseId, now: Time) {
        let Some(slot) = self.slots.get_mut(&lease) else { return };
        let was_open = !slot.is_closed;
        let is_running = slot.running.is_some();
        let has_backlog = !slot.backlog.is_empty();
        slot.is_closed = true;
        if was_open {
            self.report(Report::Closed(lease), now);
        }
        if has_backlog {
            self.return_backlog(lease, 0, now);
        }
        if !is_running {
            self.slots.remove(&lease);
            self.released.push_back(lease);
        }
    }

    /// What the lease's slot should do. Ask only while it runs nothing.
    pub fn next(&mut self, lease: LeaseId, now: Time) -> Next {
        let Some(slot) = self.slots.get_mut(&lease) else { return Next::Stop };
        let Some(Queued { work, .. }) = slot.backlog.pop_front() else { return Next::Wait };
        slot.running = Some(work.member);
        slot.since = now;
        Next::Run(work)
    }

    /// Takes the outcome of the member that [`Self::next`] last gave for this lease.
    pub fn finish(&mut self, lease: LeaseId, outcome: Outcome, now: Time) {
        let Some(slot) = self.slots.get_mut(&lease) else { return };
        let Some(member) = slot.running.take() else { return };
        let micros = (now - slot.since).as_micros() as u64;
        slot.since = now;
        // A host in trouble would fail all that it was sent ahead, faster than the scheduler could take it back.
        let is_in_trouble = matches!(outcome, Outcome::HostFault(_) | Outcome::OutOfMemory(_));
        let is_over = slot.is_closed || slot.term_ends <= now || is_in_trouble;
        let is_behind = slot.backlog.front().is_some_and(|next| next.arrived + MAX_BACKLOG_WAIT <= now);
        let report_by = if slot.backlog.is_empty() { now } else { now + REPORT_DELAY };
        self.guard.remove(lease, now);
        self.report(Report::Done { lease, member, micros, outcome }, report_by);
        if is_over {
            self.close(lease, now);
        } else if is_behind {
            self.return_backlog(lease, 0, now);
        }
    }

    /// Takes what the running members use, and says which of them to kill. Their outcome is [`Outcome::OutOfMemory`].
    pub fn weigh(&mut self, readings: &[Reading], surroundings: Surroundings, now: Time) -> Decision {
        let weights = readings.iter().filter_map(|&reading| {
            let slot = self.slots.get(&reading.lease).filter(|slot| slot.running == Some(reading.member))?;
            (slot.request > 0).then_some(Weight { reading, request: slot.request })
        });
        self.guard.weigh(weights, surroundings, now)
    }

    /// Queues a report, to be sent at the time `by` or with an earlier one.
    fn report(&mut self, report: Report, by: Time) {
        self.stream.push(report);
        self.report_at = earliest([self.report_at, Some(by)]);
    }

    /// Closes the leases that have been idle for too long, and returns the backlogs that have waited for too long.
    pub fn tick(&mut self, now: Time) {
        let due = self.slots.iter().filter(|(_, slot)| slot.deadline().is_some_and(|at| at <= now));
        for lease in Vec::from_iter(due.map(|(lease, _)| *lease)) {
            if self.is_idle(lease) { self.close(lease, now) } else { self.return_backlog(lease, 0, now) }
        }
    }

    /// The next message to send. Call it until it gives `None`.
    pub fn poll(&mut self, now: Time) -> Option<FromExecutor> {
        if let Some(usage) = self.guard.poll(now) {
            self.report(Report::Memory(usage), now);
        }
        if self.report_at.is_none_or(|at| at <= now) {
            self.report_at = None;
            if let Some(envelope) = self.stream.poll(now) {
                return Some(FromExecutor::Reports(envelope));
            }
        }
        if self.forgotten_at().is_some_and(|at| at <= now) && self.released.is_empty() {
            self.last_heard = None;
            return Some(FromExecutor::Forgotten);
        }
        self.released.pop_front().map(FromExecutor::Released)
    }

    fn forgotten_at(&self) -> Option<Time> {
        let heard = self.last_heard.filter(|_| self.slots.is_empty())?;
        if !self.is_drained {
            return self.stream.all_confirmed().then(|| heard + FORGOTTEN_AFTER);
        }
        // The other reports are not worth waiting for a scheduler that may be away.
        let is_about_members = |report: &Report| matches!(report, Report::Done { .. } | Report::Returned { .. });
        (!self.stream.unconfirmed().iter().any(is_about_members)).then_some(heard)
    }

    /// The slots whose running member should be stopped.
    pub fn take_stops(&mut self) -> Vec<LeaseId> {
        std::mem::take(&mut self.to_stop)
    }

    /// The scheduler's address, when it has been given anew.
    pub fn take_contact(&mut self) -> Option<Contact> {
        self.new_contact.take()
    }

    /// When to call [`Self::tick`] and [`Self::poll`], unless something else happens first.
    pub fn deadline(&self) -> Option<Time> {
        let send_at = self.report_at.or(self.stream.deadline());
        earliest(self.slots.values().map(Slot::deadline).chain([send_at, self.guard.deadline(), self.forgotten_at()]))
    }

    /// Whether [`Self::next`] would say to wait.
    pub fn is_idle(&self, lease: LeaseId) -> bool {
        self.slots.get(&lease).is_some_and(|slot| slot.backlog.is_empty())
    }

    /// The leases that have not been released.
    pub fn leases(&self) -> impl Iterator<Item = LeaseId> {
        self.slots.keys().copied()
    }
}
