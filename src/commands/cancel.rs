//! `anagrammer cancel`.

use anagrammer_spec::account::current_owner;
use anagrammer_spec::units::counted;
use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Drop jobs' waiting members and stop their running ones: TERM, then KILL 5 s later
#[derive(clap::Args)]
pub struct Arguments {
    /// Ids, names or `last`
    #[arg(value_name = "ID", required_unless_present = "queue")]
    jobs: Vec<String>,
    /// Every job in this queue that is not over, whoever owns it
    #[arg(long, value_name = "NAME", conflicts_with = "jobs")]
    queue: Option<String>,
    /// With --queue, only your own
    #[arg(long, requires = "queue", conflicts_with = "jobs")]
    mine: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, queue, mine, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    if let Some(queue) = queue {
        let cancelled = client.cancel_queue(&queue, mine.then(current_owner).as_deref())?;
        say!("Cancelled {} in the queue {queue:?}.", counted(cancelled.len(), "job"));
        return Ok(());
    }
    for before in (NamedJobs { jobs }).look_up(&client)? {
        match client.cancel(&before.id.to_string())? {
            job if before.state.is_over() => say!("Job {} was already over: {}.", job.id, job.state),
            job if job.state.is_over() => say!("Job {} is {}.", job.id, job.state),
            job => say!("Job {} is stopping.", job.id),
        }
    }
    Ok(())
}
