//! `anagrammer run`: a server of its own, one job, and that job's output.

mod outlet;
mod printer;
mod state;
mod written;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anagrammer_client::{Client, JobId, JobRequest, QueueChange, needs_fresh_folder};
use anagrammer_unix::say;

use self::state::RunState;
pub use self::written::Written;
use crate::failure::Failure;
use crate::job_options::JobOptions;
use crate::venue::Venue;

/// Run a command many times and print its output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    /// Run only what the same command, from the same folder, has not yet done with success
    #[arg(long, conflicts_with = "submit")]
    resume: bool,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    venue: Venue,
}

pub fn run(Arguments { resume, job, venue }: Arguments) -> Result<(), Failure> {
    let mut job = job.into_request().map_err(Failure::Input)?;
    if job.items.as_ref().is_some_and(Vec::is_empty) {
        say!("There are no lines, so there is nothing to run.");
        return if job.race { Err(Failure::Jobs) } else { Ok(()) };
    }
    if venue.submit {
        job.whole_output = true;
        return venue
            .visit(Default::default(), |visit| printer::print(visit, visit.client.submit(vec![job])?[0], None));
    }
    venue.check_fits(&job, 1)?;
    let Some(state) = RunState::claim(&job, resume).map_err(Failure::Input)? else {
        say!("All of this has succeeded before, so there is nothing to resume.");
        return Ok(());
    };
    job.local = venue.is_this_machine();
    if job.local && !needs_fresh_folder(&job, &std::env::current_dir()?)? {
        // The files are made where they are wanted.
        job.outputs.clear();
    }
    let (folder, has_begun) = (state.folder(), Arc::new(AtomicBool::new(false)));
    let begun = has_begun.clone();
    let ran = venue.visit(state.folder(), move |visit| {
        let id = submit_or_resume(&visit.client, job)?;
        begun.store(true, Ordering::SeqCst);
        visit.start();
        printer::print(visit, id, Some(&folder))
    });
    let has_begun = has_begun.load(Ordering::SeqCst);
    state.settle(ran.is_ok(), has_begun)?;
    if has_begun && matches!(ran, Err(Failure::Jobs | Failure::Interrupted)) {
        say!("To run only what has not succeeded, repeat the command with --resume.");
    }
    ran
}

/// A resumed job takes this command's options and files, since they may be what has been mended.
fn submit_or_resume(client: &Client, job: JobRequest) -> Result<JobId, anagrammer_client::Error> {
    let Some(earlier) = client.jobs(&[])?.jobs.pop() else { return Ok(client.submit(vec![job])?[0]) };
    client.change_queue(&earlier.queue, &QueueChange { paused: Some(false), ..QueueChange::default() })?;
    Ok(client.retry(&earlier.id.to_string(), Some(job))?.id)
}
