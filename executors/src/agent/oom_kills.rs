//! Keeps a member that the kernel has killed for memory from being reported as a plain failure.
//!
//! At a container's limit the kernel kills its largest process, which need not be the one to blame. A moment later Mesos
//! destroys the container, and tells the scheduler why. So a failure that follows such a kill waits for that.

use std::time::Duration;

use anagrammer_proto::job::Outcome;
use anagrammer_proto::lease::Report;

/// If we are still here after this long, the kill was elsewhere on the host.
const DESTRUCTION_LIMIT: Duration = Duration::from_secs(5);

/// How many processes the kernel had killed for memory when we last looked.
pub struct OomKills(Option<u64>);

impl OomKills {
    pub fn so_far() -> OomKills {
        OomKills(count())
    }

    /// Returns when these reports may be sent.
    pub async fn wait_if_to_blame(&mut self, reports: &[Report]) {
        let is_failure =
            |report| matches!(report, &Report::Done { outcome: Outcome::Failed(_) | Outcome::Unstartable(_), .. });
        if !reports.iter().any(is_failure) {
            return;
        }
        let earlier = std::mem::replace(&mut self.0, count());
        if self.0 != earlier {
            tokio::time::sleep(DESTRUCTION_LIMIT).await;
        }
    }
}

/// This counts for the whole host, as a container's own count cannot be read from inside an image.
fn count() -> Option<u64> {
    let statistics = std::fs::read_to_string("/proc/vmstat").ok()?;
    statistics.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
