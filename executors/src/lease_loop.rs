//! An executor's decisions: what each slot runs next, what goes back, and when to report.
//!
//! A pure state machine. Messages, results and the time go in; [`LeaseLoop::poll`] gives messages out.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::lease::{Batch, Contact, FromExecutor, Grant, LeaseId, Order, Report, ToExecutor};
use anagrammer_proto::stream::{Envelope, Stream};
use anagrammer_proto::time::{Time, earliest};

/// How long an idle lease waits for more. A crawl's queues run dry at every level.
const LINGER: Duration = Duration::from_secs(1);
/// The scheduler sends half this much work ahead. What waits longer was misjudged, and goes back.
const STALE: Duration = Duration::from_millis(100);
/// While a slot has more to do, its results wait this long for company.
const REPORT_DELAY: Duration = Duration::from_millis(25);
/// The scheduler retires an idle executor long before this. One that it has forgotten must not stay for ever.
const FORGOTTEN: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Work {
    pub lease: LeaseId,
    pub member: Member,
    pub spec: Json,
    /// The submitter's variables, as a JSON object. The spec's own come on top.
    pub environment: Option<Json>,
    pub item: String,
}

/// What a slot should do now.
#[derive(Debug)]
pub enum Next {
    Run(Work),
    Wait,
    Stop,
}

struct Slot {
    /// Unstarted members, each with the time at which it came.
    backlog: VecDeque<(Work, Time)>,
    running: Option<Member>,
    /// The last that it was sent.
    spec: Json,
    environment: Option<Json>,
    /// When the running member started, or else when the last one ended.
    since: Time,
    term_ends: Time,
    closed: bool,
}

impl Slot {
    fn deadline(&self) -> Option<Time> {
        match (self.running, self.backlog.front()) {
            (Some(_), Some((_, came))) => Some(*came + STALE),
            (None, None) => Some(self.since + LINGER),
            _ => None,
        }
    }
}

pub struct LeaseLoop {
    slots: BTreeMap<LeaseId, Slot>,
    stream: Stream<Report>,
    /// Set while the stream holds reports that have not been sent yet.
    report_at: Option<Time>,
    released: VecDeque<LeaseId>,
    to_stop: Vec<LeaseId>,
    /// When a message last came, until the executor has said that it is forgotten.
    last_heard: Option<Time>,
    contact: Option<Contact>,
}

impl LeaseLoop {
    /// `incarnation` must differ from that of any earlier process with this executor's id.
    pub fn new(incarnation: u32) -> LeaseLoop {
        LeaseLoop {
            slots: BTreeMap::new(),
            stream: Stream::new(0, incarnation),
            report_at: None,
            released: VecDeque::new(),
            to_stop: Vec::new(),
            last_heard: None,
            contact: None,
        }
    }

    pub fn handle(&mut self, message: ToExecutor, now: Time) {
        self.last_heard = Some(now);
        match message {
            ToExecutor::Grant(grant) => self.open(grant, now),
            ToExecutor::Orders(envelope) => self.obey(envelope, now),
            ToExecutor::Revoke(lease) => {
                self.close(lease, now);
                self.to_stop.push(lease);
            }
        }
    }

    fn open(&mut self, grant: Grant, now: Time) {
        let Grant { epoch, lease, term, member, spec, environment, item, contact, .. } = grant;
        // A later scheduler has been told what we hold, and this was not part of it.
        if epoch < self.stream.epoch() {
            return self.released.push_back(lease);
        }
        self.stream.follow(epoch);
        self.contact = contact;
        let first = Work { lease, member, spec: spec.clone(), environment: environment.clone(), item };
        let backlog = VecDeque::from([(first, now)]);
        let slot = Slot { backlog, running: None, spec, environment, since: now, term_ends: now + term, closed: false };
        self.slots.insert(lease, slot);
        self.report(Report::Began(lease), now + REPORT_DELAY);
    }

    fn obey(&mut self, envelope: Envelope<Order>, now: Time) {
        self.stream.follow(envelope.epoch);
        for order in self.stream.receive(envelope, now) {
            match order {
                Order::Run(batch) => self.enqueue(batch, now),
                Order::Recall { lease, keep } => self.give_back(lease, keep, now),
                Order::End(lease) => self.close(lease, now),
                Order::Cancel(job) => self.cancel(job, now),
                Order::Hello(contact) => self.greet(contact, now),
            }
        }
    }

    fn cancel(&mut self, job: JobId, now: Time) {
        self.to_stop.extend(
            self.slots.iter().filter(|(_, slot)| slot.running.is_some_and(|m| m.job == job)).map(|(lease, _)| *lease),
        );
        let has_some = |slot: &Slot| slot.backlog.iter().any(|(work, _)| work.member.job == job);
        for lease in self.slots.iter().filter(|(_, slot)| has_some(slot)).map(|(lease, _)| *lease).collect::<Vec<_>>() {
            self.give_back(lease, 0, now);
        }
    }

    fn greet(&mut self, contact: Option<Contact>, now: Time) {
        self.contact = contact;
        for lease in self.leases().collect::<Vec<_>>() {
            self.close(lease, now);
        }
        self.report(Report::Holding(self.slots.values().filter_map(|slot| slot.running).collect()), now);
    }

    fn enqueue(&mut self, Batch { lease, job, spec, environment, first, items }: Batch, now: Time) {
        let members = (first..first + items.len() as u32).map(|index| Member::new(job, index));
        let Some(slot) = self.slots.get_mut(&lease).filter(|slot| !slot.closed) else {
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
            slot.backlog.push_back((Work { lease, member, spec, environment, item: item.into() }, now));
        }
    }

    fn give_back(&mut self, lease: LeaseId, keep: usize, now: Time) {
        let backlog = self.slots.get_mut(&lease).map(|slot| slot.backlog.split_off(keep.min(slot.backlog.len())));
        let members = backlog.into_iter().flatten().map(|(work, _)| work.member).collect();
        self.report(Report::Returned { lease, members }, now);
    }

    fn close(&mut self, lease: LeaseId, now: Time) {
        let Some(slot) = self.slots.get_mut(&lease) else { return };
        let (was_open, idle, has_backlog) = (!slot.closed, slot.running.is_none(), !slot.backlog.is_empty());
        slot.closed = true;
        if was_open {
            self.report(Report::Closed(lease), now);
        }
        if has_backlog {
            self.give_back(lease, 0, now);
        }
        if idle {
            self.slots.remove(&lease);
            self.released.push_back(lease);
        }
    }

    /// Asked by a slot that runs nothing. If it is told to run, it owes a call of [`Self::finish`].
    pub fn next(&mut self, lease: LeaseId, now: Time) -> Next {
        let Some(slot) = self.slots.get_mut(&lease) else { return Next::Stop };
        let Some((work, _)) = slot.backlog.pop_front() else { return Next::Wait };
        (slot.running, slot.since) = (Some(work.member), now);
        Next::Run(work)
    }

    pub fn finish(&mut self, lease: LeaseId, outcome: Outcome, now: Time) {
        let Some(slot) = self.slots.get_mut(&lease) else { return };
        let Some(member) = slot.running.take() else { return };
        let micros = (now - std::mem::replace(&mut slot.since, now)).as_micros() as u64;
        // A host in trouble would fail all that it was sent ahead, faster than the scheduler could take it back.
        let over = slot.closed || slot.term_ends <= now || matches!(outcome, Outcome::HostFault(_));
        let waiting = slot.backlog.front().map(|(_, came)| *came);
        self.report(Report::Done { lease, member, micros, outcome }, waiting.map_or(now, |_| now + REPORT_DELAY));
        if over {
            self.close(lease, now);
        } else if waiting.is_some_and(|came| came + STALE <= now) {
            self.give_back(lease, 0, now);
        }
    }

    fn report(&mut self, report: Report, by: Time) {
        self.stream.push(report);
        self.report_at = earliest([self.report_at, Some(by)]);
    }

    /// Call this at [`Self::deadline`].
    pub fn tick(&mut self, now: Time) {
        let due = self.slots.iter().filter(|(_, slot)| slot.deadline().is_some_and(|at| at <= now));
        for (lease, busy) in due.map(|(lease, slot)| (*lease, slot.running.is_some())).collect::<Vec<_>>() {
            if busy { self.give_back(lease, 0, now) } else { self.close(lease, now) }
        }
    }

    /// The next message to send. Call it until it gives `None`.
    pub fn poll(&mut self, now: Time) -> Option<FromExecutor> {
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
        self.last_heard.filter(|_| self.slots.is_empty() && self.stream.all_confirmed()).map(|heard| heard + FORGOTTEN)
    }

    /// The slots whose running member should be stopped.
    pub fn take_stops(&mut self) -> Vec<LeaseId> {
        std::mem::take(&mut self.to_stop)
    }

    /// The scheduler's address, when it has been given anew.
    pub fn take_contact(&mut self) -> Option<Contact> {
        self.contact.take()
    }

    pub fn deadline(&self) -> Option<Time> {
        earliest(
            self.slots
                .values()
                .map(Slot::deadline)
                .chain([self.report_at.or(self.stream.deadline()), self.forgotten_at()]),
        )
    }

    /// Whether [`Self::next`] would say to wait.
    pub fn is_idle(&self, lease: LeaseId) -> bool {
        self.slots.get(&lease).is_some_and(|slot| slot.backlog.is_empty())
    }

    pub fn leases(&self) -> impl Iterator<Item = LeaseId> {
        self.slots.keys().copied()
    }
}
