//! A model of Slurm, from which the real scaler orders pilots.
//!
//! Allocations wait in a queue, may die at their start, are preempted, and reach their time limit.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::host::Eviction;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::LOCAL;
use anagrammer_scheduler::pilots::{Fleet, News, Order, Output, Policy, Refusal, Scaler};
use rand::RngExt;

use crate::agents::Agent;
use crate::audit::Totals;
use crate::executor::Health;
use crate::resources::GPUS;
use crate::workers::Worker;
use crate::world::World;

const ROUND: Duration = Duration::from_millis(250);
/// While there are no allocations, or a long freeze holds them up, little can happen between rounds.
const SLOW_ROUND: Duration = Duration::from_secs(2);
const MOST_PENDING: usize = 6;
const MEBIBYTES_PER_CPU: f64 = 512.0;

enum Allocation {
    Pending { size: Resources, starts: Time },
    Running { worker: usize, ends: Time },
}

pub struct Slurm {
    policy: Policy,
    node: Resources,
    time_limit: Duration,
    allocations: BTreeMap<String, Allocation>,
    /// Those that have ended since the last `squeue`.
    ended: Vec<String>,
    /// The scaler, with the run of the scheduler that it belongs to.
    fleet: Option<(u64, Fleet)>,
    pub next_round: Time,
}

impl Slurm {
    pub fn is_empty(&self) -> bool {
        self.allocations.is_empty()
    }

    /// What `squeue` says.
    fn look(&mut self) -> Vec<News> {
        let open = self.allocations.iter().map(|(name, allocation)| match allocation {
            Allocation::Pending { .. } => News::Pending(name.clone(), None),
            Allocation::Running { .. } => News::Running(name.clone()),
        });
        open.chain(self.ended.drain(..).map(|name| News::Ended(name, "it has ended".into()))).collect()
    }
}

impl World {
    /// A stormy world that has Slurm too. In every other one, nothing else has any cpus.
    fn with_slurm(seed: u64) -> World {
        let mut world = World::new(seed);
        if seed.is_multiple_of(2) {
            world.agents = vec![Agent::new(0, Health::default())];
            for worker in &mut world.workers {
                *worker = Worker::new(if worker.is_local() { LOCAL } else { worker.name() }, 0, Health::default());
            }
        }
        let random = &mut world.random;
        let idle_limit = Some(Duration::from_secs([1, 30][random.random_range(0..2)]));
        world.slurm = Some(Slurm {
            policy: Policy { name: "Slurm".into(), max_workers: random.random_range(1..9), idle_limit },
            node: Resources::new(random.random_range(2..6).into(), 4096.0, GPUS.into()),
            time_limit: Duration::from_secs([15, 40, 600][random.random_range(0..3)]),
            allocations: BTreeMap::new(),
            ended: Vec::new(),
            fleet: None,
            next_round: world.now,
        });
        world
    }

    pub fn run_slurm(&mut self) {
        let Some(mut slurm) = self.slurm.take_if(|slurm| slurm.next_round <= self.now) else { return };
        for (name, allocation) in std::mem::take(&mut slurm.allocations) {
            match self.advance(&name, allocation, slurm.time_limit) {
                Some(allocation) => _ = slurm.allocations.insert(name, allocation),
                None => slurm.ended.push(name),
            }
        }
        self.drive_scaler(&mut slurm);

        let pending = slurm.allocations.values().filter(|one| matches!(one, Allocation::Pending { .. })).count();
        assert!(pending <= MOST_PENDING, "{pending} allocations are pending at once");
        assert!(slurm.allocations.len() <= slurm.policy.max_workers, "there are more allocations than allowed");
        slurm.next_round = self.now + if slurm.is_empty() { SLOW_ROUND } else { ROUND };
        self.slurm = Some(slurm);
    }

    /// Gives `None` if the allocation is over.
    fn advance(&mut self, name: &str, allocation: Allocation, time_limit: Duration) -> Option<Allocation> {
        match allocation {
            Allocation::Pending { starts, .. } if starts > self.now => return Some(allocation),
            Allocation::Pending { .. } if self.unlucky(0.1) => self.audit.totals.count("pilots dead at start", 1),
            Allocation::Pending { size, .. } => {
                let ends = self.now + time_limit;
                self.workers.push(Worker::pilot(name, size, ends));
                self.connect_worker(self.workers.len() - 1);
                return Some(Allocation::Running { worker: self.workers.len() - 1, ends });
            }
            Allocation::Running { worker, .. } if self.workers[worker].is_gone => {}
            Allocation::Running { worker, ends } if ends <= self.now => self.evict_worker(worker, Eviction::TimeUp),
            Allocation::Running { worker, .. } if self.unlucky(0.01) => self.evict_worker(worker, Eviction::Terminated),
            Allocation::Running { .. } => return Some(allocation),
        }
        None
    }

    /// One round of the server's driver.
    fn drive_scaler(&mut self, slurm: &mut Slurm) {
        let now = self.now;
        let Some(scheduler) = &mut self.scheduler else { return };
        scheduler.is_dirty = true;
        let (run, needs, hosts) = (scheduler.run, scheduler.core.needs(), scheduler.core.pilot_hosts());
        let mut news = Vec::new();
        let mut fleet = match slurm.fleet.take() {
            Some((former, fleet)) if former == run => fleet,
            _ => {
                self.audit.totals.count("allocations adopted", slurm.allocations.len() as u64);
                news.extend(slurm.look().into_iter().chain([News::Ready]));
                Fleet { scalers: vec![Scaler::new(slurm.policy.clone())], is_persistent: true }
            }
        };
        if self.random.random_bool(0.1) {
            news.extend(slurm.look());
        }
        assert_eq!(fleet.hopeless_jobs(&needs), [], "every member fits in the time limit");

        let scaler = &mut fleet.scalers[0];
        news.into_iter().for_each(|news| scaler.hear(news, now));
        scaler.observe(&needs, &hosts, now);
        while let Some(output) = scaler.poll() {
            match output {
                Output::Order(Order::Start(size)) => {
                    assert!(!needs.is_empty(), "an allocation is asked for though nothing waits");
                    scaler.hear(self.sbatch(slurm, size), now);
                }
                Output::Order(Order::Stop(names)) => names.iter().for_each(|name| self.scancel(slurm, name)),
                Output::Retire(agent) => self.scheduler.as_mut().unwrap().core.retire(agent),
                Output::Warn(_) => {}
            }
        }
        slurm.fleet = Some((run, fleet));
    }

    fn sbatch(&mut self, slurm: &mut Slurm, asked: Resources) -> News {
        if self.unlucky(0.05) {
            return News::Refused(Refusal::ForNow("the controller is away".into()));
        }
        let [cpus, mebibytes, gpus] = asked.amounts();
        let size = Resources::new(cpus.ceil(), mebibytes.max(cpus.ceil() * MEBIBYTES_PER_CPU), gpus);
        if !size.fits_in(slurm.node) {
            self.audit.totals.count("requests too large", 1);
            return News::Refused(Refusal::AtThisSize("no node is that large".into()));
        }
        let name = format!("slurm:{}", self.serial());
        let longest_wait = if self.random.random_bool(0.2) { 30_000 } else { 1000 };
        slurm.allocations.insert(name.clone(), Allocation::Pending { size, starts: self.delay(longest_wait) });
        News::Asked(name)
    }

    fn scancel(&mut self, slurm: &mut Slurm, name: &str) {
        match slurm.allocations.remove(name) {
            Some(Allocation::Pending { .. }) => self.audit.totals.count("requests withdrawn", 1),
            Some(Allocation::Running { worker, .. }) => {
                let is_idle = |(id, executor): (_, &crate::executor::Executor)| {
                    self.audit.is_excused(id) || executor.running().next().is_none()
                };
                let mut executors = self.workers[worker].executors.iter().map(|(id, executor)| (*id, executor));
                assert!(executors.all(is_idle), "{name} is given back while it runs a member");
                self.audit.totals.count("allocations given back", 1);
                self.evict_worker(worker, Eviction::Terminated);
            }
            None => {}
        }
    }
}

#[test]
fn the_promises_hold_on_slurm() {
    let totals: Totals = crate::run_seeds("0..200", World::with_slurm);
    let events = [
        "pilots dead at start",
        "allocations adopted",
        "requests too large",
        "requests withdrawn",
        "allocations given back",
        "members evicted",
    ];
    for what in events {
        assert!(totals.of(what) > 0 || std::env::var_os("SEEDS").is_some(), "no seed has {what}");
    }
}
