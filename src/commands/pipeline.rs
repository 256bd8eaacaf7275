//! `anagrammer pipeline`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anagrammer_client::{Channel, Client, JobId, JobRequest, JobView, State};
use anagrammer_kinds::Kind;
use anagrammer_pipelines::config::Configuration;
use anagrammer_pipelines::hub::Status;
use anagrammer_pipelines::{Pipeline, Spec};
use anagrammer_spec::units::counted;
use anagrammer_unix::{say, stdio};
use anyhow::{Context, anyhow, ensure};

use crate::batch::{self, Batch};
use crate::failure::Failure;
use crate::outcome::Watcher;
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

struct Checked {
    spec: Spec,
    copies: u32,
    /// Why it must stay on this machine, if it uses a memory queue.
    tie: Option<String>,
}

pub fn run(Arguments { config, until_idle, batch }: Arguments) -> Result<(), Failure> {
    let pipelines =
        check(Configuration::read(&config).map_err(Failure::Input)?, until_idle, batch.target.has_master())?;
    let is_submitted = batch.target.submit;
    batch.check_fits(Spec::NAME, pipelines.iter().map(|pipeline| pipeline.copies).sum())?;
    batch.run(Spec::NAME, move |batch| {
        let ids = batch.session.client.submit(requests(&pipelines, batch).map_err(Failure::Input)?)?;
        batch.session.client.hold(&ids);
        let began = Instant::now();
        if is_submitted && !until_idle {
            let has_started = |jobs: &[JobView]| {
                began.elapsed() > STARTING_TIME
                    || jobs
                        .iter()
                        .all(|job| Status::of(job).is_some_and(|view| view.queue_depth.is_some() || view.documents > 0))
            };
            watch(batch, &ids, has_started)?;
            return Ok(ids.iter().try_for_each(|id| writeln!(stdio::stdout(), "{id}"))?);
        }
        let watched = watch(batch, &ids, |jobs| jobs.iter().all(|job| job.state.is_over()));
        if is_submitted {
            ids.iter().try_for_each(|id| print_logs(&batch.session.client, *id))?;
        }
        if matches!(watched, Ok(()) | Err(Failure::Interrupted)) {
            watched.and(summarize(batch, &ids, began.elapsed()))
        } else {
            watched
        }
    })
}

fn check(
    Configuration { pipelines, notices }: Configuration,
    until_idle: bool,
    has_master: bool,
) -> Result<Vec<Checked>, Failure> {
    let mut checked = Vec::new();
    let mut built = Vec::<Pipeline>::new();
    // It can only be read by setting it. No other thread runs yet.
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    for (mut spec, copies) in pipelines {
        spec.until_idle = until_idle;
        spec.umask = Some(umask.bits());
        let pipeline = spec.settle("/".as_ref()).and_then(|()| spec.build_here()).map_err(Failure::Input)?;
        let uses_memory = pipeline.memory_topics() != (None, Vec::new());
        let tie = uses_memory.then(|| format!("{}: {}", spec.label(), anagrammer_pipelines::MEMORY_TIE));
        if let Some(tie) = tie.clone().filter(|_| has_master) {
            return Err(Failure::Input(anyhow!(tie)));
        }
        checked.push(Checked { spec, copies, tie });
        built.push(pipeline);
    }
    notices.iter().chain(built.iter().flat_map(|pipeline| &pipeline.notices)).for_each(|notice| say!("{notice}"));
    let read = BTreeSet::from_iter(built.iter().filter_map(|pipeline| pipeline.memory_topics().0));
    for (pipeline, Checked { spec, .. }) in built.iter().zip(&checked) {
        if let Some(topic) = pipeline.memory_topics().1.into_iter().find(|topic| !read.contains(topic)) {
            return Err(Failure::Input(anyhow!(
                "{}: topic: no pipeline here receives from the memory queue {topic}",
                spec.label()
            )));
        }
        pipeline.check_brokers().with_context(|| spec.label())?;
    }
    Ok(checked)
}

fn requests(pipelines: &[Checked], batch: &Batch) -> anyhow::Result<Vec<JobRequest>> {
    ensure!(batch.shares_machine, "a pipeline's folders and output are on the server's machine, so submit it there");
    let runs_jobs = batch
        .session
        .client
        .agents()?
        .iter()
        .any(|agent| agent.attributes.contains_key(anagrammer_scheduler::hosts::LOCAL_ATTRIBUTE.0));
    let request = |Checked { spec, copies, tie }: &Checked| {
        ensure!(
            tie.is_none() || runs_jobs || batch.is_local,
            "{}, or give the server a --capacity",
            tie.as_deref().unwrap_or_default()
        );
        Ok(JobRequest {
            array: Some(format!("1-{copies}").into()),
            local: tie.is_some(),
            ..batch.with_needs(&spec.request())
        })
    };
    pipelines.iter().map(request).collect()
}

/// Unless it comes to `is_enough`, all the jobs are cancelled.
fn watch(batch: &Batch, ids: &[JobId], is_enough: impl Fn(&[JobView]) -> bool) -> Result<(), Failure> {
    let session = batch.session;
    let mut said = vec![None; ids.len()];
    let mut watchers = Vec::from_iter(ids.iter().map(|_| Watcher::new(session.progress.clone())));
    session.progress.clear();
    let mut waited_for = ids[0];
    let ending = loop {
        session.client.await_job(waited_for, LOOK_INTERVAL)?;
        let details =
            ids.iter().map(|id| session.client.await_job(*id, Duration::ZERO)).collect::<Result<Vec<_>, _>>()?;
        let jobs = Vec::from_iter(details.iter().map(|detail| detail.job.clone()));
        if let Some(job) = jobs.iter().find(|job| job.counts.failed > 0 || job.state == State::Cancelled) {
            let failed = session.client.members(job.id, 0, "state=failed&limit=1")?.members.pop();
            let attempt = failed.and_then(|mut member| member.attempts.pop());
            break attempt
                .map_or(anyhow!("{} was cancelled", job.name), |attempt| {
                    anyhow!("{} cannot run on {}: {}", job.name, attempt.host, attempt.ending())
                })
                .into();
        }
        if is_enough(&jobs) {
            return Ok(());
        }
        if session.interrupts.count() > 0 {
            break Failure::Interrupted;
        }
        if has_no_reader() {
            break std::io::Error::from(std::io::ErrorKind::BrokenPipe).into();
        }
        let in_trouble = |job: &JobView| Status::of(job).filter(|status| status.is_file_trouble)?.trouble;
        if let Some(failure) = jobs.iter().find_map(|job| Some(anyhow!("{}: {}", job.name, in_trouble(job)?))) {
            break failure.into();
        }
        for ((job, watcher), said) in jobs.iter().zip(&mut watchers).zip(&mut said) {
            watcher.explain(&JobView { counts: anagrammer_client::Counts { running: 0, ..job.counts }, ..job.clone() });
            let trouble = Status::of(job).and_then(|status| status.trouble);
            trouble
                .iter()
                .filter(|_| trouble != *said)
                .for_each(|news| session.progress.notice(&format!("{}: {news}.", job.name)));
            *said = trouble;
        }
        waited_for = jobs.iter().find(|job| !job.state.is_over()).map_or(waited_for, |job| job.id);
    };
    batch.cancel(ids)?;
    Err(ending)
}

/// A server that outlasts this command has kept what the copies printed.
fn print_logs(client: &Client, id: JobId) -> Result<(), anagrammer_client::Error> {
    client.each_member(id, 0, "attempted=true", |member| {
        member.attempts.iter().try_for_each(|attempt| {
            client.copy_output(id, member.index, attempt, Channel::Stdout, &mut stdio::stdout())
        })
    })
}

fn summarize(batch: &Batch, ids: &[JobId], took: Duration) -> Result<(), Failure> {
    let mut skipped = 0;
    let mut dead = 0;
    for id in ids {
        let job = batch.session.client.job(&id.to_string())?.job;
        let Status { documents, skipped: its_skipped, dead_letters, .. } = Status::of(&job).unwrap_or_default();
        say!("{}: {}", job.name, counted(documents, "document"));
        skipped += its_skipped;
        dead += dead_letters;
    }
    say!("{skipped} skipped, {dead} dead-lettered in {:.2} s.", took.as_secs_f64());
    if skipped + dead == 0 { Ok(()) } else { Err(Failure::Jobs) }
}
