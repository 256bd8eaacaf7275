//! `anagrammer run`: a server of its own, one job, and that job's output.

mod identity;
mod outlet;
mod printer;
mod resume;
mod shared_outputs;
mod state;
mod written;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anagrammer_unix::say;

use self::state::RunState;
pub use self::written::Written;
use crate::failure::Failure;
use crate::job_options::JobOptions;
use crate::target::Target;

/// Run a command many times and print its output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    /// Reuse the results of this command's earlier runs from this folder, where nothing that they depend on has changed
    #[arg(long, conflicts_with = "submit")]
    resume: bool,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    target: Target,
}

pub fn run(Arguments { resume, job, target }: Arguments) -> Result<(), Failure> {
    let mut job = job.into_request().map_err(Failure::Input)?;
    if job.items.as_ref().is_some_and(Vec::is_empty) {
        say!("There are no lines, so there is nothing to run.");
        return if job.race { Err(Failure::Jobs) } else { Ok(()) };
    }
    if target.submit {
        job.whole_output = true;
        return target.session(Default::default(), |session| {
            printer::print(session, session.client.submit(vec![job])?[0], None)
        });
    }
    target.check_fits(&job, 1)?;
    let state = RunState::claim(&job, resume).map_err(Failure::Input)?;
    let folder = state.folder();
    let is_same_list = state.is_same_list;
    let has_begun = Arc::new(AtomicBool::new(false));
    let begun = has_begun.clone();
    let ran = target.session(state.folder(), move |session| {
        let cwd = job.cwd.clone();
        let id = resume::start(session, job, &folder, is_same_list)?;
        begun.store(true, Ordering::SeqCst);
        session.start();
        let printed = printer::print(session, id, Some(&folder));
        // Should this fail, the next run does it, and only reuses less.
        _ = resume::seal(&folder, id, cwd.as_deref());
        printed
    });
    let has_begun = has_begun.load(Ordering::SeqCst);
    state.close(ran.is_ok(), has_begun);
    if has_begun && matches!(ran, Err(Failure::Jobs | Failure::Interrupted)) {
        say!("To run only what has not succeeded, repeat the command with --resume.");
    }
    ran
}
