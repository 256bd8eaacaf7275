//! `anagrammer jobs`.

use anagrammer_client::{Counts, JobPage, JobView, State};
use anagrammer_spec::access::TOKEN_FILE;
use anagrammer_spec::account::current_owner;
use anagrammer_unix::say;
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::print_list;

const TABLE_ROWS: usize = 50;

/// List jobs, oldest first
#[derive(clap::Args)]
pub struct Arguments {
    /// Only those that are queued, running, succeeded, failed, cancelled or skipped
    #[arg(long, value_name = "STATE")]
    status: Option<State>,
    /// Only those in this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Only your own
    #[arg(long, conflicts_with = "owner")]
    mine: bool,
    /// Only those of this owner
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only those whose name contains this
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Only the newest N, or 0 for all [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { status, queue, mine, owner, name, limit, json, state }: Arguments) -> Result<(), Failure> {
    check_state_folder(&state)?;
    let limit = limit.or((!json).then_some(TABLE_ROWS)).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let owner = mine.then(current_owner).or(owner);
    let filters =
        [("state", status.map(|state| state.to_string())), ("queue", queue), ("owner", owner), ("name", name)];
    let filters = Vec::from_iter(filters.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let JobPage { mut jobs, next } = state.client()?.newest_jobs(&filters, limit)?;
    jobs.reverse();
    print_list(&jobs, json, ["ID", "NAME", "STATE", "SUCCEEDED", "FAILED", "QUEUE", "OWNER", "SUBMITTED (UTC)"], row)?;
    if next.is_some() && !json {
        say!("These are the newest {limit}. For all, pass --limit 0.");
    }
    Ok(())
}

/// Refuses `--state failed`, unless a server's folder really has that name.
fn check_state_folder(option: &StateOption) -> Result<(), Failure> {
    let folder = option.locator().state.filter(|folder| !folder.join(TOKEN_FILE).exists());
    let Some(meant) = folder.and_then(|folder| folder.to_str()?.parse::<State>().ok()) else { return Ok(()) };
    Err(Failure::Input(anyhow!("--state names the server's folder; to list the {meant} jobs, pass --status {meant}")))
}

fn row(job: &JobView) -> [String; 8] {
    let Counts { succeeded, skipped, total, .. } = job.counts;
    let is_partly_skipped = skipped > 0 && skipped < total;
    let done = format!("{succeeded}/{total}")
        + &if is_partly_skipped { format!(" ({skipped} skipped)") } else { String::new() };
    let submitted = format!("{:.19}", job.submitted).replace('T', " ");
    [
        job.id.to_string(),
        job.parent.map_or(job.name.clone(), |parent| format!("{} (step of {parent})", job.name)),
        job.state.to_string() + if job.held { " (held)" } else { "" },
        done,
        job.counts.failed.to_string(),
        job.queue.clone(),
        job.owner.clone(),
        submitted,
    ]
}
