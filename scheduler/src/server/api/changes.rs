//! Changing, holding and removing jobs, and cancelling a whole queue.

use anagrammer_proto::api::{JobUpdate, JobView};
use anagrammer_proto::job::JobId;
use axum::Json;
use axum::extract::{Path, Query, State};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::Table;
use super::{Context, Reply, cluster, parse};
use crate::server::{ApiError, App, update};

pub(super) fn add_routes(api: &mut Table) {
    api.patch("/jobs/{id}", change, "Change a job, for its members that have yet to start")
        .takes::<JobUpdate>()
        .gives::<JobView>();
    api.post("/jobs/{id}/hold", hold, "Start no more of a job's members. What runs, finishes.").gives::<JobView>();
    api.post("/jobs/{id}/release", release, "Undo a hold").gives::<JobView>();
    api.delete("/jobs/{id}", remove_one, "Remove a job that is over, with its steps, output and files")
        .gives::<Vec<JobId>>();
    api.post("/removals", remove_all, "Remove several such jobs, all or none")
        .takes::<Vec<JobId>>()
        .gives::<Vec<JobId>>();
    api.post("/queues/{name}/cancel", cancel_queue, "Cancel every job in a queue that is not over")
        .query::<Whose>()
        .gives::<Vec<JobId>>();
}

async fn change(State(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<JobView> {
    let id = app.find(reference).await?;
    update::update(&app, id, parse(&body)?).await?;
    app.job(id).await.map(Json)
}

async fn hold(State(app): Context, Path(reference): Path<String>) -> Reply<JobView> {
    set_held(&app, reference, true).await
}

async fn release(State(app): Context, Path(reference): Path<String>) -> Reply<JobView> {
    set_held(&app, reference, false).await
}

async fn set_held(app: &App, reference: String, is_held: bool) -> Reply<JobView> {
    let id = app.find(reference).await?;
    app.service.change(move |core| core.set_held(id, is_held)).await??;
    app.job(id).await.map(Json)
}

async fn remove_one(State(app): Context, Path(reference): Path<String>) -> Reply<Vec<JobId>> {
    remove(&app, vec![app.find(reference).await?]).await
}

async fn remove_all(State(app): Context, body: Bytes) -> Reply<Vec<JobId>> {
    let ids: Vec<JobId> = parse(&body)?;
    match ids.iter().find(|id| i64::try_from(id.0).is_err()) {
        Some(id) => Err(ApiError::missing(format!("there is no job {id}"))),
        None => remove(&app, ids).await,
    }
}

async fn remove(app: &App, ids: Vec<JobId>) -> Reply<Vec<JobId>> {
    let removed = app.service.remove(ids).await?;
    removed.iter().for_each(|id| tracing::info!(job = id.0, "job removed"));
    Ok(Json(removed))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Whose {
    /// Only the jobs of this owner.
    owner: Option<String>,
}

async fn cancel_queue(
    State(app): Context,
    Path(name): Path<String>,
    Query(Whose { owner }): Query<Whose>,
) -> Reply<Vec<JobId>> {
    let name = cluster::queue_in_path(name);
    if !cluster::is_known_queue(&app, &name).await? {
        return Err(ApiError::missing(format!("there is no queue \"{name}\"")));
    }
    let ids = app.read(move |reader| reader.open_jobs_in(&name, owner.as_deref())).await?;
    app.service.cancel(ids.clone()).await?;
    Ok(Json(ids))
}
