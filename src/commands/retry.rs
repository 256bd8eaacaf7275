//! `anagrammer retry`.

use std::collections::BTreeSet;

use anagrammer_client::{Retried, RetryRequest, Text};
use anagrammer_spec::units::counted;
use anagrammer_unix::say;
use anyhow::anyhow;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;

/// Run again the members that did not succeed, and the jobs that were skipped because of them
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    /// Only the members with this array index, line or NAME=VALUE; may be repeated
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    item: Vec<String>,
    /// Memory for each member from now on
    #[arg(long, value_name = "SIZE")]
    mem: Option<String>,
    /// The most memory that a member may use from now on
    #[arg(long, value_name = "SIZE")]
    max_mem: Option<String>,
    /// How long an attempt may run from now on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Wait until they are over, and exit 1 unless all succeeded
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, item, mem, max_mem, timeout, wait, state }: Arguments) -> Result<(), Failure> {
    if !item.is_empty() && jobs.jobs.len() > 1 {
        return Err(Failure::Input(anyhow!("--item goes with one job")));
    }
    let items = (!item.is_empty()).then(|| item.into_iter().map(Text).collect());
    let request = RetryRequest { items, mem: mem.map(Text), max_mem: max_mem.map(Text), timeout: timeout.map(Text) };
    let has_limits = request.mem.is_some() || request.max_mem.is_some() || request.timeout.is_some();
    let client = state.client()?;
    let mut ids = BTreeSet::new();
    for before in jobs.look_up(&client)? {
        // An earlier one on the command line has brought it back already, though with its old limits.
        if ids.contains(&before.id) && !has_limits {
            continue;
        }
        let Retried { job, reopened, requeued } = client.retry_with_dependants(&before.id.to_string(), &request)?;
        say!("Job {}: {requeued} of {} members are queued again.", job.id, job.counts.total);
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
