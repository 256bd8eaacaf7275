//! `anagrammer pipeline`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_client::{Channel, Client, Counts, JobId, JobRequest, JobView, State};
use anagrammer_kinds::Kind;
use anagrammer_pipelines::hub::Status;
use anagrammer_pipelines::{KIND, Plan, PlannedJob};
use anagrammer_scheduler::hosts::LOCAL_ATTRIBUTE;
use anagrammer_spec::units::counted;
use anagrammer_unix::{say, stdio};
use anyhow::{anyhow, bail, ensure};

use crate::batch::{self, Batch};
use crate::failure::Failure;
use crate::outcome::Watcher;
use crate::target::Session;
use crate::terminal::has_no_reader;

const LOOK_INTERVAL: Duration = Duration::from_millis(200);
/// `--submit` stays this long at most, to see the copies start or fail to.
const STARTING_TIME: Duration = Duration::from_secs(15);

/// Run document pipelines, configured as for Baleen
#[derive(clap::Args)]
#[command(mut_arg("submit", |submit| submit.help("Hand the pipelines to a running server, and print their ids")))]
pub struct Arguments {
    /// A list of pipelines, or one pipeline's own file
    #[arg(value_name = "CONFIG.yml")]
    config: PathBuf,
    /// End once the folders are read and the queues are drained
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    batch: batch::Options,
}

pub fn run(Arguments { config, until_idle, batch }: Arguments) -> Result<(), Failure> {
    let jobs = plan(&config, until_idle, batch.target.cluster().has_any())?;
    let is_submitted = batch.target.submit;
    batch.check_fits(KIND, jobs.iter().map(|job| job.copies).sum())?;
    batch.run(KIND, move |batch| {
        let client = &batch.session.client;
        let ids = client.submit(requests(&jobs, batch).map_err(Failure::Input)?)?;
        client.pin(&ids);
        let began = Instant::now();
        if is_submitted && !until_idle {
            watch(batch, &ids, |jobs| began.elapsed() > STARTING_TIME || jobs.iter().all(has_started))?;
            return Ok(ids.iter().try_for_each(|id| writeln!(stdio::stdout(), "{id}"))?);
        }
        let watched = watch(batch, &ids, |jobs| jobs.iter().all(|job| job.state.is_over()));
        if is_submitted {
            ids.iter().try_for_each(|id| print_logs(client, *id))?;
        }
        match watched {
            Ok(()) | Err(Failure::Interrupted) => watched.and(summarize(client, &ids, began.elapsed())),
            failed => failed,
        }
    })
}

fn plan(config: &Path, until_idle: bool, has_cluster: bool) -> Result<Vec<PlannedJob>, Failure> {
    let plan = Plan::read(config, until_idle).map_err(Failure::Input)?;
    if has_cluster && let Some(tie) = plan.jobs.iter().find_map(|job| job.tie.clone()) {
        return Err(Failure::Input(anyhow!(tie)));
    }
    plan.notices.iter().for_each(|notice| say!("{notice}"));
    plan.check_brokers()?;
    Ok(plan.jobs)
}

fn requests(jobs: &[PlannedJob], batch: &Batch) -> anyhow::Result<Vec<JobRequest>> {
    ensure!(batch.shares_machine, "a pipeline's folders and output are on the server's machine, so submit it there");
    if let Some(tie) = jobs.iter().find_map(|job| job.tie.as_ref()) {
        let agents = batch.session.client.agents()?;
        let server_runs_jobs = agents.iter().any(|agent| agent.attributes.contains_key(LOCAL_ATTRIBUTE.0));
        ensure!(server_runs_jobs || batch.is_local, "{tie}, or give the server a --capacity");
    }
    let request = |job: &PlannedJob| JobRequest {
        array: Some(format!("1-{}", job.copies).into()),
        local: job.tie.is_some(),
        ..batch.with_needs(&job.spec.request())
    };
    Ok(jobs.iter().map(request).collect())
}

fn has_started(job: &JobView) -> bool {
    Status::of(job).is_some_and(|status| status.queue_depth.is_some() || status.documents > 0)
}

/// Reports the jobs' troubles until `is_enough`. If it ends for another reason, it cancels them all.
fn watch(batch: &Batch, ids: &[JobId], is_enough: impl Fn(&[JobView]) -> bool) -> Result<(), Failure> {
    let Session { client, progress, interrupts, .. } = batch.session;
    let mut watchers = Vec::from_iter(ids.iter().map(|_| Watcher::new(progress.clone())));
    let mut troubles = vec![None; ids.len()];
    progress.clear();
    let mut awaited = ids[0];
    let failure = loop {
        client.await_job(awaited, LOOK_INTERVAL)?;
        let jobs = ids.iter().map(|id| client.await_job(*id, Duration::ZERO).map(|detail| detail.job));
        let jobs = jobs.collect::<Result<Vec<_>, _>>()?;
        if let Err(error) = jobs.iter().try_for_each(|job| check_can_go_on(client, job)) {
            break error.into();
        }
        if is_enough(&jobs) {
            return Ok(());
        }
        if interrupts.count() > 0 {
            break Failure::Interrupted;
        }
        if has_no_reader() {
            break io::Error::from(io::ErrorKind::BrokenPipe).into();
        }
        for ((job, watcher), reported) in jobs.iter().zip(&mut watchers).zip(&mut troubles) {
            // No copy works until all run, so those that run must not hide why the others wait.
            watcher.explain(&JobView { counts: Counts { running: 0, ..job.counts }, ..job.clone() });
            let trouble = Status::of(job).and_then(|status| status.trouble);
            if let Some(new) = trouble.as_ref().filter(|_| trouble != *reported) {
                progress.notice(&format!("{}: {new}.", job.name));
            }
            *reported = trouble;
        }
        awaited = jobs.iter().find(|job| !job.state.is_over()).map_or(awaited, |job| job.id);
    };
    batch.cancel(ids)?;
    Err(failure)
}

fn check_can_go_on(client: &Client, job: &JobView) -> anyhow::Result<()> {
    if job.counts.failed > 0 || job.state == State::Cancelled {
        let failed = client.members(job.id, 0, "state=failed&limit=1")?.members.pop();
        match failed.and_then(|mut member| member.attempts.pop()) {
            Some(attempt) => bail!("{} cannot run on {}: {}", job.name, attempt.host, attempt.ending),
            None => bail!("{} was cancelled", job.name),
        }
    }
    if let Some(Status { is_file_trouble: true, trouble: Some(trouble), .. }) = Status::of(job) {
        bail!("{}: {trouble}", job.name);
    }
    Ok(())
}

/// A server that outlasts this command has kept what the copies printed.
fn print_logs(client: &Client, id: JobId) -> Result<(), anagrammer_client::Error> {
    client.each_member(id, 0, "attempted=true", |member| {
        member.attempts.iter().try_for_each(|attempt| {
            client.copy_output(id, member.index, attempt, Channel::Stdout, &mut stdio::stdout())
        })
    })
}

fn summarize(client: &Client, ids: &[JobId], took: Duration) -> Result<(), Failure> {
    let mut skipped = 0;
    let mut dead = 0;
    for id in ids {
        let job = client.job(&id.to_string())?.job;
        let status = Status::of(&job).unwrap_or_default();
        say!("{}: {}", job.name, counted(status.documents, "document"));
        skipped += status.skipped;
        dead += status.dead_letters;
    }
    say!("{skipped} skipped, {dead} dead-lettered in {:.2} s.", took.as_secs_f64());
    if skipped + dead == 0 { Ok(()) } else { Err(Failure::Jobs) }
}
