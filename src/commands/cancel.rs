//! `anagrammer cancel`.

use super::StateOption;
use crate::failure::Failure;

/// Drop jobs' waiting members and stop their running ones: TERM, then KILL 5 s later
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
    // All are looked up first, so that a mistyped one cancels nothing.
    for before in jobs.iter().map(|job| client.job(job).map(|detail| detail.job)).collect::<Result<Vec<_>, _>>()? {
        match client.cancel(&before.id.to_string())? {
            job if before.state.is_over() => eprintln!("Job {} was already over: {}.", job.id, job.state),
            job if job.state.is_over() => eprintln!("Job {} is {}.", job.id, job.state),
            job => eprintln!("Job {} is stopping.", job.id),
        }
    }
    Ok(())
}
