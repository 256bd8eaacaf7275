//! `anagrammer rm`.

use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Remove jobs that are over, with their output and the files that the server keeps
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let ids = Vec::from_iter(jobs.look_up(&client)?.iter().map(|job| job.id));
    for id in client.remove(&ids)? {
        say!("Job {id} is removed.");
    }
    Ok(())
}
