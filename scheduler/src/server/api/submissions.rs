//! Submitting jobs, and retrying them.

use anagrammer_proto::api::{JobRequest, JobView, Submitted};
use axum::Json;
use axum::extract::{Path, State as Shared};
use bytes::Bytes;

use super::openapi::{OneOrMany, Table};
use super::{Context, Reply};
use crate::server::Refusal;
use crate::server::intake::prepare;

pub(super) fn add_routes(api: &mut Table) {
    api.post("/jobs", submit, "Submit a job or a list of jobs, all or none. They are on disk when this returns.")
        .takes::<OneOrMany<JobRequest>>()
        .gives::<Submitted>();
    api.post(
        "/jobs/{id}/retry",
        retry,
        "Run again what has not succeeded, as before or as a new request in the body says",
    )
    .takes::<Option<JobRequest>>()
    .gives::<JobView>();
}

pub async fn submit(Shared(app): Context, body: Bytes) -> Reply<Submitted> {
    let submitted = app.service.submit(prepare(&app, body).await?).await;
    // The route exists. What does not is a job that the request names.
    let ids = submitted
        .map_err(|refusal| if refusal.0 == 404 { Refusal::bad(format!("after: {}", refusal.1)) } else { refusal })?;
    Ok(Json(Submitted { id: ids[0], ids }))
}

pub async fn retry(Shared(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<JobView> {
    let id = app.find(reference).await?;
    let replacement =
        if matches!(body.trim_ascii(), b"" | b"null" | b"{}") { None } else { prepare(&app, body).await?.pop() };
    app.service.call(move |service| service.retry(id, replacement.as_ref())).await?;
    app.job(id).await.map(Json)
}
