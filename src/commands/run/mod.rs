//! `anagrammer run`: a server of its own, one job, and that job's output.

mod printer;
mod state;
mod written;

use std::sync::Arc;
use std::time::Duration;

use anagrammer_client::{Client, DEFAULT_CPUS, DEFAULT_MEBIBYTES, JobId, JobRequest, Locator};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::units::parse_mebibytes;
use anagrammer_scheduler::CLOSING_TIME;
use anagrammer_scheduler::server::Config;
use anyhow::anyhow;

use self::state::RunState;
pub use self::written::Written;
use super::{StateOption, serve};
use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::job_options::JobOptions;
use crate::terminal::Progress;
use crate::wiring::{block_on, host, mesos};

/// Run a command many times and print its output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    /// Run only what the same command, from the same folder, has not yet done with success
    #[arg(long)]
    resume: bool,
    /// Hand the job to a running server, and print its output here
    #[arg(long, conflicts_with_all = ["resume", "master", "capacity"])]
    submit: bool,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    machine: host::Options,
    #[command(flatten)]
    mesos: mesos::Options,
}

pub fn run(Arguments { resume, submit, state, job, machine, mesos }: Arguments) -> Result<(), Failure> {
    let job = job.into_request().map_err(Failure::Input)?;
    if job.items.as_ref().is_some_and(Vec::is_empty) {
        eprintln!("There are no lines, so there is nothing to run.");
        return Ok(());
    }
    if submit {
        let (client, interrupts) = (state.client()?, Interrupts::listen(3)?);
        let id = client.submit(vec![job])?[0];
        return printer::print(&client, id, Progress::with_eta(), &interrupts, None);
    }
    if mesos.masters().is_none() {
        check_fits(&job, machine.hello("")?.capacity)?;
    }
    let Some(state) = RunState::claim(&job, resume).map_err(Failure::Input)? else {
        eprintln!("All of this has succeeded before, so there is nothing to resume.");
        return Ok(());
    };
    let mut has_begun = false;
    let ran = block_on(run_here(job, &state, &machine, &mesos, &mut has_begun));
    state.settle(ran.is_ok(), has_begun)?;
    if has_begun && matches!(ran, Err(Failure::Jobs | Failure::Interrupted)) {
        eprintln!("To run only what has not succeeded, repeat the command with --resume.");
    }
    ran
}

async fn run_here(
    mut job: JobRequest,
    state: &RunState,
    machine: &host::Options,
    mesos: &mesos::Options,
    has_begun: &mut bool,
) -> Result<(), Failure> {
    let (progress, interrupts) = (Progress::with_eta(), Interrupts::listen(3)?);
    let notices = progress.clone();
    let config = Config {
        notify: Arc::new(move |line| notices.notice(line)),
        ..serve::config(state.folder(), machine, mesos, false)?
    };
    let mut server = serve::open(config, machine).await?;
    let client = Arc::new(Client::new(Locator {
        url: Some(server.url.clone()),
        token: Some(server.token.clone()),
        state: None,
    })?);
    job.local = mesos.masters().is_none();
    if job.local && job.include.iter().all(|path| anagrammer_proto::files::inside(path).is_ok()) {
        // The files are made where they are wanted.
        job.outputs.clear();
    }
    let (submitter, stopped, folder) = (client.clone(), interrupts.clone(), state.folder());
    let ran = async {
        let id = tokio::task::spawn_blocking(move || submit_or_resume(&submitter, job)).await??;
        *has_begun = true;
        server.start();
        tokio::select! {
            printed = tokio::task::spawn_blocking(move || printer::print(&client, id, progress, &interrupts, Some(&folder))) => printed?,
            error = server.failure() => Err(error.into()),
        }
    };
    let ran: Result<(), Failure> = ran.await;
    let is_quiet = matches!(ran, Ok(()) | Err(Failure::Jobs | Failure::Interrupted)) && stopped.count() < 2;
    let closed = server.close(if is_quiet { CLOSING_TIME } else { Duration::ZERO }).await;
    ran.and_then(|()| Ok(closed?))
}

/// A resumed job takes this command's options and files, since they may be what has been mended.
fn submit_or_resume(client: &Client, job: JobRequest) -> Result<JobId, anagrammer_client::Error> {
    let Some(earlier) = client.jobs(&[])?.jobs.pop() else { return Ok(client.submit(vec![job])?[0]) };
    client.change_queue(&earlier.queue, &anagrammer_client::QueueChange { paused: Some(false), cap: None })?;
    Ok(client.retry(&earlier.id.to_string(), Some(job))?.id)
}

/// No larger machine will join, so waiting would be for ever.
fn check_fits(job: &JobRequest, capacity: Resources) -> Result<(), Failure> {
    let mem = job.mem.as_ref().and_then(|size| parse_mebibytes(&size.0).ok());
    let wanted = Resources::new(job.cpus.unwrap_or(DEFAULT_CPUS), mem.unwrap_or(DEFAULT_MEBIBYTES), job.gpus.into());
    if wanted.fits_in(capacity) {
        Ok(())
    } else {
        Err(Failure::Input(anyhow!("each member needs {wanted}, and this machine has {capacity}")))
    }
}
