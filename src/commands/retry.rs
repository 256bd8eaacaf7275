//! `anagrammer retry`.

use super::StateOption;
use crate::failure::Failure;

/// Run again the members that did not succeed, and the jobs that were skipped because of them
#[derive(clap::Args)]
pub struct Arguments {
    /// Ids, names or `last`
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
    /// Wait until they are over, and exit 1 unless all succeeded
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, wait, state }: Arguments) -> Result<(), Failure> {
    let (client, mut ids) = (state.client()?, Vec::new());
    for before in jobs.iter().map(|job| client.job(job).map(|detail| detail.job)).collect::<Result<Vec<_>, _>>()? {
        let counts = before.counts;
        ids.push(client.retry(&before.id.to_string(), None)?.id);
        eprintln!(
            "Job {}: {} of {} members are queued again.",
            before.id,
            counts.failed + counts.cancelled + counts.skipped,
            counts.total
        );
    }
    if wait { crate::outcome::wait_for(&client, &ids) } else { Ok(()) }
}
