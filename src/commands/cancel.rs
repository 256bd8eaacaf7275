//! `anagrammer cancel`.

use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Drop jobs' waiting members and stop their running ones: TERM, then KILL 5 s later
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    for before in jobs.look_up(&client)? {
        match client.cancel(&before.id.to_string())? {
            job if before.state.is_over() => say!("Job {} was already over: {}.", job.id, job.state),
            job if job.state.is_over() => say!("Job {} is {}.", job.id, job.state),
            job => say!("Job {} is stopping.", job.id),
        }
    }
    Ok(())
}
