//! Submitting jobs.

use anagrammer_proto::api::{ErrorCode, Forecast, JobRequest, Placement, PlacementQuery, Submitted};
use anagrammer_proto::job::JobId;
use axum::Json;
use axum::extract::State as Shared;
use bytes::Bytes;

use super::openapi::{OneOrMany, Table};
use super::{Context, Reply, parse};
use crate::server::intake::{self, prepare};
use crate::server::{ApiError, App, placement, reuse, schedules};
use crate::store::NewJob;

pub(super) fn add_routes(api: &mut Table) {
    api.post("/jobs", submit, "Submit a job or a list of jobs, all or none. They are on disk when this returns. With `at` or `cron` they make a schedule.")
        .takes::<OneOrMany<JobRequest>>()
        .gives::<Submitted>();
    api.post("/forecast", forecast, "Ask which members of jobs with `resume` would run, and why. This adds no job.")
        .takes::<OneOrMany<JobRequest>>()
        .gives::<Vec<Forecast>>();
    api.post("/placement", place, "Ask whether a job would be here or fresh, so as to know what to send with it")
        .takes::<PlacementQuery>()
        .gives::<Placement>();
}

/// The route that submits a job or a list of jobs.
pub async fn submit(Shared(app): Context, body: Bytes) -> Reply<Submitted> {
    let parsed = intake::parse(&app, body).await?;
    if parsed.submission.jobs.iter().any(JobRequest::has_timing) {
        let schedules = schedules::create(&app, parsed.submission).await?;
        return Ok(Json(Submitted { id: None, ids: Vec::new(), schedules }));
    }
    let ids = add(&app, intake::prepare_parsed(&app, parsed).await?).await?;
    pin_briefly(&app, &ids);
    Ok(Json(Submitted { id: ids.first().copied(), ids, schedules: Vec::new() }))
}

/// Adds all the jobs or none.
pub async fn add(app: &App, batch: Vec<NewJob>) -> Result<Vec<JobId>, ApiError> {
    let are_sharing = Vec::from_iter(batch.iter().map(|new| reuse::has_shared_outputs(&new.spec)));
    let submitted = app.service.submit(batch).await;
    // The route exists. What does not is a job that the request names.
    let ids = submitted.map_err(|error| {
        if error.code == ErrorCode::NotFound { ApiError::bad(format!("after: {error}")) } else { error }
    })?;
    for (id, _) in ids.iter().zip(are_sharing).filter(|(_, is_sharing)| *is_sharing) {
        _ = app.reuse.notices.send(reuse::Notice::Sharing(*id));
    }
    Ok(ids)
}

async fn forecast(Shared(app): Context, body: Bytes) -> Reply<Vec<Forecast>> {
    let batch = prepare(&app, body).await?;
    let forecasts = tokio::task::spawn_blocking(move || reuse::forecast(app, batch)).await?;
    forecasts.map(Json).map_err(|error| ApiError::bad(format!("{error:#}")))
}

async fn place(Shared(app): Context, body: Bytes) -> Reply<Placement> {
    placement::decide(&parse(&body)?, &app.setup).map(Json).map_err(ApiError::bad)
}

/// Keeps the jobs from being pruned until their client can ask for a pin of its own.
pub(super) fn pin_briefly(app: &App, jobs: &[JobId]) {
    let runs = jobs.chunk_by(|a, b| a.0 + 1 == b.0);
    let ranges = runs.map(|run| (run[0], run[run.len() - 1])).collect();
    // A pin lingers after it is dropped.
    drop(app.pins.pin_ranges(ranges));
}
