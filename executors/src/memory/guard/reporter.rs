//! Decides when the scheduler hears what members use. On Mesos each report goes through the master, so there are few.

use std::time::Duration;

use anagrammer_proto::memory::MemoryUse;
use anagrammer_proto::time::Time;

/// A change that decides nothing is reported after this long, if it is of at least so many MiB.
const DELAY: Duration = Duration::from_secs(1);
const LEAST_CHANGE: u64 = 4;

#[derive(Default)]
pub struct Reporter {
    latest: MemoryUse,
    reported: MemoryUse,
    report_at: Option<Time>,
}

impl Reporter {
    /// What may change where members start is reported at once. The rest is only for people to look at.
    pub fn plan(&mut self, new: MemoryUse, capacity: u64, now: Time) {
        let old = self.reported;
        let step = (capacity / 32).max(LEAST_CHANGE);
        let change = new.used.abs_diff(old.used);
        let is_urgent = new.is_full != old.is_full
            || change.max(new.excess.abs_diff(old.excess)) >= step
            || (new.excess == 0 && old.excess > 0);
        let is_notable = change >= (old.used / 16).max(LEAST_CHANGE) || (new.is_none() && !old.is_none());
        self.latest = new;
        self.report_at = match (is_urgent, is_notable) {
            (true, _) => Some(now),
            (false, true) => self.report_at.or(Some(now + DELAY)),
            (false, false) => None,
        };
    }

    /// Plans a report, unless there has been nothing to tell.
    pub fn repeat(&mut self, now: Time) {
        if self.has_told_of_use() {
            self.report_at = Some(now);
        }
    }

    pub fn poll(&mut self, now: Time) -> Option<MemoryUse> {
        self.report_at.take_if(|at| *at <= now)?;
        self.reported = self.latest;
        Some(self.reported)
    }

    /// Whether the last report said that members use anything.
    pub fn has_told_of_use(&self) -> bool {
        !self.reported.is_none()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.report_at
    }
}
