//! What a workload's driver does over HTTP: open steps, add members to them, and read their results.
//!
//! Every call is safe to repeat, since a driver that is started again makes them all again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_proto::api::MemberResult;
use anagrammer_proto::job::{JobId, Json as RawJson, Member};
use anagrammer_proto::workload::{Addition, DriverSetup, OpenedStep, QueueStep, Step, StepEvent, StepResult};
use anagrammer_transfer::files::write_private;
use anagrammer_unix::folders::remove_tree;
use anagrammer_unix::os_text;
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use futures_util::StreamExt;
use futures_util::stream::{iter, try_unfold};
use tokio::sync::broadcast;

use super::streams::await_match;
use super::{Context, Reply, blobs, json_lines};
use crate::server::service::Change;
use crate::server::{ApiError, App, intake, sources, uploads};
use crate::store::{self, NewJob};

/// In a workload's folder: the name of its current run, which is part of each step's key. It goes when the job ends,
/// so a restart finds the same steps again, and a user's retry gets new ones.
const RUN_FILE: &str = "run";
/// How many of a step's results are read at once.
const PAGE: u32 = 2000;

/// Tells a driver where it stands.
pub async fn set_up(State(app): Context, Path(job): Path<JobId>) -> Reply<DriverSetup> {
    let definition = app.read(move |reader| reader.job(job)).await?.definition;
    // Any other job may run on a host that is not trusted with the server's files.
    if !app.kinds.iter().any(|kind| kind.is_workload && definition.kind.as_deref() == Some(kind.name)) {
        return Err(ApiError::bad(format!("job {job} is not a workload")));
    }
    sources::refresh_files(&app, job).await?;
    let root = app.folder.workload(job);
    if !root.join(RUN_FILE).exists() {
        let run = format!("{:016x}", rand::random::<u64>());
        std::fs::create_dir_all(root.join(&run))?;
        write_private(&root.join(RUN_FILE), run.as_bytes())?;
    }
    let folder = std::path::absolute(run_folder(&app, job)?)?;
    tokio::spawn(remove_when_over(app, job));
    Ok(Json(DriverSetup { folder: os_text::encode(folder), is_here: definition.here }))
}

/// Fails for a job that [`set_up`] has not accepted.
fn run_folder(app: &App, job: JobId) -> Result<PathBuf, ApiError> {
    let root = app.folder.workload(job);
    let run = std::fs::read_to_string(root.join(RUN_FILE));
    Ok(root.join(run.map_err(|_| ApiError::bad(format!("job {job} is not a running workload")))?))
}

async fn remove_when_over(app: Arc<App>, job: JobId) -> Result<(), ApiError> {
    let folder = run_folder(&app, job)?;
    let mut changes = app.changes.subscribe();
    while !app.read(move |reader| reader.state(job)).await?.is_over() {
        await_match(&mut changes, |change| change.job == job && change.ended).await;
    }
    std::fs::remove_file(folder.with_file_name(RUN_FILE))?;
    Ok(tokio::task::spawn_blocking(move || remove_tree(&folder)).await??)
}

/// Opens steps. The reply is lines of [`StepEvent`], and lasts until they have all ended.
pub async fn open(State(app): Context, Path(job): Path<JobId>, body: bytes::Bytes) -> Result<Body, ApiError> {
    let folder = run_folder(&app, job)?;
    let mut jobs = Vec::new();
    for step in super::parse::<Vec<Step>>(&body)? {
        let description = format!("{}{}", folder.display(), RawJson::of(&step).text());
        let key = store::Step { parent: job, name: format!("{:.32}", blake3::hash(description.as_bytes()).to_hex()) };
        jobs.push(match step {
            Step::Queue(queue) => queue_job(&app, key, queue, folder.clone()).await?,
            Step::Job(request) => intake::prepare_step(&app, key, *request).await?,
        });
    }
    let ids = app.service.submit(jobs).await?;
    let feed = Feed { changes: app.changes.subscribe(), cursors: ids.iter().map(|id| (*id, 0)).collect(), app };
    let read_items = feed.app.read(|reader| {
        let opened = |id| Ok(OpenedStep { id, items: reader.items_from(id, 0, u32::MAX)? });
        ids.into_iter().map(opened).collect()
    });
    let first = json_lines(&[StepEvent::Opened(read_items.await?)]);
    let rest = try_unfold(feed, |mut feed| async move { Ok(feed.next_lines().await?.map(|lines| (lines, feed))) });
    Ok(Body::from_stream(iter([first]).chain(rest)))
}

async fn queue_job(app: &Arc<App>, key: store::Step, step: QueueStep, folder: PathBuf) -> Result<NewJob, ApiError> {
    let mut files = Vec::new();
    if let Some(name) = step.file {
        let source = folder.join(blobs::checked(&name)?);
        let app = app.clone();
        files = tokio::task::spawn_blocking(move || uploads::ingest(&app, None, [(name, source)].into())).await??;
    }
    let parent = app.read(move |reader| reader.job_spec(key.parent)).await?;
    let queue = step.executor.to_string();
    Ok(NewJob::step(key, parent.for_executor(&step.name, step.executor, &queue, step.resources, step.spec), files))
}

/// Adds members to steps, and answers once they are on disk. Says how many leases there are.
pub async fn add_members(
    State(app): Context,
    Path(job): Path<JobId>,
    Json(additions): Json<Vec<Addition>>,
) -> Reply<usize> {
    let steps = app.read(move |reader| reader.steps(job)).await?;
    if let Some(stranger) = additions.iter().find(|addition| !steps.contains(&addition.step)) {
        return Err(ApiError::bad(format!("job {} is not a step of job {job}", stranger.step)));
    }
    let add = async |addition: Addition| {
        app.service.append(addition.step, addition.first, addition.items.iter().collect()).await?;
        if addition.is_last { app.service.seal(addition.step).await } else { Ok(()) }
    };
    // Side by side, so that they share a commit.
    futures_util::future::try_join_all(additions.into_iter().map(add)).await?;
    Ok(Json(app.service.ask(|core| core.lease_count()).await?))
}

/// One driver's reading of some steps' results.
struct Feed {
    app: Arc<App>,
    changes: broadcast::Receiver<Change>,
    /// How far each step that has not ended has been read.
    cursors: BTreeMap<JobId, u64>,
}

impl Feed {
    /// Waits for news, and gives it as lines. `None` once all the steps have ended.
    async fn next_lines(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        while !self.cursors.is_empty() {
            // The read will show all that has changed so far.
            self.changes = self.changes.resubscribe();
            let mut cursors = std::mem::take(&mut self.cursors);
            let read = self.app.read(move |reader| Ok((read_events(reader, &mut cursors)?, cursors)));
            let (events, cursors) = read.await?;
            self.cursors = cursors;
            if !events.is_empty() {
                return json_lines(&events).map(Some);
            }
            await_match(&mut self.changes, |change| self.cursors.contains_key(&change.job)).await;
        }
        Ok(None)
    }
}

/// Gives the next page of each step, and moves its cursor on. A step that has ended loses its cursor.
fn read_events(reader: &store::Reader, cursors: &mut BTreeMap<JobId, u64>) -> Result<Vec<StepEvent>, store::Error> {
    let mut events = Vec::new();
    for (step, cursor) in cursors.clone() {
        let state = reader.state(step)?;
        let page = reader.results(step, cursor, PAGE)?;
        if let Some(last) = page.last() {
            cursors.insert(step, last.cursor);
            let result = |MemberResult { index, succeeded, report, .. }| StepResult {
                member: Member::new(step, index),
                succeeded,
                report,
            };
            events.push(StepEvent::Results(page.into_iter().map(result).collect()));
        } else if state.is_over() {
            cursors.remove(&step);
            events.push(StepEvent::Ended(step, state));
        }
    }
    Ok(events)
}
