//! `anagrammer release`.

use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Let jobs that are held go on
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    for before in jobs.look_up_open(&client)? {
        client.release(before.id)?;
        say!("Job {} {}.", before.id, if before.held { "is released" } else { "was not held" });
    }
    Ok(())
}
