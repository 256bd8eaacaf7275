//! Measures the members in a [`Meter`], and carries out what the guard decides.

use std::time::{Duration, Instant};

use anagrammer_unix::limits;
use anagrammer_unix::usage::{MachineMemory, thread_cpu};

use super::footprint::Footprint;
use super::meter::{Kill, Meter};
use super::trees::Trees;
use super::{Decision, Eviction, Reading, Surroundings};

const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Few programs take more MiB in a second, on one cpu. The kernel has to clear each page.
const FASTEST_GROWTH: u64 = 4096;
/// More cpus than this add little, as they share the way to the memory.
const MOST_CPUS: usize = 16;
/// A pause is so many times as long as a round takes: the first while there is room, and the second at the least.
const CALM_RATIO: u32 = 50;
const URGENT_RATIO: u32 = 4;

/// Samples whenever there are members, and gives each round's readings to `decide`.
pub fn sample_for_ever(meter: &Meter, mut decide: impl FnMut(&[Reading], Surroundings) -> Decision) {
    let mut trees = Trees::default();
    let mut pace = Pace { last_round: Instant::now(), safe_pause: Duration::ZERO, costs: [Duration::ZERO; 2] };
    let mut growth = None;
    loop {
        pace.wait(meter);
        let cpu_before = thread_cpu();
        let Round { readings, headroom } = measure(meter, &mut trees);
        let container_limit = limits::container_memory().map(|bytes| bytes >> 20);
        let decision = decide(&readings, Surroundings { machine: MachineMemory::read(), container_limit });
        for Eviction { lease, member, reason } in decision.evictions {
            if let Some(watched) = meter.watched.lock().get_mut(&lease).filter(|watched| watched.member == member) {
                watched.kill(Kill::Evicted(reason));
            }
        }
        *meter.output_delay.lock() = decision.output_delay;

        let growth = *growth.get_or_insert_with(fastest_growth);
        pace = Pace {
            last_round: Instant::now(),
            safe_pause: Duration::from_millis(headroom.min(decision.headroom).saturating_mul(1000) / growth),
            costs: [thread_cpu() - cpu_before, pace.costs[0]],
        };
    }
}

/// How many MiB all members together could take in a second.
fn fastest_growth() -> u64 {
    FASTEST_GROWTH * std::thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST_CPUS)) as u64
}

/// What decides when the next round is.
struct Pace {
    last_round: Instant,
    /// In this time the members cannot use up their headroom.
    safe_pause: Duration,
    /// The cpu time of the last two rounds. One alone may be high, as when it met many new processes.
    costs: [Duration; 2],
}

impl Pace {
    /// Returns when there are members, and a round is due.
    fn wait(&self, meter: &Meter) {
        let mut watched = meter.watched.lock();
        loop {
            let Some(youngest) = watched.values().map(|member| member.began).max() else {
                meter.member_added.wait(&mut watched);
                continue;
            };
            let due = self.last_round + self.pause(youngest);
            if due <= Instant::now() {
                return;
            }
            meter.member_added.wait_until(&mut watched, due);
        }
    }

    /// A young member is sampled more often, so that a short life has samples too.
    fn pause(&self, youngest: Instant) -> Duration {
        let cost = self.costs[0].min(self.costs[1]);
        let age = self.last_round.saturating_duration_since(youngest);
        let calm = (age / 2).min(LONGEST_PAUSE).max(cost * CALM_RATIO);
        calm.min(self.safe_pause).max(cost * URGENT_RATIO).max(SHORTEST_PAUSE)
    }
}

struct Round {
    readings: Vec<Reading>,
    /// The fewest MiB that any member has left below its hard limit.
    headroom: u64,
}

/// Samples each member, and kills those that are over their hard limits. No lock is held while /proc is read.
fn measure(meter: &Meter, trees: &mut Trees) -> Round {
    let (leases, roots): (Vec<_>, Vec<_>) =
        meter.watched.lock().iter().map(|(lease, watched)| (*lease, watched.root.clone())).unzip();
    let mut found = trees.find(&roots);
    let mut round = Round { readings: Vec::new(), headroom: u64::MAX };
    for (lease, root) in leases.into_iter().zip(roots) {
        let Some(processes) = found.remove(&root.id) else { continue };
        let footprint = Footprint::measure(&processes);
        let mut all = meter.watched.lock();
        let Some(watched) = all.get_mut(&lease).filter(|watched| watched.root.id == root.id) else { continue };
        watched.processes = processes;
        watched.samples.add(footprint);
        match watched.limit_kib.map(|limit| limit.checked_sub(footprint.used_kib)) {
            Some(None) => watched.kill(Kill::OverLimit),
            Some(Some(left)) => round.headroom = round.headroom.min(left >> 10),
            None => {}
        }
        if watched.killed.is_none() {
            round.readings.push(Reading { lease, member: watched.member, used: footprint.used_kib >> 10 });
        }
    }
    round
}
