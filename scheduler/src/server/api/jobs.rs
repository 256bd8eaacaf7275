//! Listing, following and cancelling jobs.

use std::time::Duration;

use anagrammer_proto::api::{self, JobDetail, JobPage, JobView, MemberPage, MemberView};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{self, JobId, Member};
use axum::Json;
use axum::extract::{Path, Query, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::Receiver;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::streams::await_match;
use super::{Context, Reply};
use crate::server::service::Change;
use crate::server::{ApiError, App};
use crate::store::{JobQuery, Logs, MemberQuery, StateFolder, StoredMember};

const MEMBERS_SHOWN: u32 = 10;
/// A page of members ends early once its values come to this.
const PAGE_VALUE_BYTES: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Wait this many seconds, 60 at most, for the job to be over.
    wait: Option<f64>,
    /// With `false`, the members' values are left out if they are over 4 KiB. The job's own value never is.
    values: Option<bool>,
}

fn deadline(wait: Option<f64>) -> Instant {
    Instant::now() + Duration::try_from_secs_f64(wait.unwrap_or(0.0).min(60.0)).unwrap_or_default()
}

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(100).clamp(1, 1000)
}

/// Waits for a change that matters. Gives false if the deadline came first.
async fn await_change(changes: &mut Receiver<Change>, until: Instant, matters: impl Fn(&Change) -> bool) -> bool {
    Instant::now() < until && timeout_at(until, await_match(changes, matters)).await.is_ok()
}

pub async fn list(State(app): Context, Query(query): Query<JobQuery>) -> Reply<JobPage> {
    let limit = page_size(query.limit);
    let read = app.read(move |reader| {
        let ids = reader.job_ids(&query, limit + 1)?;
        let mut jobs = ids.iter().take(limit as usize).map(|id| reader.job(*id)).collect::<Result<Vec<_>, _>>()?;
        let is_running = |job: &JobView| job.state == api::State::Running;
        let running = if jobs.iter().any(is_running) { reader.running_jobs()? } else { Default::default() };
        for sent_ahead in jobs.iter_mut().filter(|job| is_running(job) && !running.contains(&job.id)) {
            sent_ahead.state = api::State::Queued;
            sent_ahead.counts.queued += std::mem::take(&mut sent_ahead.counts.running);
        }
        let next = if ids.len() > jobs.len() { jobs.last().map(|job| job.id) } else { None };
        Ok(JobPage { jobs, next })
    });
    let JobPage { jobs, next } = read.await?;
    Ok(Json(JobPage { jobs: app.add_live_status(jobs).await?, next }))
}

pub async fn show(
    State(app): Context,
    Path(reference): Path<String>,
    Query(Wait { wait, values }): Query<Wait>,
) -> Reply<JobDetail> {
    let mut changes = app.changes.subscribe();
    let until = deadline(wait);
    let id = app.find(reference).await?;
    let _pin = wait.map(|_| app.pins.pin(id));
    if wait.is_some() {
        while !app.read(move |reader| Ok(reader.state(id)?.is_over())).await? {
            if !await_change(&mut changes, until, |change| change.job == id && change.ended).await {
                break;
            }
        }
    }
    let read = app.read(move |reader| {
        let job = reader.job(id)?;
        let first = MemberQuery { from: job.winner.unwrap_or(0), ..MemberQuery::default() };
        Ok((reader.members(&job, &first, if job.winner.is_some() { 1 } else { MEMBERS_SHOWN })?, job))
    });
    let (members, job) = read.await?;
    let has_value = job.counts.total == 1 || job.winner.is_some();
    let members = member_views(&app, id, members, has_value || values != Some(false)).await?;
    let only = members.first().filter(|member| has_value && member.state.is_over());
    let value = only.and_then(|member| member.attempts.last()?.value.clone());
    Ok(Json(JobDetail { job: app.with_live_status(job).await?, value, members }))
}

pub async fn members(
    State(app): Context,
    Path(reference): Path<String>,
    Query(query): Query<MemberQuery>,
) -> Reply<MemberPage> {
    let mut changes = app.changes.subscribe();
    let until = deadline(query.wait);
    let id = app.find(reference).await?;
    let _pin = query.wait.map(|_| app.pins.pin(id));
    let limit = page_size(query.limit);
    loop {
        let asked = query.clone();
        let read = app.read(move |reader| {
            let job = reader.job(id)?;
            Ok((reader.members(&job, &asked, limit)?, job))
        });
        let (members, job) = read.await?;
        if members.is_empty()
            && !job.state.is_over()
            && await_change(&mut changes, until, |change| change.job == id).await
        {
            continue;
        }
        let found = members.len();
        let members = member_views(&app, id, members, query.values != Some(false)).await?;
        let may_have_more = found == limit as usize || members.len() < found || query.wait.is_some();
        let following = members.last().map_or(query.from, |member| member.index + 1);
        let next = (may_have_more && following < job.counts.total).then_some(following);
        let job = app.with_live_status(job).await?;
        return Ok(Json(MemberPage { job, members, next }));
    }
}

/// Completes members with what is kept in files: the sizes of lost attempts' logs, and with `values` the large values.
/// With those, it may give only the first members, but never none.
pub(super) async fn member_views(
    app: &App,
    job: JobId,
    members: Vec<StoredMember>,
    values: bool,
) -> Result<Vec<MemberView>, ApiError> {
    let folder = app.folder.clone();
    let complete = move || {
        let mut views = Vec::new();
        let mut value_bytes = 0;
        for member in members {
            if values && value_bytes >= PAGE_VALUE_BYTES {
                break;
            }
            let view = view(&folder, job, member, values)?;
            let values = view.attempts.iter().flat_map(|attempt| &attempt.value);
            value_bytes += values.map(|value| value.text().len()).sum::<usize>();
            views.push(view);
        }
        Ok(views)
    };
    spawn_blocking(complete).await?
}

fn view(folder: &StateFolder, job: JobId, mut stored: StoredMember, values: bool) -> Result<MemberView, ApiError> {
    let member = Member::new(job, stored.index);
    let mut large_values = Vec::new();
    for (at, attempt) in stored.attempts.iter_mut().enumerate() {
        Logs { folder, member }.describe(at + 1, attempt)?;
        let value = &attempt.result.value;
        if values && !value.is_empty() && value.base64.is_none() {
            let bytes = std::fs::read(folder.log(member, attempt.result.started, Channel::Value));
            let value = bytes.and_then(|bytes| Ok(job::Json::from_bytes(&bytes)?));
            large_values.push((at, value.map_err(|error| ApiError::unreadable(member, Channel::Value, error))?));
        }
    }
    let mut view = MemberView::from(stored);
    for (at, value) in large_values {
        view.attempts[at].value = Some(value);
    }
    Ok(view)
}

/// A job as it could be submitted again.
#[derive(Serialize, JsonSchema)]
pub struct Again {
    /// All but its input.
    request: api::JobRequest,
    /// The input's JSON as text, so that a browser does not round its numbers.
    input: Option<String>,
}

pub async fn request(State(app): Context, Path(reference): Path<String>) -> Reply<Again> {
    let id = app.find(reference).await?;
    let mut request = app.read(move |reader| reader.request(id)).await?;
    Ok(Json(Again { input: request.input.take().map(|input| input.text().into()), request }))
}

/// The route that cancels a job.
pub async fn cancel(State(app): Context, Path(reference): Path<String>) -> Reply<JobView> {
    let id = app.find(reference).await?;
    app.service.cancel(vec![id]).await?;
    app.job(id).await.map(Json)
}
