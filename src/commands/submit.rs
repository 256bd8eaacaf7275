//! `anagrammer submit`.

use std::io::Write;
use std::path::Path;

use anagrammer_client::{Accepted, FedJob, Feeder, JobRequest, read_job_file, read_whole_feed};
use anagrammer_compat::cthulhu;
use anagrammer_spec::units::counted;
use anagrammer_unix::{os_text, say, stdio};
use anyhow::anyhow;

use super::StateOption;
use crate::dry_run::{self, Destination};
use crate::failure::Failure;
use crate::job_options::{JobOptions, at_most_one};
use crate::{job_hints, outcome};

/// Add a job to a server's queue, and print its id
#[derive(clap::Args)]
pub struct Arguments {
    /// One job or a list of jobs, in JSON or YAML (- for stdin)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "on_end", "webhook"])]
    file: Vec<String>,
    /// Wait until it is over, and exit 1 unless it succeeded
    #[arg(long)]
    wait: bool,
    /// Print each member's command, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Submitting the same job with this key again adds nothing, and prints the same id
    #[arg(long, value_name = "TEXT", conflicts_with = "pipe")]
    key: Option<String>,
    /// A shell command for the server to run when the job ends, with the job's JSON on stdin
    #[arg(long, value_name = "COMMAND")]
    on_end: Option<String>,
    /// A URL for the server to post the job's JSON to when it ends
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    job: JobOptions,
}

pub fn run(Arguments { file, wait, dry_run, key, on_end, webhook, state, job }: Arguments) -> Result<(), Failure> {
    let mut feeder = None;
    let mut unread = None;
    let jobs = match at_most_one("--file", file).map_err(Failure::Input)? {
        Some(_) if job != JobOptions::default() => {
            Err(anyhow!("with --file, the file has the command and the job's options"))
        }
        Some(file) => read_jobs(&os_text::path(&file)),
        None => job.into_request().and_then(|(mut job, feed)| {
            match feed {
                feed if dry_run => unread = feed,
                Some(blocks) if job.pipe => feeder = Feeder::prepare(blocks, &mut job)?,
                Some(lines) => read_whole_feed(lines, &mut job, None)?,
                None => {}
            }
            Ok(vec![JobRequest { key, on_end, webhook, ..job }])
        }),
    };
    let jobs = jobs.map_err(Failure::Input)?;
    if dry_run {
        return dry_run::print(jobs, unread, Destination::Server);
    }
    let client = state.client()?;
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

/// Those of the file's jobs that are cthulhu's are translated.
fn read_jobs(file: &Path) -> anyhow::Result<Vec<JobRequest>> {
    let mut jobs = read_job_file(file)?;
    let is_list = jobs.len() > 1;
    for (number, job) in (1..).zip(&mut jobs) {
        let which = if is_list { format!("job {number}: ") } else { String::new() };
        cthulhu::translate_job(job).map_err(|problem| anyhow!("{}: {which}{problem}", file.display()))?;
    }
    job_hints::hint_at_placeholders(&jobs);
    Ok(jobs)
}

/// Says which jobs run in a fresh folder, as their files will not appear in this one.
fn explain_fresh_jobs(accepted: &[Accepted]) {
    let fresh = Vec::from_iter(accepted.iter().filter(|job| job.has_fresh_folder));
    let (who, id) = match fresh[..] {
        [] => return,
        [only] => (format!("Job {} runs", only.id), only.id.to_string()),
        _ => (format!("{} run", counted(fresh.len(), "job")), "ID".into()),
    };
    let environment = if fresh.iter().any(|job| job.is_here) { "" } else { " and --env" };
    say!(
        "{who} in a fresh folder, with only the declared files{environment}. `anagrammer fetch {id}` brings new files back."
    );
}
