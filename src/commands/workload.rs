//! Runs a workload as a server's job, for `crawl`, `phrases` and `mapreduce`.

use std::path::Path;
use std::time::{Duration, Instant};

use anagrammer_client::{Client, Counts, JobDetail, JobId, JobRequest, JobView, scratch_folder};
use anagrammer_kinds::Kind;
use anagrammer_proto::job::Member;
use anagrammer_spec::inputs::named_files;
use anagrammer_spec::kind;
use anagrammer_spec::location::Location;
use anagrammer_transfer::{Scratch, tree};
use anagrammer_unix::folders;
use anagrammer_workloads::mapreduce::spool;
use anyhow::Context;

use crate::failure::Failure;
use crate::outcome::{Watcher, report};
use crate::target::{Session, StateOption, Target};
use crate::wiring::cluster;

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// How often the steps are counted for the progress bar.
const COUNT_INTERVAL: Duration = Duration::from_millis(500);
/// How long a cancelled job gets to stop.
const CANCEL_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct SubmitOption {
    /// Hand the work to a running server, and wait for it here
    #[arg(long, conflicts_with_all = ["master", "slurm", "ssh"])]
    pub submit: bool,
    #[command(flatten)]
    state: StateOption,
}

impl SubmitOption {
    /// Whether the work needs a server: a running one, or one of the command's own that starts workers.
    pub fn needs_server(&self, cluster: &cluster::Options) -> bool {
        self.submit || cluster.pilots.has_any()
    }

    /// Runs the job on that server, and gives a private folder with its files.
    pub fn run(self, mut spec: impl Kind, cluster: cluster::Options) -> Result<Scratch, Failure> {
        let began = Instant::now();
        let folder = Scratch::new(&std::env::temp_dir())?;
        let has_copies = copy_streams(&mut spec, folder.path())?;
        let mut job = spec.request();
        let own_state = (!self.submit).then(scratch_folder).transpose()?;
        let own_state_path = own_state.as_ref().map(|state| state.path().into()).unwrap_or_default();
        let files = folder.path().to_path_buf();
        Target::new(self.submit, self.state, cluster).session(own_state_path, move |session| {
            session.start();
            if has_copies {
                upload_files(&session.client, &mut job)?;
            }
            let detail = run(session, job)?;
            report(&session.client, std::slice::from_ref(&detail.job), began.elapsed())?;
            let attempt = detail.members.first().and_then(|member| member.attempts.last());
            for file in attempt.iter().flat_map(|attempt| &attempt.files).filter(|file| file.link.is_none()) {
                session.client.download(detail.job.id, file, &files)?;
            }
            Ok(())
        })?;
        Ok(folder)
    }
}

/// Puts copies in place of the inputs that only this process can read, such as pipes. Says whether there are any.
pub fn copy_streams(spec: &mut impl Kind, folder: &Path) -> Result<bool, Failure> {
    let mut has_copies = false;
    for (number, input) in spec.inputs().into_iter().enumerate() {
        let Location::Path(path) = input else { continue };
        let copy = folder.join(format!("stream-{number}"));
        if spool(path, &copy).with_context(|| format!("cannot read {}", path.display())).map_err(Failure::Input)? {
            *path = copy;
            has_copies = true;
        }
    }
    Ok(has_copies)
}

/// Sends the job's files along. A server would read them in place if it could, but copies go with this process.
pub fn upload_files(client: &Client, job: &mut JobRequest) -> Result<(), Failure> {
    let kind =
        kind::find(crate::kinds::infos(), job.kind.as_deref().unwrap_or_default()).map_err(anyhow::Error::msg)?;
    kind.complete(job, &folders::current()?).map_err(anyhow::Error::msg)?;
    let files = named_files(job, Some(kind)).map_err(anyhow::Error::msg)?;
    job.files = client.upload(tree::shipped(files)?)?;
    Ok(())
}

/// Submits the job and waits for its end. Ctrl-C cancels it.
pub fn run(session: &Session, job: JobRequest) -> Result<JobDetail, Failure> {
    let Session { client, progress, interrupts, .. } = session;
    let id = client.submit(vec![job])?[0];
    client.pin(&[id]);
    let mut watcher = Watcher::new(progress.clone());
    let mut counted = Instant::now();
    let waited = client.wait(id, INTERRUPT_CHECK, |job| {
        if counted.elapsed() > COUNT_INTERVAL && (progress.is_shown() || job.waiting.is_some()) {
            // The driver itself runs all the time, so it is the steps that move or stall.
            watcher.see(&JobView { counts: counts_of_steps(client, id), ..job.clone() });
            counted = Instant::now();
        }
        if interrupts.count() > 0 { Err(Failure::Interrupted) } else { Ok(()) }
    });
    if matches!(waited, Err(Failure::Interrupted)) {
        client.cancel(&id.to_string())?;
        client.await_job(id, CANCEL_LIMIT)?;
    }
    progress.clear();
    let detail = waited?;
    stderr_of(client, &detail)?.iter().for_each(|line| progress.notice(line));
    Ok(detail)
}

/// These are only for show, so a server that is away counts as none.
fn counts_of_steps(client: &Client, parent: JobId) -> Counts {
    let steps = client.jobs(&[("parent", parent.to_string()), ("limit", "1000".into())]);
    let mut sum = Counts::default();
    for step in steps.map(|page| page.jobs).unwrap_or_default() {
        sum.total += step.counts.total;
        sum.running += step.counts.running;
        sum.succeeded += step.counts.succeeded;
    }
    sum
}

/// The last lines that a job which has succeeded wrote on stderr. A failed one's are in its report.
pub fn stderr_of(client: &Client, detail: &JobDetail) -> Result<Vec<String>, Failure> {
    let attempt = detail.members.first().and_then(|member| member.attempts.last());
    match attempt.filter(|attempt| detail.job.counts.succeeded > 0 && !attempt.stderr.is_empty()) {
        Some(attempt) => Ok(client.last_lines(Member::new(detail.job.id, 0), attempt)?),
        None => Ok(Vec::new()),
    }
}
