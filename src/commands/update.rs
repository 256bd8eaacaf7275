//! `anagrammer update`.

use anagrammer_client::{JobUpdate, Text};
use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Change jobs that are not over, for their members that have yet to start
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    /// Lower runs first
    #[arg(long, value_name = "N", allow_negative_numbers = true, group = "change")]
    priority: Option<i32>,
    /// Move them to this named queue
    #[arg(long, value_name = "NAME", group = "change")]
    queue: Option<String>,
    /// Memory for each member
    #[arg(long, value_name = "SIZE", group = "change")]
    mem: Option<String>,
    /// Run at most N members at once; 0 for no limit
    #[arg(short = 'j', long, alias = "jobs", value_name = "N", group = "change")]
    max_running: Option<u32>,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, priority, queue, mem, max_running, state }: Arguments) -> Result<(), Failure> {
    let update = JobUpdate { priority, queue, mem: mem.map(Text), max_running };
    let client = state.client()?;
    for before in jobs.look_up_open(&client)? {
        let job = client.update(before.id, &update)?;
        let running = if job.counts.running > 0 { " What runs, finishes as it began." } else { "" };
        say!("Job {} is updated.{running}", job.id);
    }
    Ok(())
}
