//! `anagrammer run`.

use std::path::{Path, PathBuf};

use anagrammer_client::{Cleanup, Feed, JobRequest};
use anyhow::{anyhow, ensure};

use crate::dry_run;
use crate::failure::Failure;
use crate::foreground::{self, Grain, Order, Reporter, Run, Style, Tag, Workflow};
use crate::job_file::{self, CappedQueue, FileOptions};
use crate::job_options::JobOptions;
use crate::results_file::{Recorder, ResultsFile};
use crate::target::{StateOption, Target};

/// Run a command many times, or a workflow, and print the output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: FileOptions,
    /// Reuse the results of this command's earlier runs from this folder, where nothing that they depend on has changed
    #[arg(long)]
    resume: bool,
    /// Print each member's output once it has finished, not in the order of the list
    #[arg(long)]
    unordered: bool,
    /// Put the member's item and a tab before each line of its output
    #[arg(long)]
    tag: bool,
    /// Print each member's command, and run nothing; with --resume, only those that would run, and why
    #[arg(long)]
    dry_run: bool,
    /// At the end, write a row for each member to this .csv, .tsv, .json or .jsonl file
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { file, resume, unordered, tag, dry_run, results, job, target } = arguments;
    let results = results.as_deref().map(ResultsFile::check).transpose().map_err(Failure::Input)?;
    let job_file = file.path()?;
    let mut sources = job.list_files().chain(job_file.clone());
    if let Some(source) = sources.find(|source| results.as_ref().is_some_and(|file| file.would_replace(source))) {
        return Err(Failure::Input(anyhow!(
            "--results would replace {}, which the job is read from",
            source.display()
        )));
    }
    drop(sources);
    let Work { mut jobs, feed, max_running } = read_work(job_file.as_deref(), job).map_err(Failure::Input)?;
    let queue = CappedQueue::for_jobs(&mut jobs, max_running.filter(|_| target.submit)).map_err(Failure::Input)?;
    jobs.iter_mut().for_each(|job| job.resume |= resume);
    let server = target.submit.then_some(&target.state);
    if dry_run {
        if feed.is_none() {
            file.plan_dry_run(&mut jobs, server)?;
        }
        if jobs.iter().any(|job| job.resume) {
            return dry_run::forecast::print_run(jobs, feed, job_file.as_deref(), &target);
        }
        return dry_run::print_run(jobs, feed, &target);
    }
    let client = server.map(StateOption::client).transpose()?;
    // A list that is still being read is planned once it is submitted.
    let cleanup = if feed.is_none() { file.plan(&mut jobs, client.as_ref())? } else { Cleanup::default() };
    queue.zip(client).map_or(Ok(()), |(queue, client)| queue.create(&client))?;
    let style = Style {
        order: if unordered { Order::Finish } else { Order::List },
        // An attempt that fails must not show if another takes its place.
        grain: if unordered || jobs.iter().any(|job| job.retries > 0) { Grain::Member } else { Grain::Byte },
        tag: tag.then_some(Tag::LABEL),
    };
    let observer = Recorder { reporter: Reporter::default(), file: results };
    let workflow = job_file.map(|file| Workflow { file, max_running, cleanup });
    foreground::run(Run { jobs, workflow, feed, is_resumable: true, style }, &target, observer)
}

/// What the command line asks to be run.
struct Work {
    jobs: Vec<JobRequest>,
    /// The only job's members, if they are still to be read.
    feed: Option<Feed>,
    /// For a job file: the most members of all its jobs that run at once.
    max_running: Option<u32>,
}

fn read_work(job_file: Option<&Path>, options: JobOptions) -> anyhow::Result<Work> {
    let Some(path) = job_file else {
        let (job, feed) = options.into_request()?;
        return Ok(Work { jobs: vec![job], feed, max_running: None });
    };
    let shared = options.for_job_file()?;
    let jobs = job_file::read_jobs(path, &shared)?;
    ensure!(
        !jobs.iter().any(JobRequest::awaits_items_from_client),
        "open_ended: nobody could give a run more items; use submit"
    );
    Ok(Work { jobs, feed: None, max_running: shared.max_running })
}
