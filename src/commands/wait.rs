//! `anagrammer wait`.

use super::StateOption;
use crate::failure::Failure;

/// Wait until jobs are over, and exit 1 unless all succeeded
#[derive(clap::Args)]
pub struct Arguments {
    /// Ids, names or `last`
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let ids = jobs.iter().map(|job| client.job(job).map(|detail| detail.job.id)).collect::<Result<Vec<_>, _>>()?;
    crate::outcome::wait_for(&client, &ids)
}
