//! `anagrammer hold`.

use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Start no more of jobs' members until they are released; what runs, finishes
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
        let job = client.hold(before.id)?;
        let running = if job.counts.running > 0 { " What runs, finishes." } else { "" };
        say!("Job {} {} held.{running}", job.id, if before.held { "was already" } else { "is" });
    }
    Ok(())
}
