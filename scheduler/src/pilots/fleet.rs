//! All of a server's scalers, and what follows when none of them can help a job. A pure state machine.

use anagrammer_proto::job::JobId;

use super::Scaler;
use crate::core::Need;

/// A message names at most so many providers.
const MOST_NAMED: usize = 5;

/// One scaler for each provider.
pub struct Fleet {
    /// In the order of the providers.
    pub scalers: Vec<Scaler>,
    /// A server's jobs can wait for a cluster to be mended, or for a worker to join. A command must end.
    pub is_persistent: bool,
}

impl Fleet {
    /// The jobs that will never get a host, each with the reason.
    pub fn hopeless_jobs(&self, needs: &[Need]) -> Vec<(JobId, String)> {
        let verdict = |need: &Need| {
            let obstacles: Vec<_> = self.scalers.iter().map(|scaler| scaler.obstacle(need)).collect::<Option<_>>()?;
            let is_hopeless = !self.is_persistent || obstacles.iter().all(|obstacle| obstacle.is_final);
            is_hopeless.then(|| (need.job, summary(obstacles.into_iter().map(|obstacle| obstacle.reason))))
        };
        needs.iter().filter(|need| !need.has_host).filter_map(verdict).collect()
    }

    /// What is being done for the need, if anything.
    pub fn status(&self, need: &Need) -> Option<String> {
        Some(summary(self.scalers.iter().filter_map(|scaler| scaler.status(need)))).filter(|text| !text.is_empty())
    }
}

fn summary(mut reasons: impl Iterator<Item = String>) -> String {
    let mut named = Vec::from_iter(reasons.by_ref().take(MOST_NAMED));
    if let more @ 1.. = reasons.count() {
        named.push(format!("and {more} more"));
    }
    named.join("; ")
}
