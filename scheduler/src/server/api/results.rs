//! Streams a job's results as JSON lines, as they are stored.
//!
//! Each client has a position in the store. Pages are read only as fast as the client takes them, so a slow client
//! costs a few pages of memory and misses nothing. Change events only say when it is worth reading again.

use std::time::Duration;

use anagrammer_proto::api::{JobView, ResultLine, ResultsQuery};
use anagrammer_proto::job::JobId;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::ReceiverStream;

use super::streams::await_match;
use super::{Context, jobs, json_lines};
use crate::server::{ApiError, App};
use crate::store::MemberQuery;

pub const JSON_LINES: &str = "application/x-ndjson";
/// How many results are read at once.
const PAGE: u32 = 500;
/// In index order, how long members gather after a short page. That leaves the cores to the jobs.
const GATHERING: Duration = Duration::from_millis(50);

/// Takes the reply's body, a chunk of whole lines at a time.
type Chunks = mpsc::Sender<Result<Vec<u8>, ApiError>>;

/// Where the next page starts, and so in which order results come.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    AfterCursor(u64),
    FromIndex(u32),
}

/// What one snapshot of the store had for a client.
struct Page {
    lines: Vec<ResultLine>,
    next: Position,
    may_have_more: bool,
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
        (cursor, None) => Position::AfterCursor(cursor.unwrap_or(0)),
    };
    let seconds = query.progress.unwrap_or(1.0);
    if !(0.05..=60.0).contains(&seconds) {
        return Err(ApiError::bad("progress: it must be from 0.05 to 60 seconds"));
    }
    let job = app.find(reference).await?;
    let guards = (app.streams.slot()?, app.holds.hold(job));
    let (chunks, body) = mpsc::channel(1);
    tokio::spawn(async move {
        let _guards = guards;
        tokio::select! {
            () = chunks.closed() => {}
            // An error breaks the reply off before its last line, so that the client does not take it for whole.
            sent = send_all(&app, job, position, Duration::from_secs_f64(seconds), &chunks) => if let Err(error) = sent {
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
        let page = match position {
            Position::AfterCursor(cursor) => read_results(app, id, cursor).await?,
            Position::FromIndex(index) => read_members(app, id, index).await?,
        };
        position = page.next;
        send(chunks, &page.lines).await?;
        if page.may_have_more {
            continue;
        }
        if let Some(job) = page.ended {
            return send(chunks, &[ResultLine::End(app.with_live_status(job).await?.into())]).await;
        }
        let is_gathering = !page.lines.is_empty();
        // No result comes after the greatest cursor, so that is how a client asks for progress alone.
        let awaits_end = is_gathering || position == Position::AfterCursor(u64::MAX);
        let change = await_match(&mut changes, |change| change.job == id && (change.ended || !awaits_end));
        _ = timeout_at(if is_gathering { Instant::now() + GATHERING } else { progress_due }, change).await;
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
        let next = Position::AfterCursor(results.last().map_or(cursor, |result| result.cursor));
        Ok(Page { lines: results.into_iter().map(ResultLine::Result).collect(), next, may_have_more, ended })
    });
    read.await
}

async fn read_members(app: &App, id: JobId, from: u32) -> Result<Page, ApiError> {
    let read = app.read(move |reader| {
        let job = reader.job(id)?;
        // `wait` stops at the first member that is not over. Once all are, those that never ran may be millions, and
        // `attempted` jumps over them.
        let query = MemberQuery { from, wait: Some(0.0), attempted: job.state.is_over(), ..MemberQuery::default() };
        Ok((reader.members(&job, &query, PAGE)?, job))
    });
    let (mut members, job) = read.await?;
    let next = Position::FromIndex(members.last().map_or(from, |member| member.index + 1));
    let may_have_more = members.len() == PAGE as usize;
    members.retain(|member| !member.attempts.is_empty());
    let lines = jobs::member_views(app, id, members, false).await?.into_iter().map(ResultLine::Member).collect();
    Ok(Page { lines, next, may_have_more, ended: job.state.is_over().then_some(job) })
}
