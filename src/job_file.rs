//! `--file` and `--graph`, for `run` and `submit`.

use std::path::{Path, PathBuf};

use anagrammer_client::{Cleanup, Client, JobRequest, QueueChange, plan, read_job_file};
use anagrammer_compat::cthulhu;
use anagrammer_unix::{os_text, say};
use anagrammer_workloads::crawl::GraphFile;
use anyhow::{anyhow, ensure};

use crate::failure::Failure;
use crate::job_hints;
use crate::job_options::at_most_one;
use crate::target::StateOption;

/// Graphviz would take minutes over more, for a picture that nobody could read.
const MAX_DRAWN_STEPS: usize = 2000;

/// Of a job file's name, in that of its queue.
const QUEUE_NAME_LETTERS: usize = 30;

#[derive(clap::Args)]
pub struct FileOptions {
    /// One job or a workflow of several, in JSON or YAML (- for stdin)
    #[arg(long, value_name = "FILE")]
    file: Vec<String>,
    /// Also draw the file's steps, in this .dot or .svg file; with --dry-run, only that
    #[arg(long, value_name = "FILE", requires = "file")]
    graph: Option<PathBuf>,
}

impl FileOptions {
    /// The job file, if there is one.
    pub fn path(&self) -> Result<Option<PathBuf>, Failure> {
        Ok(at_most_one("--file", self.file.clone()).map_err(Failure::Input)?.map(|file| os_text::path(&file)))
    }

    /// Plans the jobs, and draws them if that is asked for.
    pub fn plan(&self, jobs: &mut [JobRequest], client: Option<&Client>) -> Result<Cleanup, Failure> {
        job_hints::hint_at_undeclared_items(jobs);
        let cleanup = plan(jobs, crate::kinds::infos(), client)?;
        if let Some(graph) = &self.graph {
            draw(jobs, graph).map_err(|error| Failure::Input(error.context("--graph")))?;
        }
        Ok(cleanup)
    }

    /// Draws the jobs if that is asked for, and leaves them unplanned.
    pub fn draw_only(&self, jobs: &[JobRequest], client: &Client) -> Result<(), Failure> {
        self.graph.iter().try_for_each(|_| self.plan(&mut jobs.to_vec(), Some(client)).map(drop))
    }

    /// As [`Self::plan`] for a dry run, which asks a server only about earlier jobs, and only if there is one.
    pub fn plan_dry_run(&self, jobs: &mut [JobRequest], server: Option<&StateOption>) -> Result<(), Failure> {
        let may_ask = jobs.iter().any(|job| job.has_earlier_jobs() || !job.after_each.is_empty());
        let client = server.filter(|_| may_ask).and_then(|state| state.client().ok());
        let client = client.filter(|client| client.server().is_ok());
        if let Some(notice) = self.plan(jobs, client.as_ref())?.preview() {
            say!("{notice}");
        }
        Ok(())
    }
}

/// What `-j` means for a job file on a running server: a queue of the file's own, with that cap.
pub struct CappedQueue {
    name: String,
    cap: u32,
}

impl CappedQueue {
    /// Puts the jobs of one file into such a queue, if there is a limit.
    pub fn for_jobs(jobs: &mut [JobRequest], max_running: Option<u32>) -> anyhow::Result<Option<CappedQueue>> {
        let Some(cap) = max_running.filter(|most| *most > 0) else { return Ok(None) };
        ensure!(
            jobs.iter().all(|job| job.queue.is_none()),
            "-j cannot limit jobs that name their queues: give them max_running, or use `anagrammer queue NAME --cap N`"
        );
        let file = jobs[0].workflow.clone().unwrap_or_default();
        let hash = blake3::hash(format!("{:?} {file}", std::env::current_dir()?).as_bytes()).to_hex();
        let letters = file.rsplit('/').next().unwrap_or_default().chars();
        let letters = letters.filter(|letter| letter.is_ascii_alphanumeric() || "._".contains(*letter));
        let name = format!("file-{}-{hash:.6}", String::from_iter(letters.take(QUEUE_NAME_LETTERS)));
        jobs.iter_mut().for_each(|job| job.queue = Some(name.clone()));
        Ok(Some(CappedQueue { name, cap }))
    }

    /// Makes the queue, or changes its cap.
    pub fn create(self, client: &Client) -> Result<(), Failure> {
        let CappedQueue { name, cap } = self;
        client.create_queue(&name, &QueueChange { cap: Some(cap), ..QueueChange::default() })?;
        say!("The steps wait in the queue {name}, which runs {cap} at a time.");
        Ok(())
    }
}

/// Reads a job file. Those of its jobs that are cthulhu's are translated. `shared` has the options that are for all.
pub fn read_jobs(file: &Path, shared: &JobRequest) -> anyhow::Result<Vec<JobRequest>> {
    let mut jobs = read_job_file(file)?;
    ensure!(!jobs.is_empty(), "{} has no jobs", file.display());
    let is_list = jobs.len() > 1;
    let is_stream = file == "-" || file.starts_with("/dev") || file.starts_with("/proc");
    let name = file.canonicalize().ok().filter(|_| !is_stream).map(os_text::encode).unwrap_or_default();
    for (number, job) in (1..).zip(&mut jobs) {
        let which = if is_list { format!("job {number}: ") } else { String::new() };
        cthulhu::translate_job(job).map_err(|problem| anyhow!("{}: {which}{problem}", file.display()))?;
        job.workflow = Some(name.clone());
        if !job.here && !job.fresh {
            job.here = shared.here;
            job.fresh = shared.fresh;
        }
    }
    job_hints::hint_at_placeholders(&jobs);
    Ok(jobs)
}

fn draw(jobs: &[JobRequest], path: &Path) -> anyhow::Result<()> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_known = ["dot", "gv", "svg", "png", "pdf"].iter().any(|known| ending == *known);
    ensure!(is_known, "{} must end in .dot, .gv, .svg, .png or .pdf", path.display());
    ensure!(jobs.len() <= MAX_DRAWN_STEPS, "a graph holds {MAX_DRAWN_STEPS} steps at most, not {}", jobs.len());
    GraphFile::new(path)?.write_source(&anagrammer_workflow::graph::dot(jobs))
}
