//! `anagrammer retry`.

use std::collections::BTreeSet;

use anagrammer_client::Retried;
use anagrammer_spec::units::counted;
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
    let client = state.client()?;
    let mut ids = BTreeSet::new();
    for before in jobs.look_up(&client)? {
        // An earlier one on the command line has brought it back already.
        if ids.contains(&before.id) {
            continue;
        }
        let Retried { job, reopened } = client.retry_with_dependants(&before.id.to_string())?;
        let counts = before.counts;
        let again = if reopened.is_empty() { 0 } else { counts.failed + counts.cancelled + counts.skipped };
        say!("Job {}: {again} of {} members are queued again.", job.id, counts.total);
        if job.definition.script != before.definition.script {
            say!("Its script has changed, and the new one runs.");
        }
        if reopened.len() > 1 {
            say!("It brings back {} skipped because of it.", counted(reopened.len() - 1, "job"));
        }
        ids.insert(job.id);
        ids.extend(reopened);
    }
    if wait { crate::outcome::wait_for(&client, &Vec::from_iter(ids)) } else { Ok(()) }
}
