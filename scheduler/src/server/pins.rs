//! The jobs that clients are waiting for or reading, which must not be pruned under them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;
use parking_lot::Mutex;

/// Bridges the gap between two requests of one client, and lets clients come back after a restart.
const LINGER: Duration = Duration::from_secs(2);

/// Ranges of ids, each from its first to its last.
type Ranges = Vec<(JobId, JobId)>;

/// All pins of a server. Clones share them.
#[derive(Clone)]
pub struct Pins(Arc<Mutex<Table>>);

struct Table {
    next_key: u64,
    open: HashMap<u64, Ranges>,
    /// In the order of their release.
    lingering: VecDeque<(Instant, Ranges)>,
}

/// Keeps its jobs until shortly after it is dropped.
pub struct JobPin {
    pins: Pins,
    key: u64,
}

impl Default for Pins {
    fn default() -> Pins {
        let every_job = vec![(JobId(0), JobId(u64::MAX))];
        let table = Table { next_key: 0, open: HashMap::new(), lingering: [(Instant::now(), every_job)].into() };
        Pins(Arc::new(Mutex::new(table)))
    }
}

impl Pins {
    /// Pins one job.
    pub fn pin(&self, job: JobId) -> JobPin {
        self.pin_ranges(vec![(job, job)])
    }

    /// Pins the jobs from the first of each pair to the second.
    pub fn pin_ranges(&self, ranges: Ranges) -> JobPin {
        let mut table = self.0.lock();
        let key = table.next_key;
        table.next_key += 1;
        table.open.insert(key, ranges);
        JobPin { pins: self.clone(), key }
    }

    /// Tells whether a job was pinned at the time of this call.
    pub fn snapshot(&self) -> impl Fn(JobId) -> bool + use<> {
        let mut table = self.0.lock();
        table.expire();
        let lingering = table.lingering.iter().map(|(_, ranges)| ranges);
        let mut ranges: Ranges = table.open.values().chain(lingering).flatten().copied().collect();
        drop(table);
        ranges.sort_unstable();
        // Each range is stretched to the furthest end so far, so that one search finds the answer.
        let mut furthest = JobId(0);
        for (_, last) in &mut ranges {
            furthest = furthest.max(*last);
            *last = furthest;
        }
        move |job| {
            let begun = ranges.partition_point(|(first, _)| *first <= job);
            ranges[..begun].last().is_some_and(|(_, last)| job <= *last)
        }
    }
}

impl Table {
    fn expire(&mut self) {
        while self.lingering.pop_front_if(|(released, _)| released.elapsed() > LINGER).is_some() {}
    }
}

impl Drop for JobPin {
    fn drop(&mut self) {
        let mut table = self.pins.0.lock();
        table.expire();
        if let Some(ranges) = table.open.remove(&self.key) {
            table.lingering.push_back((Instant::now(), ranges));
        }
    }
}
