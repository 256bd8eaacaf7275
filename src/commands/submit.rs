//! `anagrammer submit`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;
use crate::job_options::JobOptions;
use crate::{job_file, outcome};

/// Add a job to a server's queue, and print its id
#[derive(clap::Args)]
pub struct Arguments {
    /// One job or a list of jobs, in JSON or YAML (- for stdin)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "on_end", "webhook"])]
    file: Option<PathBuf>,
    /// Wait until it is over, and exit 1 unless it succeeded
    #[arg(long)]
    wait: bool,
    /// Submitting the same job with this key again adds nothing, and prints the same id
    #[arg(long, value_name = "TEXT")]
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

pub fn run(Arguments { file, wait, key, on_end, webhook, state, job }: Arguments) -> Result<(), Failure> {
    let jobs = match file {
        Some(_) if job != JobOptions::default() => {
            Err(anyhow!("with --file, the file has the command and the job's options"))
        }
        Some(file) => job_file::read(&file),
        None => job.into_request().map(|job| vec![anagrammer_client::JobRequest { key, on_end, webhook, ..job }]),
    };
    let (jobs, client) = (jobs.map_err(Failure::Input)?, state.client()?);
    let ids = client.submit(jobs)?;
    std::io::stdout().write_all(ids.iter().map(|id| format!("{id}\n")).collect::<String>().as_bytes())?;
    if wait { outcome::wait_for(&client, &ids) } else { Ok(()) }
}
