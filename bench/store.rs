//! How fast the store records the results of arrays, with every commit synced to the disk.
//!
//! The records are those of the real core, on a model of a large cluster. The state goes in the temporary folder.

#![allow(clippy::restriction, reason = "a benchmark may panic")]

#[path = "../tests/scheduling/cluster_model.rs"]
#[expect(dead_code, reason = "the core's own figures are for bench/scale.rs")]
mod cluster_model;
#[path = "../tests/scheduling/new_job.rs"]
mod new_job;

use std::time::{Duration, Instant};

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::core::{Items, Job, Record};
use anagrammer_scheduler::store::{Reader, StateFolder, Store};
use cluster_model::Model;
use new_job::new_job;

/// The same as the program's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AGENTS: usize = 10_000;
const JOBS: u64 = 2000;
const MEMBERS: u32 = 1000;
const RESULTS: u64 = 1_000_000;
const TARGET: f64 = 200_000.0;

/// The core's records, round after round.
struct Recording {
    records: Vec<Record>,
    rounds: Vec<RoundEnd>,
}

/// How many records and results there were up to the end of a round.
struct RoundEnd {
    records: usize,
    results: usize,
}

fn record_the_core() -> Recording {
    let mut recording = Recording { records: Vec::new(), rounds: Vec::new() };
    let mut results = 0;
    Model::new(AGENTS, JOBS, MEMBERS).run_until(RESULTS, |round| {
        results += round.iter().filter(|record| matches!(record, Record::Attempted(_))).count();
        recording.records.extend_from_slice(round);
        recording.rounds.push(RoundEnd { records: recording.records.len(), results });
    });
    recording
}

fn store_with_jobs(folder: &StateFolder) -> anyhow::Result<Store> {
    let items = Items::Range { first: 0, step: 1, count: MEMBERS, width: 0 };
    let job = Job::new(ExecutorKind::Generic, "array", Resources::new(1.0, 128.0, 0.0), Json::of(&()), items);
    let mut store = Store::open(folder.clone())?;
    store.commit(&[], vec![(0..JOBS).map(|_| new_job(job.clone())).collect()])?;
    Ok(store)
}

/// Results arrive at a steady rate, and each commit takes all the rounds that have arrived, as in the server.
/// Without a rate, each round is a commit of its own.
fn replay(recording: &Recording, store: &mut Store, rate: Option<f64>) -> anyhow::Result<()> {
    let arrival = |round: &RoundEnd| Duration::from_secs_f64(rate.map_or(0.0, |rate| round.results as f64 / rate));
    let mut rounds = &recording.rounds[..];
    let mut stored = 0;
    let mut commits = Vec::new();
    let began = Instant::now();
    while let Some(next) = rounds.first() {
        std::thread::sleep(arrival(next).saturating_sub(began.elapsed()));
        let now = began.elapsed();
        let arrived = if rate.is_some() { rounds.partition_point(|round| arrival(round) <= now).max(1) } else { 1 };
        let end = rounds[arrived - 1].records;
        store.record(&recording.records[stored..end])?;
        commits.push(began.elapsed() - now);
        stored = end;
        rounds = &rounds[arrived..];
    }
    let achieved = recording.rounds.last().unwrap().results as f64 / began.elapsed().as_secs_f64();
    commits.sort();
    let median = commits[commits.len() / 2];
    let (load, verdict) = match rate {
        None => ("one commit a round".into(), String::new()),
        Some(rate) => {
            let verdict = if achieved >= TARGET { "met" } else { "MISSED" };
            (format!("{rate} results/s offered"), format!("; target {TARGET}: {verdict}"))
        }
    };
    println!("{load}: {achieved:.0} results/s in {} commits, median {median:.1?}{verdict}", commits.len());
    Ok(())
}

fn read_back(folder: &StateFolder) -> anyhow::Result<()> {
    let reader = Reader::open(folder)?;
    let began = Instant::now();
    let mut count = 0;
    for job in (1..=JOBS).map(JobId) {
        let mut page = reader.results(job, 0, 500)?;
        while let Some(last) = page.last() {
            count += page.len();
            page = reader.results(job, last.cursor, 500)?;
        }
    }
    println!("read back in the order stored: {:.0} results/s", count as f64 / began.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let recording = record_the_core();
    for rate in [None, Some(1.25 * TARGET), Some(5.0 * TARGET)] {
        let root = tempfile::tempdir()?;
        let folder = StateFolder::new(root.path().into());
        replay(&recording, &mut store_with_jobs(&folder)?, rate.map(f64::round))?;
        if rate.is_none() {
            read_back(&folder)?;
        }
    }
    Ok(())
}
