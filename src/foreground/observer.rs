//! What a command says about its run, beside the members' own output.

use std::io;
use std::time::Duration;

use anagrammer_client::{JobView, MemberView};
use anagrammer_unix::say;

use crate::failure::Failure;
use crate::outcome::{Watcher, report};
use crate::target::Session;

/// Hears how a run goes. All calls come from the thread that prints, and so never in the middle of a write.
pub trait Observer: Send + 'static {
    /// There are no items, so there is no job. Nothing else is called.
    fn on_nothing_to_run(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Called ten times a second, and once more at the end.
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

    /// Gives the run's outcome, once all is printed. After Ctrl-C the job may not be over.
    fn on_end(&mut self, session: &Session, job: &JobView, took: Duration) -> Result<(), Failure>;
}

/// Shows a bar on a terminal, explains stalls, and ends with the first failures and the totals.
#[derive(Default)]
pub struct Reporter {
    watcher: Option<Watcher>,
}

impl Observer for Reporter {
    fn on_nothing_to_run(&mut self) -> Result<(), Failure> {
        say!("There are no lines, so there is nothing to run.");
        Ok(())
    }

    fn on_progress(&mut self, session: &Session, job: &JobView) {
        self.watcher.get_or_insert_with(|| Watcher::new(session.progress.clone())).see(job);
    }

    fn on_end(&mut self, session: &Session, job: &JobView, took: Duration) -> Result<(), Failure> {
        report(&session.client, std::slice::from_ref(job), took)
    }
}
