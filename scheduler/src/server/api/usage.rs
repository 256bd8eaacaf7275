//! Where a job's time and memory went: its attempts, summed up by host and over time.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::api::AttemptOutcome;
use anagrammer_proto::time::Time;
use axum::Json;
use axum::extract::{Path, State};
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{READS, ranges};
use super::{Context, Reply};
use crate::store::Run;

/// The job's time is cut into so many slices.
const SLICES: usize = 100;
const HOSTS_SHOWN: usize = 50;
/// With more attempts than this, only the hosts' slices are given.
const MOST_SPANS: usize = 1000;

/// What a job's attempts have used. Times are seconds from the job's start.
#[derive(Default, Serialize, JsonSchema)]
pub struct Usage {
    /// From the job's start until its end, or until now.
    seconds: f64,
    /// How many attempts have run, or run now.
    attempts: u64,
    /// The sum of their times.
    member_seconds: f64,
    /// The sum of the cpu times of those that are over.
    cpu_seconds: f64,
    /// The fifty hosts that have worked the longest.
    hosts: Vec<HostUsage>,
    /// How many hosts have worked.
    host_count: usize,
    /// Each attempt, if there are at most a thousand.
    spans: Vec<Span>,
    /// How many attempts had a peak of memory up to each power of two, in MiB.
    peaks: BTreeMap<u64, u64>,
    /// The attempt that took the longest.
    slowest: Option<Span>,
    /// The attempt that used the most memory.
    largest: Option<Span>,
    #[serde(skip)]
    by_host: BTreeMap<String, HostUsage>,
}

#[derive(Serialize, JsonSchema)]
struct HostUsage {
    host: String,
    attempts: u64,
    member_seconds: f64,
    /// For each hundredth of the job's time, how many members ran there on average.
    running: Vec<f32>,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Span {
    member: u32,
    host: String,
    /// It has none while it runs.
    outcome: Option<AttemptOutcome>,
    start: f64,
    seconds: f64,
    peak_mib: Option<f64>,
}

impl Usage {
    fn add(&mut self, run: Run, began: Time) {
        // A host's clock may differ from the server's.
        let start = (run.started - began).as_secs_f64().min(self.seconds - run.seconds).max(0.0);
        let Run { member, host, outcome, seconds, peak_mib, .. } = run;
        let span = || Span { member, host: host.into(), outcome, start, seconds, peak_mib };
        self.attempts += 1;
        self.member_seconds += seconds;
        self.cpu_seconds += run.cpu_seconds.unwrap_or(0.0);
        if self.spans.len() <= MOST_SPANS {
            self.spans.push(span());
        }
        self.note_records(seconds, peak_mib, span);
        if let Some(peak) = peak_mib {
            *self.peaks.entry((peak.ceil() as u64).next_power_of_two()).or_default() += 1;
        }

        let slice = self.seconds / SLICES as f64;
        let own = self.host(host);
        own.attempts += 1;
        own.member_seconds += seconds;
        let (first, last) = (start / slice, (start + seconds) / slice);
        for (at, running) in own.running.iter_mut().enumerate().take(last.ceil() as usize).skip(first as usize) {
            *running += (last.min(at as f64 + 1.0) - first.max(at as f64)) as f32;
        }
    }

    fn note_records(&mut self, seconds: f64, peak_mib: Option<f64>, span: impl Fn() -> Span) {
        if self.slowest.as_ref().is_none_or(|slowest| seconds > slowest.seconds) {
            self.slowest = Some(span());
        }
        if peak_mib > self.largest.as_ref().and_then(|largest| largest.peak_mib) {
            self.largest = Some(span());
        }
    }

    fn host(&mut self, host: &str) -> &mut HostUsage {
        let new = || HostUsage { host: host.into(), attempts: 0, member_seconds: 0.0, running: vec![0.0; SLICES] };
        self.by_host.entry(host.into()).or_insert_with(new)
    }

    fn merge(&mut self, other: Usage) {
        self.attempts += other.attempts;
        self.member_seconds += other.member_seconds;
        self.cpu_seconds += other.cpu_seconds;
        self.spans.extend(other.spans);
        self.spans.truncate(MOST_SPANS + 1);
        for record in other.slowest.iter().chain(&other.largest) {
            self.note_records(record.seconds, record.peak_mib, || record.clone());
        }
        other.peaks.into_iter().for_each(|(mebibytes, count)| *self.peaks.entry(mebibytes).or_default() += count);
        for (host, theirs) in other.by_host {
            let own = self.host(&host);
            own.attempts += theirs.attempts;
            own.member_seconds += theirs.member_seconds;
            own.running.iter_mut().zip(theirs.running).for_each(|(own, theirs)| *own += theirs);
        }
    }

    fn finish(mut self) -> Usage {
        self.hosts = std::mem::take(&mut self.by_host).into_values().collect();
        self.host_count = self.hosts.len();
        self.hosts.sort_by(|a, b| b.member_seconds.total_cmp(&a.member_seconds));
        self.hosts.truncate(HOSTS_SHOWN);
        self.hosts.sort_by(|a, b| a.host.cmp(&b.host));
        if self.spans.len() > MOST_SPANS {
            self.spans.clear();
        }
        self
    }
}

pub async fn show(State(app): Context, Path(reference): Path<String>) -> Reply<Usage> {
    let id = app.find(reference).await?;
    let read = app.read(move |reader| Ok((reader.job_snapshot(id)?, reader.started(id)?, reader.ended(id)?)));
    let (snapshot, Some(began), ended) = read.await? else { return Ok(Json(Usage::default())) };
    let total = snapshot.job.counts.total;
    let seconds = (ended.unwrap_or_else(Time::now) - began).as_secs_f64().max(1e-6);
    let snapshot = Arc::new(snapshot);
    let read = |members| {
        let snapshot = snapshot.clone();
        app.read(move |reader| {
            let mut part = Usage { seconds, ..Usage::default() };
            reader.each_run(&snapshot, members, |run| part.add(run, began)).map(|()| part)
        })
    };
    let mut parts = ranges(total).map(read).buffered(READS);
    let mut usage = Usage { seconds, ..Usage::default() };
    while let Some(part) = parts.next().await {
        usage.merge(part?);
    }
    Ok(Json(usage.finish()))
}
