//! Running again what has not succeeded.

use anagrammer_proto::api::{Counts, JobRequest, Retried, RetryRequest, Sources, Text};
use anagrammer_proto::job::JobId;
use axum::Json;
use axum::extract::{Path, Query, State as Shared};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;

use super::openapi::Table;
use super::submissions::pin_briefly;
use super::{Context, Reply, parse};
use crate::server::handle::Retry;
use crate::server::intake::prepare;
use crate::server::{ApiError, App, fields, sources};

/// In the document, stands for the body of a retry.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum RetryBody {
    /// The same job, or some members of it, perhaps with other limits.
    Same(RetryRequest),
    /// Another job with as many members, which takes its place.
    Replacement(Box<JobRequest>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Precondition {
    /// Do nothing unless this is still the job's `ended`. Such a request is safe to repeat.
    ended: Option<String>,
}

pub(super) fn add_routes(api: &mut Table) {
    api.get("/jobs/{id}/retry", plan, "List the jobs that a retry would open again").gives::<Vec<JobId>>();
    api.post("/jobs/{id}/retry", retry, "Run again what has not succeeded, as before or as the body says")
        .query::<Precondition>()
        .takes::<Option<RetryBody>>()
        .gives::<Retried>();
    api.put("/jobs/{id}/sources", replace_sources, "Give a job another script, input or files, for its next retry")
        .takes::<Sources>();
}

async fn plan(Shared(app): Context, Path(reference): Path<String>) -> Reply<Vec<JobId>> {
    let id = app.find(reference).await?;
    app.service.plan_retry(id).await.map(Json)
}

async fn retry(
    Shared(app): Context,
    Path(reference): Path<String>,
    Query(Precondition { ended }): Query<Precondition>,
    body: Bytes,
) -> Reply<Retried> {
    let id = app.find(reference).await?;
    if ended.is_some()
        && let job = app.job(id).await?
        && job.ended != ended
    {
        return Ok(Json(Retried { job, reopened: Vec::new(), requeued: 0 }));
    }
    let calls = app.read(move |reader| Ok(reader.job_spec(id)?.command().and_then(|command| command.calls.clone())));
    if calls.await?.is_some_and(|calls| calls.detached_as.is_none()) {
        return Err(ApiError::bad(format!(
            "job {id} has the calls of a pool that is not detached, so only its caller can run them again"
        )));
    }
    let retry = match parse::<Option<RetryRequest>>(&body) {
        Ok(request) => check(&app, id, request.unwrap_or_default()).await?,
        Err(_) if body.trim_ascii().is_empty() => Retry::default(),
        Err(_) => Retry { replacement: prepare(&app, body).await?.pop(), ..Retry::default() },
    };
    let Counts { failed, cancelled, skipped, .. } = app.read(move |reader| reader.job(id)).await?.counts;
    let requeued = retry.members.as_ref().map_or(failed + cancelled + skipped, |members| members.len() as u32);
    let mut planned = app.service.plan_retry(id).await?;
    planned.retain(|job| *job != id || retry.replacement.is_none());
    sources::reread_script_and_input(&app, planned).await?;
    let reopened = app.service.retry(id, retry).await?;
    pin_briefly(&app, &reopened);
    let requeued = if reopened.is_empty() { 0 } else { requeued };
    Ok(Json(Retried { job: app.job(id).await?, reopened, requeued }))
}

/// Checks the limits, and finds the members.
async fn check(app: &App, id: JobId, request: RetryRequest) -> Result<Retry, ApiError> {
    let RetryRequest { items, mem, max_mem, timeout } = request;
    let mebibytes = mem.as_ref().map(fields::mebibytes).transpose().map_err(ApiError::bad)?;
    let max_mebibytes = fields::max_mebibytes(&max_mem, mebibytes).map_err(ApiError::bad)?;
    if mebibytes.is_some() && max_mebibytes.is_none() {
        let spec = app.read(move |reader| reader.job_spec(id)).await?;
        let limit = spec.command().and_then(|command| command.max_mebibytes);
        fields::check_max_mem(limit, mebibytes).map_err(ApiError::bad)?;
    }
    let timeout = fields::timeout(&timeout).map_err(ApiError::bad)?;
    let members = match items {
        None => None,
        Some(items) if items.is_empty() => return Err(ApiError::bad("the list of items is empty")),
        Some(items) => {
            let texts = Vec::from_iter(items.into_iter().map(|Text(text)| text));
            Some(app.read(move |reader| reader.members_to_retry(id, &texts)).await?)
        }
    };
    Ok(Retry { members, mebibytes, max_mebibytes, timeout, replacement: None })
}

async fn replace_sources(Shared(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<()> {
    sources::replace(&app, app.find(reference).await?, parse(&body)?).await.map(Json)
}
