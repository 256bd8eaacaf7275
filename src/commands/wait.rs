//! `anagrammer wait`.

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Wait until jobs are over, and exit 1 unless all succeeded
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let ids: Vec<_> = jobs.look_up(&client)?.iter().map(|job| job.id).collect();
    crate::outcome::wait_for(&client, &ids)
}
