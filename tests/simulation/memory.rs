//! Members that use memory, and what must hold when there is not enough. Every host but a pilot has 1,024 MiB.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_executors::lease_loop::{LeaseLoop, Work};
use anagrammer_executors::memory::{Eviction, Reading, Surroundings};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{ExecutorKind, JobId, Json, Member, Outcome};
use anagrammer_proto::lease::{LeaseId, Order, ToExecutor};
use anagrammer_proto::memory::MemoryGrant;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{Items, Job};
use rand::RngExt;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::audit::{Audit, Totals};
use crate::executor::{Health, Program, Spec};
use crate::new_job::new_job;
use crate::workers::Worker;
use crate::world::World;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// A member takes its memory evenly over so many milliseconds.
const GROWTH_MILLIS: u64 = 600;

/// The MiB that a job's members come to use.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Appetite {
    first: u64,
    others: u64,
}

impl Appetite {
    pub fn random(random: &mut StdRng) -> Appetite {
        if random.random_bool(0.7) {
            return Appetite::default();
        }
        let mut size = || [20, 400, 700, 1500][random.random_range(0..4)];
        Appetite { first: size(), others: size() }
    }
}

struct Consumer {
    member: Member,
    began: Time,
    peak: u64,
}

/// The memory of one executor's members.
#[derive(Default)]
pub struct Memory {
    grants: BTreeMap<LeaseId, MemoryGrant>,
    consumers: BTreeMap<LeaseId, Consumer>,
    has_had_neighbours: bool,
    next_sample: Time,
}

fn result(mebibytes: u64) -> Json {
    Json::of(&CommandResult { peak_kib: Some(mebibytes << 10), ..CommandResult::default() })
}

impl Memory {
    pub fn overhear(&mut self, message: &ToExecutor) {
        if let ToExecutor::Grant(grant) = message {
            self.grants.insert(grant.lease, grant.memory);
        } else if let ToExecutor::Orders(orders) = message {
            let names_any = |order: &Order| matches!(order, Order::Neighbours(usage) if usage.used > 0);
            self.has_had_neighbours |= orders.items.iter().any(names_any);
        }
    }

    /// Gives the result that the member has if it runs to its end.
    pub fn start(&mut self, work: &Work, appetite: Appetite, audit: &mut Audit, now: Time) -> Json {
        let Work { lease, member, .. } = *work;
        let MemoryGrant { request, capacity } = self.grants[&lease];
        let seen = audit.members[&member].stopped_at;
        assert!(request >= seen.min(capacity), "{member:?} was stopped at {seen} MiB, and now gets {request}");
        let peak = if member.index == 0 { appetite.first } else { appetite.others };
        if peak > 0 && request > 0 {
            let is_beside_another = !self.consumers.is_empty() && audit.totals.of("memory stops") > 0;
            audit.totals.count("starts beside another after a memory stop", is_beside_another.into());
            self.consumers.insert(lease, Consumer { member, began: now, peak });
        }
        result(peak)
    }

    pub fn end(&mut self, lease: LeaseId) {
        self.consumers.remove(&lease);
    }

    pub fn deadline(&self) -> Option<Time> {
        (!self.consumers.is_empty()).then_some(self.next_sample)
    }

    /// Gives the members that are stopped, with their outcomes.
    pub fn sample(&mut self, machine: &mut LeaseLoop, now: Time) -> Vec<(LeaseId, Member, Outcome)> {
        if self.deadline().is_none_or(|at| now < at) {
            return Vec::new();
        }
        self.next_sample = now + SAMPLE_INTERVAL;
        let used = |consumer: &Consumer| {
            consumer.peak * ((now - consumer.began).as_millis() as u64).min(GROWTH_MILLIS) / GROWTH_MILLIS
        };
        let read =
            |(&lease, consumer): (_, &Consumer)| Reading { lease, member: consumer.member, used: used(consumer) };
        let readings = Vec::from_iter(self.consumers.iter().map(read));
        let mut stopped = Vec::new();
        for Eviction { lease, member, .. } in machine.weigh(&readings, Surroundings::default(), now).evictions {
            let excess = |lease: &LeaseId| used(&self.consumers[lease]).saturating_sub(self.grants[lease].request);
            let worst = self.consumers.keys().map(excess).max().unwrap();
            assert!(worst > 0 && excess(&lease) == worst, "{member:?} is not the furthest over its request");
            assert!(self.consumers.len() > 1 || self.has_had_neighbours, "{member:?} is its host's only member");
            let seen = used(&self.consumers.remove(&lease).unwrap());
            stopped.push((lease, member, Outcome::OutOfMemory(result(seen))));
        }
        let left: u64 = self.consumers.values().map(used).sum();
        let capacity = self.grants.values().map(|grant| grant.capacity).fold(1024, u64::max);
        assert!(left <= capacity || self.consumers.len() == 1 || self.has_had_neighbours, "the host has run out");
        stopped
    }
}

/// Runs members of 2 s on one host of eight cpus: a worker, and then a Mesos agent. All must succeed.
fn run_on_each_source(members: u32, appetite: Appetite) -> [Totals; 2] {
    let on_worker = World::calm(Vec::new(), vec![Worker::new("worker", 8, Health::default())]);
    let on_agent = World::calm(vec![Agent::new(8, Health::default())], Vec::new());
    [on_worker, on_agent].map(|mut world| {
        let spec = Json::of(&Spec { job: 1, program: Program::Everywhere, appetite });
        let items = Items::List((0..members).map(|_| "2000").collect());
        let job = Job::new(ExecutorKind::Generic, "job", Resources::new(1.0, 128.0, 0.0), spec, items);
        world.audit.acknowledged(JobId(1), job.clone(), Vec::new());
        world.store.commit(&[], vec![vec![new_job(job)]]).unwrap().remove(0).unwrap();
        world.run()
    })
}

#[test]
fn members_of_400_mib_come_to_run_two_at_a_time() {
    for totals in run_on_each_source(12, Appetite { first: 400, others: 400 }) {
        assert!((6..=8).contains(&totals.of("memory stops")), "{totals:?}");
        assert!(totals.of("starts beside another after a memory stop") >= 5, "{totals:?}");
    }
}

#[test]
fn a_member_larger_than_any_host_runs_alone_and_does_not_slow_the_rest() {
    for totals in run_on_each_source(24, Appetite { first: 1500, others: 20 }) {
        assert_eq!(totals.of("memory stops"), 1, "{totals:?}");
        assert!(totals.of("starts beside another after a memory stop") >= 14, "{totals:?}");
    }
}
