//! `anagrammer retry`.

use anagrammer_unix::say;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Run again the members that did not succeed, and the jobs that were skipped because of them
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    /// Wait until they are over, and exit 1 unless all succeeded
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, wait, state }: Arguments) -> Result<(), Failure> {
    let (client, mut ids) = (state.client()?, Vec::new());
    for before in jobs.look_up(&client)? {
        let counts = before.counts;
        ids.push(client.retry(&before.id.to_string(), None)?.id);
        say!(
            "Job {}: {} of {} members are queued again.",
            before.id,
            counts.failed + counts.cancelled + counts.skipped,
            counts.total
        );
    }
    if wait { crate::outcome::wait_for(&client, &ids) } else { Ok(()) }
}
