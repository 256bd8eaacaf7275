//! The core's speed and memory, and the master's load, on a model of a large cluster.
//!
//! usage: scale [AGENTS JOBS MEMBERS | sharing]

#![allow(clippy::restriction, reason = "a benchmark may panic")]

#[path = "../tests/scheduling/cluster_model.rs"]
mod cluster_model;

use anagrammer_scheduler::core::Job;
use anyhow::Context;
use cluster_model::{Model, SLOTS};

/// The same as the program's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_RUN: u64 = 3_000_000;
const OWNERS: u64 = 1000;

/// What the process has in RAM, so the allocator's waste is counted too.
fn resident_bytes() -> anyhow::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("the kernel gives no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}

/// Each job has a name and a spec of its own. Run this first, as memory that has been freed would be used again.
fn memory(jobs: u64) -> anyhow::Result<()> {
    let before = resident_bytes()?;
    let _model = Model::new(0, jobs, 1);
    let each = (resident_bytes()? - before) / jobs;
    println!(
        "{jobs} queued single jobs: {each} bytes each; target 250: {}",
        if each <= 250 { "met" } else { "MISSED" }
    );
    Ok(())
}

fn core(agents: usize, jobs: u64, members: u32) {
    let figures = Model::new(agents, jobs, members).run_until(MOST_RUN.min(jobs * u64::from(members)), |_| {});
    let rate = figures.placed as f64 / figures.in_core.as_secs_f64();
    let busy = 100 * figures.finished as usize / (figures.seconds * agents * SLOTS);
    let calls = figures.calls / figures.seconds;
    let most_calls = figures.most_calls_in_a_second;
    let verdict = match agents {
        ..10_000 => "",
        _ if rate >= 500_000.0 && most_calls <= 2000 => "; targets 500000 and 2000: met",
        _ => "; targets 500000 and 2000: MISSED",
    };
    println!(
        "{agents:>6} agents, {jobs:>8} jobs of {members:>4}: {rate:>8.0} placements/s, slots {busy}% busy, \
         calls/s {calls} on average and {most_calls} at most{verdict}"
    );
}

/// What a placement costs when the jobs are those of many owners, in one queue or each in their own.
fn sharing(agents: usize, jobs: u64, members: u32) {
    let nanos = |owners: u64, queues: u64| {
        let share_out = |number: u64, job: &mut Job| {
            job.request.owner = format!("owner {}", number % owners).into();
            job.request.queue = format!("queue {}", number % queues).into();
        };
        let figures = Model::with_jobs(agents, jobs, members, share_out).run_until(MOST_RUN / 3, |_| {});
        figures.in_core.as_nanos() as f64 / figures.placed as f64
    };
    let alone = nanos(1, 1);
    println!("{agents:>6} agents, {jobs:>8} jobs of {members:>4}: {alone:.0} ns a placement with one owner");
    for queues in [1, OWNERS] {
        let ratio = nanos(OWNERS, queues) / alone;
        let verdict = if ratio <= 2.0 { "met" } else { "MISSED" };
        println!("        {ratio:.2} times that with {OWNERS} owners in {queues} queues; target 2: {verdict}");
    }
}

fn all_sharing() {
    sharing(100, 10_000, 1000);
    sharing(10_000, 10_000, 1000);
    sharing(10_000, 1_000_000, 1);
}

fn main() -> anyhow::Result<()> {
    if let [_, agents, jobs, members] = &Vec::from_iter(std::env::args())[..] {
        core(agents.parse()?, jobs.parse()?, members.parse()?);
        return Ok(());
    }
    if std::env::args().nth(1).is_some_and(|part| part == "sharing") {
        all_sharing();
        return Ok(());
    }
    memory(3_000_000)?;
    for agents in [100, 1000, 10_000] {
        core(agents, 10_000, 1000);
    }
    core(10_000, 3000, 1000);
    core(10_000, 3_000_000, 1);
    core(10_000, 10_000_000, 1);
    all_sharing();
    Ok(())
}
