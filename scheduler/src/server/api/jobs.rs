//! Listing, following and cancelling jobs.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anagrammer_proto::api::*;
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{self, JobId, Member};
use axum::Json;
use axum::extract::{Path, Query, State as Shared};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::ReceiverStream;

use super::{Context, Reply};
use crate::server::service::Change;
use crate::store::{JobQuery, MemberQuery};

const MEMBERS_SHOWN: u32 = 10;
/// A job that changes all the time is announced no more often than this.
const EVENT_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Wait this many seconds, 60 at most, for the job to be over.
    wait: Option<f64>,
}

fn deadline(wait: Option<f64>) -> Instant {
    Instant::now() + Duration::try_from_secs_f64(wait.unwrap_or(0.0).min(60.0)).unwrap_or_default()
}

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(100).clamp(1, 1000)
}

/// False if the deadline came first.
async fn await_change(changes: &mut Receiver<Change>, until: Instant, matters: impl Fn(Change) -> bool) -> bool {
    Instant::now() < until
        && timeout_at(until, async { while changes.recv().await.is_ok_and(|change| !matters(change)) {} }).await.is_ok()
}

pub async fn list(Shared(app): Context, Query(query): Query<JobQuery>) -> Reply<JobPage> {
    let limit = page_size(query.limit);
    let read = app.read(move |reader| {
        let ids = reader.job_ids(&query, limit + 1)?;
        let jobs = ids.iter().take(limit as usize).map(|id| reader.job(*id)).collect::<Result<Vec<_>, _>>()?;
        Ok((jobs.last().map(|job| job.id).filter(|_| ids.len() > jobs.len()), jobs))
    });
    let (next, jobs) = read.await?;
    Ok(Json(JobPage { jobs: app.explain(jobs).await?, next }))
}

pub async fn show(
    Shared(app): Context,
    Path(reference): Path<String>,
    Query(Wait { wait }): Query<Wait>,
) -> Reply<JobDetail> {
    let (mut changes, until, id) = (app.changes.subscribe(), deadline(wait), app.find(reference).await?);
    let is_over = async || app.read(move |reader| Ok(reader.job(id)?.state.is_over())).await;
    while wait.is_some()
        && !is_over().await?
        && await_change(&mut changes, until, |change| change.job == id && change.ended).await
    {}
    let read = app.read(move |reader| {
        let job = reader.job(id)?;
        let first = MemberQuery { from: job.winner.unwrap_or(0), ..MemberQuery::default() };
        Ok((reader.members(&job, &first, if job.winner.is_some() { 1 } else { MEMBERS_SHOWN })?, job))
    });
    let (members, job) = read.await?;
    let only = members
        .first()
        .filter(|member| (job.counts.total == 1 || job.winner.is_some()) && member.state.is_over())
        .and_then(|member| member.attempts.last());
    let value = match only.map(|attempt| (attempt.result.value.inline(), attempt.result.started)) {
        Some((None, started)) => {
            Some(tokio::fs::read(app.folder.log(Member(id, members[0].index), started, Channel::Value)).await?)
        }
        other => other.and_then(|(inline, _)| inline),
    };
    let value = value.and_then(|bytes| job::Json::from_bytes(&bytes).ok());
    Ok(Json(JobDetail {
        job: app.explain(vec![job]).await?.remove(0),
        value,
        members: members.into_iter().map(Into::into).collect(),
    }))
}

pub async fn members(
    Shared(app): Context,
    Path(reference): Path<String>,
    Query(query): Query<MemberQuery>,
) -> Reply<MemberPage> {
    let (mut changes, until, id) = (app.changes.subscribe(), deadline(query.wait), app.find(reference).await?);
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
        let may_have_more = members.len() == limit as usize || query.wait.is_some();
        let next = Some(members.last().map_or(query.from, |member| member.index + 1))
            .filter(|next| may_have_more && *next < job.counts.total);
        let job = app.explain(vec![job]).await?.remove(0);
        return Ok(Json(MemberPage { job, members: members.into_iter().map(Into::into).collect(), next }));
    }
}

pub async fn cancel(Shared(app): Context, Path(reference): Path<String>) -> Reply<JobView> {
    let id = app.find(reference).await?;
    app.service.call(move |service| service.cancel(id)).await?;
    app.job(id).await.map(Json)
}

pub async fn events(Shared(app): Context) -> impl IntoResponse {
    let (mut changes, (out, stream)) =
        (app.changes.subscribe(), tokio::sync::mpsc::channel::<Result<Event, Infallible>>(16));
    tokio::spawn(async move {
        while !out.is_closed() {
            let mut changed = BTreeSet::<JobId>::new();
            match changes.recv().await {
                Ok(change) => _ = changed.insert(change.job),
                Err(RecvError::Lagged(_)) => _ = out.send(Ok(Event::default().event("lagged").data("{}"))).await,
                Err(RecvError::Closed) => return,
            }
            changed.extend(std::iter::from_fn(|| changes.try_recv().ok()).map(|change| change.job));
            let views = app.read(|reader| Ok(changed.into_iter().filter_map(|id| reader.job(id).ok()).collect())).await;
            let Ok(views) = app.explain(views.unwrap_or_default()).await else { return };
            for event in views.iter().filter_map(|view| Event::default().event("job").json_data(view).ok()) {
                _ = out.send(Ok(event)).await;
            }
            tokio::time::sleep(EVENT_INTERVAL).await;
        }
    });
    Sse::new(ReceiverStream::new(stream)).keep_alive(KeepAlive::default())
}
