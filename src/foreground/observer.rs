//! What a command says about its run, beside the members' own output.

use std::io;
use std::time::Duration;

use anagrammer_client::{JobId, JobView, MemberView};
use anagrammer_unix::say;

use super::steps::{self, Steps};
use crate::failure::Failure;
use crate::outcome::{Watcher, report};
use crate::target::Session;

/// Hears how a run goes. All calls come from the thread that prints, and so never in the middle of a write.
pub trait Observer: Send + 'static {
    /// There are no items, so there is no job. Nothing else is called.
    fn on_nothing_to_run(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// These jobs have been submitted, and will be printed one after another.
    fn on_start(&mut self, _jobs: &[JobId]) {}

    /// Called ten times a second with the job that is being printed, and once more at its end.
    fn on_progress(&mut self, _session: &Session, _job: &JobView) {}

    /// Whether to print what is left of a member that is over. Asked once for each, in the order of printing.
    fn wants_output(&mut self, _member: &MemberView) -> bool {
        true
    }

    /// Something is about to be printed, so a bar of the observer's own should get out of the way.
    fn before_output(&mut self) {}

    /// These members are over, and their output has been flushed. An error ends the run.
    fn on_printed(&mut self, _members: &[MemberView]) -> io::Result<()> {
        Ok(())
    }

    /// Gives the run's outcome, once all is printed. After Ctrl-C the jobs may not be over.
    fn on_end(&mut self, session: &Session, jobs: &[JobView], took: Duration) -> Result<(), Failure>;
}

/// Shows a bar on a terminal, explains stalls, and ends with the first failures and the totals.
#[derive(Default)]
pub struct Reporter {
    watcher: Option<Watcher>,
    /// Set if there are several jobs.
    steps: Option<Steps>,
}

impl Observer for Reporter {
    fn on_nothing_to_run(&mut self) -> Result<(), Failure> {
        say!("There are no lines, so there is nothing to run.");
        Ok(())
    }

    fn on_start(&mut self, jobs: &[JobId]) {
        self.steps = (jobs.len() > 1).then(|| Steps::new(jobs));
    }

    fn on_progress(&mut self, session: &Session, job: &JobView) {
        let watcher = self.watcher.get_or_insert_with(|| Watcher::new(session.progress.clone()));
        match self.steps.as_mut().map(|steps| steps.counts(session)) {
            None => watcher.see(job),
            Some(Some(counts)) => watcher.see(&JobView { counts, ..job.clone() }),
            Some(None) => {}
        }
    }

    fn on_end(&mut self, session: &Session, jobs: &[JobView], took: Duration) -> Result<(), Failure> {
        if self.steps.is_some() {
            steps::summarize(jobs);
        }
        report(&session.client, jobs, took)
    }
}
