//! Counts the members of all a workflow's steps for one progress bar, and says how each step went.

use std::time::{Duration, Instant};

use anagrammer_client::{Counts, JobId, JobView, State};
use anagrammer_unix::say;

use crate::outcome::totals;
use crate::target::Session;
use crate::terminal::printable;

/// Of more steps than this, only those that have not succeeded get a line.
const STEPS_SHOWN: usize = 50;
/// Asking for the counts takes at most about this share of the time.
const ASKING_SHARE: u32 = 20;

pub struct Steps {
    ids: Vec<JobId>,
    next_look: Instant,
}

impl Steps {
    pub fn new(ids: &[JobId]) -> Steps {
        Steps { ids: ids.to_vec(), next_look: Instant::now() + Duration::from_millis(100) }
    }

    /// The sum of the steps' counts, if it is time for another look.
    pub fn counts(&mut self, session: &Session) -> Option<Counts> {
        let began = Instant::now();
        if began < self.next_look {
            return None;
        }
        let jobs = self.ids.iter().map(|id| session.client.members(*id, u32::MAX, "limit=1").ok().map(|page| page.job));
        let jobs = jobs.collect::<Option<Vec<_>>>()?;
        let interval = Duration::from_millis(if session.progress.is_shown() { 100 } else { 1000 });
        self.next_look = began + interval.max(began.elapsed() * ASKING_SHARE);
        let mut sum = Counts::default();
        for JobView { counts, .. } in jobs {
            sum.total = sum.total.saturating_add(counts.total);
            sum.running += counts.running;
            sum.succeeded += counts.succeeded;
            sum.failed += counts.failed;
            sum.skipped = sum.skipped.saturating_add(counts.skipped);
        }
        Some(sum)
    }
}

/// Prints a line for each step.
pub fn summarize(jobs: &[JobView]) {
    let is_shown = |job: &&JobView| jobs.len() <= STEPS_SHOWN || job.state != State::Succeeded;
    let shown = Vec::from_iter(jobs.iter().filter(is_shown).take(STEPS_SHOWN));
    let width = shown.iter().map(|job| job.name.chars().count()).max().unwrap_or(0);
    for job in shown {
        say!("{:width$}  {}", printable(&job.name), totals(std::slice::from_ref(job)));
    }
}
