//! `anagrammer submit`.

use std::io::Write;

use anagrammer_client::{Accepted, FedJob, Feeder, JobRequest};
use anagrammer_spec::units::counted;
use anagrammer_unix::{say, stdio};

use super::StateOption;
use crate::dry_run::{self, Destination};
use crate::failure::Failure;
use crate::job_file::{self, CappedQueue, FileOptions};
use crate::job_options::JobOptions;
use crate::outcome;
use crate::timing::{self, TimingOptions};

/// Up to this many jobs are named in the hint on how to fetch their files.
const IDS_SHOWN: usize = 20;

/// Add a job to a server's queue, and print its id
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: FileOptions,
    /// Wait until it is over, and exit 1 unless it succeeded
    #[arg(long)]
    wait: bool,
    /// Reuse the server's results of members that were given the same, if their outputs are as they left them
    #[arg(long)]
    resume: bool,
    /// Print each member's command, and run nothing; with --resume, only those that would run, and why
    #[arg(long)]
    dry_run: bool,
    /// Submitting the same job with this key again adds nothing, and prints the same id
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["pipe", "file"])]
    key: Option<String>,
    /// A shell command for the server to run when the job ends, with the job's JSON on stdin
    #[arg(long, value_name = "COMMAND", conflicts_with = "file")]
    on_end: Option<String>,
    /// A URL for the server to post the job's JSON to when it ends
    #[arg(long, value_name = "URL", conflicts_with = "file")]
    webhook: Option<String>,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    timing: TimingOptions,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { file, wait, resume, dry_run, key, on_end, webhook, state, job, timing } = arguments;
    let mut feeder = None;
    let mut unread = None;
    let mut queue = None;
    let jobs = match file.path()? {
        Some(path) => job.for_job_file().and_then(|shared| {
            let mut jobs = job_file::read_jobs(&path, &shared)?;
            queue = CappedQueue::for_jobs(&mut jobs, shared.max_running)?;
            Ok(jobs)
        }),
        None => job.into_request().and_then(|(mut job, feed)| {
            if dry_run {
                unread = feed;
            } else {
                feeder = Feeder::prepare(feed, &mut job, false)?;
            }
            Ok(vec![JobRequest { key, on_end, webhook, ..job }])
        }),
    };
    let mut jobs = jobs.map_err(Failure::Input)?;
    jobs.iter_mut().for_each(|job| job.resume |= resume);
    jobs.iter_mut().for_each(|job| timing.apply(job));
    if dry_run {
        timing::rehearse(&mut jobs).map_err(Failure::Input)?;
        if unread.is_none() {
            file.plan_dry_run(&mut jobs, Some(&state))?;
        }
        if jobs.iter().any(|job| job.resume) {
            return dry_run::forecast::print(jobs, unread, &state.client()?, Destination::Server);
        }
        return dry_run::print(jobs, unread, Destination::Server);
    }
    let client = state.client()?;
    let is_timed = jobs.iter().any(JobRequest::has_timing);
    if is_timed {
        timing::check(&jobs, wait).map_err(Failure::Input)?;
    }
    let has_patterns = jobs.iter().any(|job| !job.each.is_empty());
    if is_timed && client.shares_files()? {
        // The server plans them at each tick.
        file.draw_only(&jobs, &client)?;
    } else if let Some(notice) = file.plan(&mut jobs, Some(&client))?.carry_out()? {
        say!("{notice}");
    }
    queue.map_or(Ok(()), |queue| queue.create(&client))?;
    if is_timed {
        return timing::schedule(&client, jobs, has_patterns, wait);
    }
    let accepted = client.submit_and_describe(jobs)?;
    let ids = Vec::from_iter(accepted.iter().map(|job| job.id));
    if let Some(feeder) = feeder {
        feeder.feed(&FedJob {
            client: &client,
            id: ids[0],
            stdin_folder: None,
            reads_all: true,
            is_stopped: &|| false,
        })?;
    }
    stdio::stdout().write_all(ids.iter().map(|id| format!("{id}\n")).collect::<String>().as_bytes())?;
    explain_fresh_jobs(&accepted);
    if wait { outcome::wait_for(&client, &ids) } else { Ok(()) }
}

/// Says which jobs run in a fresh folder, as their files will not appear in this one.
fn explain_fresh_jobs(accepted: &[Accepted]) {
    let fresh = Vec::from_iter(accepted.iter().filter(|job| job.has_fresh_folder));
    let (who, id) = match fresh[..] {
        [] => return,
        [only] => (format!("Job {} runs", only.id), only.id.to_string()),
        _ if fresh.len() <= IDS_SHOWN => (
            format!("{} run", counted(fresh.len(), "job")),
            Vec::from_iter(fresh.iter().map(|job| job.id.to_string())).join(" "),
        ),
        _ => (format!("{} run", counted(fresh.len(), "job")), "ID...".into()),
    };
    let environment = if fresh.iter().any(|job| job.is_here) { "" } else { " and --env" };
    say!(
        "{who} in a fresh folder, with only the declared files{environment}. `anagrammer fetch {id}` brings new files back."
    );
}
