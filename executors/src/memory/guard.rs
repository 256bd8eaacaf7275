//! Decides when a host starts no more members, and which one it stops. A pure state machine; all amounts are in MiB.
//!
//! Three things bound what an executor's members may use:
//!
//! | Bound | Is | Who may be stopped |
//! |---|---|---|
//! | The host | Its capacity, less what its other executors' members use | One that is over its request, and not alone |
//! | The machine | What other programs leave | One that is not alone |
//! | The container | A limit below the host's capacity, as Mesos may set | One that is over its request |
//!
//! Members are stopped within one margin of a bound. Within two of the host's or the machine's, the host is *full*.
//! A container never is, as it grows with each new lease.

mod outlook;
mod reporter;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::job::Member;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::memory::MemoryUse;
use anagrammer_proto::time::Time;
use anagrammer_unix::usage::MachineMemory;

use self::outlook::Outlook;
use self::reporter::Reporter;

/// A bound's margin is a twentieth of it, up to this.
const LARGEST_MARGIN: u64 = 1024;
/// Members may use this much, however little other programs leave. Stopping them would not save the machine.
const LEAST_ROOM: u64 = 256;
/// What the executor itself takes of its container.
const EXECUTOR_SIZE: u64 = 24;
/// After a stop the host stays full for this long, as the others are most likely still growing.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// What one running member was measured to use.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The lease that runs it.
    pub lease: LeaseId,
    /// The member.
    pub member: Member,
    /// Its memory.
    pub used: u64,
}

/// The bounds that only the host itself can see.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surroundings {
    /// The machine's memory, of which other programs take their part.
    pub machine: Option<MachineMemory>,
    /// Past this, the kernel kills the executor with all its members.
    pub container_limit: Option<u64>,
}

/// A member to kill at once.
#[derive(Debug)]
pub struct Eviction {
    /// The lease that runs it.
    pub lease: LeaseId,
    /// The member.
    pub member: Member,
    /// Why, in words for the user.
    pub reason: String,
}

/// What follows from one round of readings.
#[derive(Debug)]
pub struct Decision {
    /// The members to kill.
    pub evictions: Vec<Eviction>,
    /// How much more the others may take before there is something to decide.
    pub headroom: u64,
    /// A member that is younger than this may well be stopped soon. Its output should wait, as what has been printed
    /// cannot be taken back.
    pub output_delay: Duration,
}

/// A reading, beside what its member has asked for.
#[derive(Clone, Copy)]
pub struct Weight {
    pub reading: Reading,
    pub request: u64,
}

impl Weight {
    fn usage(&self) -> MemoryUse {
        let excess = self.reading.used.saturating_sub(self.request);
        MemoryUse { used: self.reading.used, excess, worst_excess: excess, is_full: false }
    }
}

#[derive(Clone, Copy)]
struct Bound {
    /// Past this much use, a member is stopped.
    limit: u64,
    /// Past this much, no more start.
    near: u64,
}

impl Bound {
    const NONE: Bound = Bound { limit: u64::MAX, near: u64::MAX };

    /// For members that may use `room`, of something that has this `size`.
    fn new(size: u64, room: u64) -> Bound {
        let margin = (size / 20).min(LARGEST_MARGIN);
        Bound { limit: room.saturating_sub(margin), near: room.saturating_sub(2 * margin) }
    }
}

/// One executor's view of its host's memory.
pub struct Guard {
    capacity: u64,
    neighbours: MemoryUse,
    machine: Bound,
    running: BTreeMap<LeaseId, Weight>,
    /// What the members that have been stopped used, until they are gone.
    dying: BTreeMap<LeaseId, u64>,
    settles_at: Time,
    outlook: Outlook,
    reporter: Reporter,
}

impl Guard {
    pub fn new() -> Guard {
        Guard {
            capacity: 0,
            neighbours: MemoryUse::default(),
            machine: Bound::NONE,
            running: BTreeMap::new(),
            dying: BTreeMap::new(),
            settles_at: Time::default(),
            outlook: Outlook::default(),
            reporter: Reporter::default(),
        }
    }

    pub fn set_capacity(&mut self, capacity: u64) {
        self.capacity = capacity;
    }

    /// The scheduler keeps only those executors up to date that use something themselves.
    pub fn set_neighbours(&mut self, neighbours: MemoryUse) {
        if self.reporter.has_told_of_use() {
            self.neighbours = neighbours;
        }
    }

    /// Takes a reading of each member that is being measured.
    pub fn weigh(&mut self, weights: impl Iterator<Item = Weight>, around: Surroundings, now: Time) -> Decision {
        let by_lease = weights.map(|weight| (weight.reading.lease, weight));
        self.running = by_lease.filter(|(lease, _)| !self.dying.contains_key(lease)).collect();
        let ours = self.total().used + self.dying.values().sum::<u64>();
        self.machine = around.machine.map_or(Bound::NONE, |MachineMemory { total, available }| {
            let bound = Bound::new(total, ours + available);
            Bound { limit: bound.limit.max(LEAST_ROOM), near: bound.near.max(LEAST_ROOM) }
        });
        let container = around.container_limit.filter(|limit| *limit < self.capacity);
        let container = container.map_or(Bound::NONE, |limit| Bound::new(limit, limit.saturating_sub(EXECUTOR_SIZE)));

        let mut evictions = Vec::new();
        while let Some(eviction) = self.choose(container) {
            let used = self.running.remove(&eviction.lease).map_or(0, |weight| weight.reading.used);
            self.dying.insert(eviction.lease, used);
            self.settles_at = now + SETTLING_TIME;
            evictions.push(eviction);
        }

        let usage = self.usage(now);
        self.reporter.plan(usage, self.capacity, now);
        // Nothing joins a member that fills the host alone, and it is not stopped.
        let is_settled = usage.is_full && !self.has_company();
        let shared = if is_settled { u64::MAX } else { self.host().limit.min(self.machine.limit) };
        let headroom = shared.min(container.limit).saturating_sub(usage.used);
        self.outlook.note_use(usage.used, now);
        Decision { evictions, headroom, output_delay: self.outlook.output_delay(headroom, self.has_company(), now) }
    }

    /// The member that is furthest over its request, if it must be stopped.
    fn choose(&self, container: Bound) -> Option<Eviction> {
        let Weight { reading: Reading { lease, member, used }, request } =
            *self.running.values().max_by_key(|weight| (weight.usage().excess, weight.reading.used))?;
        let total = self.total();
        let is_over = used > request;
        // Otherwise another executor has the member to stop.
        let is_ours_to_stop = self.has_company() && total.worst_excess >= self.neighbours.worst_excess;
        let cause = if total.used > self.host().limit && is_over && is_ours_to_stop {
            format!("the members on its host had nearly all of its {} MiB", self.capacity)
        } else if total.used > self.machine.limit && is_ours_to_stop {
            "its machine had almost no memory left".into()
        } else if total.used > container.limit && is_over {
            "its container was near its limit".into()
        } else {
            return None;
        };
        Some(Eviction {
            lease,
            member,
            reason: format!("it used {used} MiB with {request} MiB requested, and {cause}"),
        })
    }

    fn host(&self) -> Bound {
        Bound::new(self.capacity, self.capacity.saturating_sub(self.neighbours.used))
    }

    fn has_company(&self) -> bool {
        self.running.len() > 1 || self.neighbours.used > 0
    }

    fn total(&self) -> MemoryUse {
        self.running.values().map(Weight::usage).fold(MemoryUse::default(), MemoryUse::merge)
    }

    fn usage(&self, now: Time) -> MemoryUse {
        let total = self.total();
        let is_short = now < self.settles_at || total.used > self.host().near.min(self.machine.near);
        MemoryUse { is_full: is_short && !self.running.is_empty(), ..total }
    }

    /// The lease's member has ended.
    pub fn remove(&mut self, lease: LeaseId, now: Time) {
        self.dying.remove(&lease);
        if self.running.remove(&lease).is_some() {
            self.reporter.plan(self.usage(now), self.capacity, now);
        }
    }

    /// What to tell the scheduler now, if anything.
    pub fn poll(&mut self, now: Time) -> Option<MemoryUse> {
        let usage = self.reporter.poll(now)?;
        if usage.is_none() {
            self.neighbours = MemoryUse::default();
        }
        Some(usage)
    }

    /// Plans to tell a restarted scheduler what the last one knew.
    pub fn repeat_report(&mut self, now: Time) {
        self.reporter.repeat(now);
    }

    /// When to poll.
    pub fn deadline(&self) -> Option<Time> {
        self.reporter.deadline()
    }
}
