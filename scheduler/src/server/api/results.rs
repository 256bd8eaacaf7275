//! Streams a job's results as JSON lines, as they are stored.
//!
//! Each client has a position in the store. Pages are read only as fast as the client takes them, so a slow client
//! costs a few pages of memory and misses nothing. Change events only say when it is worth reading again.

use std::iter::zip;
use std::time::Duration;

use anagrammer_proto::api::{FinishedMember, JobView, ResultLine, ResultsQuery};
use anagrammer_proto::job::JobId;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::ReceiverStream;

use super::growing_logs::GrowingLogs;
use super::streams::await_match;
use super::{Context, jobs, json_lines};
use crate::server::{ApiError, App};
use crate::store::{self, MemberQuery, Reader, StoredMember};

pub const JSON_LINES: &str = "application/x-ndjson";
/// How many results are read at once.
const PAGE: u32 = 500;
/// After a short page, members gather for this long for each of its lines. So one that comes alone is sent at once,
/// and a busy job is read seldom, which leaves the cores to its members.
const GATHERING_PER_LINE: Duration = Duration::from_millis(5);
const MAX_GATHERING: Duration = Duration::from_millis(50);

/// Takes the reply's body, a chunk of whole lines at a time.
type Chunks = mpsc::Sender<Result<Vec<u8>, ApiError>>;

/// Where the next page starts, and so in which order results come.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    ResultsAfter(u64),
    MembersAfter(u64),
    FromIndex(u32),
}

/// What one snapshot of the store had for a client.
struct Page {
    lines: Vec<ResultLine>,
    next: Position,
    may_have_more: bool,
    /// The members whose logs have grown, and whose turn it is.
    grown: Vec<StoredMember>,
    /// The job, if it was over.
    ended: Option<JobView>,
}

pub async fn stream(
    State(app): Context,
    Path(reference): Path<String>,
    Query(query): Query<ResultsQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let position = match (query.after, query.from) {
        (Some(_), Some(_)) => return Err(ApiError::bad("pass `after` or `from`, not both")),
        (None, Some(index)) => Position::FromIndex(index),
        (cursor, None) if query.members => Position::MembersAfter(cursor.unwrap_or(0)),
        (_, None) if query.output => return Err(ApiError::bad("`output` needs `from` or `members`")),
        (cursor, None) => Position::ResultsAfter(cursor.unwrap_or(0)),
    };
    let seconds = query.progress.unwrap_or(1.0);
    if !(0.05..=60.0).contains(&seconds) {
        return Err(ApiError::bad("progress: it must be from 0.05 to 60 seconds"));
    }
    let job = app.find(reference).await?;
    let guards = (app.streams.slot()?, app.pins.pin(job));
    let logs = query.output.then(|| GrowingLogs::watch(&app, job));
    let (chunks, body) = mpsc::channel(1);
    tokio::spawn(async move {
        let _guards = guards;
        tokio::select! {
            () = chunks.closed() => {}
            // An error breaks the reply off before its last line, so that the client does not take it for whole.
            sent = send_all(&app, job, position, logs, Duration::from_secs_f64(seconds), &chunks) => if let Err(error) = sent {
                _ = chunks.send(Err(error)).await;
            }
        }
    });
    let headers = [(header::CONTENT_TYPE, JSON_LINES), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(ReceiverStream::new(body))))
}

/// Sends every line from `position` to the job's end.
async fn send_all(
    app: &App,
    id: JobId,
    mut position: Position,
    mut logs: Option<GrowingLogs>,
    progress_interval: Duration,
    chunks: &Chunks,
) -> Result<(), ApiError> {
    let mut progress_due = Instant::now();
    loop {
        if progress_due <= Instant::now() {
            send(chunks, &[ResultLine::Progress(app.job(id).await?.into())]).await?;
            progress_due = Instant::now() + progress_interval;
        }
        // Subscribing before the read means that no later change is missed.
        let mut changes = app.changes.subscribe();
        let grown = match &mut logs {
            Some(logs) => logs.grown(app).await?,
            None => Vec::new(),
        };
        let mut page = match position {
            Position::ResultsAfter(cursor) => read_results(app, id, cursor).await?,
            Position::MembersAfter(cursor) => read_finished(app, id, cursor, grown).await?,
            Position::FromIndex(index) => read_members(app, id, index, grown).await?,
        };
        position = page.next;
        if let Some(logs) = logs.as_mut().filter(|_| !page.may_have_more) {
            if let Position::FromIndex(index) = position {
                logs.forget_before(index);
            }
            page.lines.extend(logs.announce(app, page.grown).await?);
        }
        send(chunks, &page.lines).await?;
        if page.may_have_more {
            continue;
        }
        if let Some(job) = page.ended {
            return send(chunks, &[ResultLine::End(app.with_live_status(job).await?.into())]).await;
        }
        let gathering = (GATHERING_PER_LINE * page.lines.len() as u32).min(MAX_GATHERING);
        let until = if gathering.is_zero() { progress_due } else { Instant::now() + gathering };
        // No result comes after the greatest cursor, so that is how a client asks for progress alone.
        let awaits_end = !gathering.is_zero() || position == Position::ResultsAfter(u64::MAX);
        let growth = OptionFuture::from(logs.as_mut().filter(|_| !awaits_end).map(GrowingLogs::await_growth));
        tokio::select! {
            () = await_match(&mut changes, |change| change.job == id && (change.ended || !awaits_end)) => {}
            Some(()) = growth => {}
            () = sleep_until(until) => {}
        }
    }
}

async fn send(chunks: &Chunks, lines: &[ResultLine]) -> Result<(), ApiError> {
    if !lines.is_empty() {
        _ = chunks.send(Ok(json_lines(lines)?)).await;
    }
    Ok(())
}

async fn read_results(app: &App, id: JobId, cursor: u64) -> Result<Page, ApiError> {
    let read = app.read(move |reader| {
        let results = reader.results(id, cursor, PAGE)?;
        // Large results make a page short, so only an empty one is the last.
        let may_have_more = !results.is_empty();
        let ended = if !may_have_more && reader.state(id)?.is_over() { Some(reader.job(id)?) } else { None };
        let next = Position::ResultsAfter(results.last().map_or(cursor, |result| result.cursor));
        let lines = results.into_iter().map(ResultLine::Result).collect();
        Ok(Page { lines, next, may_have_more, grown: Vec::new(), ended })
    });
    read.await
}

async fn read_finished(app: &App, id: JobId, cursor: u64, grown: Vec<u32>) -> Result<Page, ApiError> {
    let read = app.read(move |reader| {
        let job = reader.job(id)?;
        Ok((reader.finished_members(&job, cursor, PAGE)?, members_at(reader, &job, grown)?, job))
    });
    let (finished, grown, job) = read.await?;
    let (cursors, members): (Vec<_>, _) = finished.into_iter().unzip();
    let next = Position::MembersAfter(cursors.last().copied().unwrap_or(cursor));
    let may_have_more = cursors.len() == PAGE as usize;
    let views = jobs::member_views(app, id, members, false).await?;
    let lines = zip(cursors, views).map(|(cursor, member)| ResultLine::Finished(FinishedMember { cursor, member }));
    Ok(Page { lines: lines.collect(), next, may_have_more, grown, ended: job.state.is_over().then_some(job) })
}

async fn read_members(app: &App, id: JobId, from: u32, mut grown: Vec<u32>) -> Result<Page, ApiError> {
    let after = move |members: &[StoredMember]| members.last().map_or(from, |member| member.index + 1);
    let read = app.read(move |reader| {
        let job = reader.job(id)?;
        // `wait` stops at the first member that is not over. Once all are, those that never ran may be millions, and
        // `attempted` jumps over them.
        let query = MemberQuery { from, wait: Some(0.0), attempted: job.state.is_over(), ..MemberQuery::default() };
        let members = reader.members(&job, &query, PAGE)?;
        grown.retain(|index| *index == after(&members));
        Ok((members, members_at(reader, &job, grown)?, job))
    });
    let (mut members, grown, job) = read.await?;
    let next = Position::FromIndex(after(&members));
    let may_have_more = members.len() == PAGE as usize;
    members.retain(|member| !member.attempts.is_empty());
    let lines = jobs::member_views(app, id, members, false).await?.into_iter().map(ResultLine::Member).collect();
    Ok(Page { lines, next, may_have_more, grown, ended: job.state.is_over().then_some(job) })
}

fn members_at(reader: &Reader, job: &JobView, indexes: Vec<u32>) -> Result<Vec<StoredMember>, store::Error> {
    if indexes.is_empty() {
        return Ok(Vec::new());
    }
    reader.members(job, &MemberQuery { indexes: Some(indexes), ..MemberQuery::default() }, u32::MAX)
}
