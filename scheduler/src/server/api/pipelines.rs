//! Connects the members of lasting jobs to the hub, and changes their number.

use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{JobView, MAX_COPIES, Scale};
use anagrammer_proto::job::{JobId, Member};
use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;

use super::{Context, Reply};
use crate::server::{ApiError, App};

const CLOSING_INTERVAL: Duration = Duration::from_secs(1);

pub async fn call(
    State(app): Context,
    Path((job, index)): Path<(JobId, u32)>,
    call: Bytes,
) -> Result<Vec<u8>, ApiError> {
    open(&app, job).await?;
    tokio::task::spawn_blocking(move || app.hub.answer(Member::new(job, index), &call)).await?.map_err(ApiError::bad)
}

pub async fn list(State(app): Context) -> Reply<Vec<JobView>> {
    let ids = app.hub.open_jobs();
    let views = app.read(|reader| ids.into_iter().map(|id| reader.job(id)).collect()).await?;
    app.explain(views).await.map(Json)
}

pub async fn scale(State(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<JobView> {
    let Scale { copies } = super::parse(&body)?;
    let id = app.find(reference).await?;
    let _one_at_a_time = app.scaling.lock().await;
    if !(1..=MAX_COPIES).contains(&copies) {
        return Err(ApiError::bad(format!(
            "copies: there must be from 1 to {MAX_COPIES}; to stop a pipeline, cancel it"
        )));
    }
    if app.job(id).await?.pipeline.is_none() || app.job(id).await?.state.is_over() {
        return Err(ApiError::bad(format!("job {id} is not a pipeline that runs")));
    }
    open(&app, id).await?;
    let job = app.job(id).await?;
    let members = job.counts.total + copies.saturating_sub(job.pipeline.map_or(0, |pipeline| pipeline.copies));
    // The hub first: a new member that it did not know of would be told to end.
    let dropped = app.hub.scale(id, members, copies).map_err(ApiError::bad)?;
    let grown = app.service.call(move |service| service.grow(id, members)).await;
    grown.inspect_err(|_| _ = app.hub.scale(id, job.counts.total, copies.min(job.counts.total)))?;
    app.service.call(move |service| service.finish_waiting(id, &dropped)).await?;
    app.job(id).await.map(Json)
}

pub async fn open(app: &Arc<App>, id: JobId) -> Result<(), ApiError> {
    if app.hub.open_jobs().contains(&id) {
        return Ok(());
    }
    let (spec, members) = app.read(move |reader| Ok((reader.spec(id)?, reader.job(id)?.counts.total))).await?;
    let spec = spec.input.filter(|_| spec.kind.is_some_and(|kind| kind.is_service));
    let spec = spec.ok_or_else(|| ApiError::missing(format!("job {id} has no hub")))?;
    let app = app.clone();
    tokio::task::spawn_blocking(move || app.hub.open(id, &spec, members, &app.folder.hub(id)))
        .await?
        .map_err(ApiError::bad)
}

pub async fn close_finished_forever(app: Arc<App>) {
    loop {
        tokio::time::sleep(CLOSING_INTERVAL).await;
        for id in app.hub.open_jobs() {
            if app.read(move |reader| Ok(reader.job(id)?.state.is_over())).await.unwrap_or(false) {
                app.hub.close(id);
            }
        }
    }
}
