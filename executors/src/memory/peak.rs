//! An attempt's peak memory and cpu time, from two sources that each tell a part.
//!
//! Samples see all of a member's processes and tell files from the rest, but miss what happens between them. The kernel
//! misses no moment, but gives only the largest process, with its mapped files, and never less than the executor's size.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anagrammer_unix::usage::{Rusage, own_peak_kib};

use super::footprint::Footprint;

/// A member with more than a program's usual libraries mapped may have had any amount more between two samples.
const USUAL_FILES_KIB: u64 = 32 << 10;
/// The kernel's counters lag by up to this much.
const SLACK_KIB: u64 = 2048;

/// The executor's own peak, when that was last read. It only grows.
static EXECUTOR_PEAK_KIB: AtomicU64 = AtomicU64::new(0);

/// The highest of each figure in a member's samples, if it has any.
#[derive(Default)]
pub struct Samples(Option<Footprint>);

impl Samples {
    pub fn add(&mut self, sample: Footprint) {
        let most = self.0.get_or_insert_default();
        most.used_kib = most.used_kib.max(sample.used_kib);
        most.uncounted_kib = most.uncounted_kib.max(sample.uncounted_kib);
        most.cpu = most.cpu.max(sample.cpu);
    }

    /// The kernel leaves out the processes that nobody waited for, as when all were killed at once.
    pub fn cpu(&self, rusage: Rusage) -> Duration {
        rusage.cpu.max(self.0.unwrap_or_default().cpu)
    }

    pub fn peak_kib(&self, rusage: Rusage) -> u64 {
        // A member's own pages are faulted in one at a time, and those of files many at once.
        let Rusage { max_resident_kib, faulted_kib, .. } = rusage;
        let Some(Footprint { used_kib, uncounted_kib, .. }) = self.0 else { return max_resident_kib.min(faulted_kib) };
        if uncounted_kib > USUAL_FILES_KIB || may_be_executors(max_resident_kib) {
            return used_kib;
        }
        let largest_process = max_resident_kib.saturating_sub(uncounted_kib);
        let has_huge_pages = used_kib > faulted_kib;
        used_kib.max(if has_huge_pages { largest_process } else { largest_process.min(faulted_kib) })
    }
}

fn may_be_executors(resident_kib: u64) -> bool {
    let is_within = || resident_kib <= EXECUTOR_PEAK_KIB.load(Ordering::Relaxed) + SLACK_KIB;
    if !is_within() {
        EXECUTOR_PEAK_KIB.fetch_max(own_peak_kib().unwrap_or(0), Ordering::Relaxed);
    }
    is_within()
}
