//! Submitting jobs, and retrying them.

use anagrammer_proto::api::{ErrorCode, JobRequest, Placement, PlacementQuery, Retried, Sources, Submitted};
use anagrammer_proto::job::JobId;
use axum::Json;
use axum::extract::{Path, State as Shared};
use bytes::Bytes;

use super::openapi::{OneOrMany, Table};
use super::{Context, Reply, parse};
use crate::server::intake::prepare;
use crate::server::{ApiError, App, placement, sources};

pub(super) fn add_routes(api: &mut Table) {
    api.post("/jobs", submit, "Submit a job or a list of jobs, all or none. They are on disk when this returns.")
        .takes::<OneOrMany<JobRequest>>()
        .gives::<Submitted>();
    api.post("/placement", place, "Ask whether a job would be here or fresh, so as to know what to send with it")
        .takes::<PlacementQuery>()
        .gives::<Placement>();
    api.get("/jobs/{id}/retry", plan_retry, "List the jobs that a retry would open again").gives::<Vec<JobId>>();
    api.post(
        "/jobs/{id}/retry",
        retry,
        "Run again what has not succeeded, as before or as a new request in the body says",
    )
    .takes::<Option<JobRequest>>()
    .gives::<Retried>();
    api.put("/jobs/{id}/sources", replace_sources, "Give a job another script, input or files, for its next retry")
        .takes::<Sources>();
}

/// The route that submits a job or a list of jobs.
pub async fn submit(Shared(app): Context, body: Bytes) -> Reply<Submitted> {
    let submitted = app.service.submit(prepare(&app, body).await?).await;
    // The route exists. What does not is a job that the request names.
    let ids = submitted.map_err(|error| {
        if error.code == ErrorCode::NotFound { ApiError::bad(format!("after: {error}")) } else { error }
    })?;
    hold_briefly(&app, &ids);
    Ok(Json(Submitted { id: ids[0], ids }))
}

async fn place(Shared(app): Context, body: Bytes) -> Reply<Placement> {
    placement::decide(&parse(&body)?, &app.setup).map(Json).map_err(ApiError::bad)
}

async fn plan_retry(Shared(app): Context, Path(reference): Path<String>) -> Reply<Vec<JobId>> {
    let id = app.find(reference).await?;
    app.service.plan_retry(id).await.map(Json)
}

async fn retry(Shared(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<Retried> {
    let id = app.find(reference).await?;
    let replacement =
        if matches!(body.trim_ascii(), b"" | b"null" | b"{}") { None } else { prepare(&app, body).await?.pop() };
    let mut planned = app.service.plan_retry(id).await?;
    planned.retain(|job| *job != id || replacement.is_none());
    sources::reread_script_and_input(&app, planned).await?;
    let reopened = app.service.retry(id, replacement).await?;
    hold_briefly(&app, &reopened);
    Ok(Json(Retried { job: app.job(id).await?, reopened }))
}

async fn replace_sources(Shared(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<()> {
    sources::replace(&app, app.find(reference).await?, parse(&body)?).await.map(Json)
}

/// Keeps the jobs from being pruned until their client can ask for a hold of its own.
fn hold_briefly(app: &App, jobs: &[JobId]) {
    let runs = jobs.chunk_by(|a, b| a.0 + 1 == b.0);
    let ranges = runs.map(|run| (run[0], run[run.len() - 1])).collect();
    // A hold lingers after it is dropped.
    drop(app.holds.hold_ranges(ranges));
}
