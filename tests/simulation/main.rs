//! The core, the store, the Mesos session, the workers' registry, the scaler and the lease loop under faults, in virtual
//! time, from a seed.
//!
//! `SEEDS=1000..2000` chooses the seeds. With `TRACE=1` every step is printed.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

mod agents;
mod audit;
mod executor;
mod faults;
mod master;
mod memory;
mod needs;
#[path = "../scheduling/new_job.rs"]
mod new_job;
mod resources;
mod scheduler;
mod schedules;
mod sharing;
mod slurm;
mod users;
mod workers;
mod world;

use world::World;

fn run_seeds(default_seeds: &str, new_world: fn(u64) -> World) -> audit::Totals {
    let seeds = std::env::var("SEEDS").unwrap_or(default_seeds.into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is FIRST..END");
    let mut totals = audit::Totals::default();
    let mut failed = Vec::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        match std::panic::catch_unwind(|| new_world(seed).run()) {
            Ok(ran) => totals += ran,
            Err(_) => failed.push(seed),
        }
    }
    println!("{totals:?}");
    assert!(failed.is_empty(), "seeds {failed:?} failed; repeat one with SEEDS=N..N+1 TRACE=1");
    totals
}

#[test]
fn the_promises_hold_under_every_fault() {
    run_seeds("0..500", World::new);
}

#[test]
fn a_seed_decides_everything_and_the_faults_do_harm() {
    let run = || (0..60).map(|seed| World::new(seed).run()).collect::<Vec<_>>();
    let runs = run();
    assert_eq!(runs, run());
    let harms = [
        "reruns",
        "adoptions",
        "executors that outlive their server",
        "host faults",
        "unstartable attempts",
        "members of silent executors",
        "memory stops",
    ];
    let changes = [
        "races won",
        "halts",
        "jobs reopened",
        "members reopened",
        "members left dropped",
        "jobs grown",
        "cancels and skips",
    ];
    let workloads = ["members appended", "children cancelled", "members that need no resources"];
    let workflows = [
        "members that start before an earlier job ends",
        "members that start after a failed job",
        "members skipped",
        "skipped members brought back",
        "members reused",
        "jobs cut short",
    ];
    let sharing = ["updates", "holds", "jobs removed", "turns before another owner's earlier job"];
    let resources = [
        "steps with all of a host's gpus in use",
        "rounds with a job that waits for gpus",
        "rounds with a job kept off a reserved host",
    ];
    for what in harms.into_iter().chain(changes).chain(workloads).chain(workflows).chain(sharing).chain(resources) {
        assert!(runs.iter().any(|totals| totals.of(what) > 0), "no seed has {what}");
    }
}
