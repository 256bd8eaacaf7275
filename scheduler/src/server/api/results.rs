//! Streams a job's results as JSON lines, as they are stored.
//!
//! Each client has a position in the store. A page is read only when the client has taken the one before it, so a
//! slow client costs one page of memory and misses nothing. Change events only say when it is worth reading again.

use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{JobView, ResultLine, ResultsQuery};
use anagrammer_proto::job::JobId;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream::try_unfold;
use tokio::sync::{OwnedSemaphorePermit, broadcast};
use tokio::time::{Instant, timeout_at};

use super::streams::await_match;
use super::{Context, jobs};
use crate::server::holds::Hold;
use crate::server::service::Change;
use crate::server::{ApiError, App};
use crate::store::MemberQuery;

pub const JSON_LINES: &str = "application/x-ndjson";
/// How many results are read at once.
const PAGE: u32 = 500;
/// In index order, how long members gather after a short page. That leaves the cores to the jobs.
const GATHERING: Duration = Duration::from_millis(50);

pub async fn read(
    State(app): Context,
    Path(reference): Path<String>,
    Query(query): Query<ResultsQuery>,
) -> Result<Response, ApiError> {
    let job = app.find(reference).await?;
    stream(app, job, query)
}

/// The reply that streams a job's results. It keeps the job from being pruned until the client hangs up.
pub fn stream(app: Arc<App>, job: JobId, query: ResultsQuery) -> Result<Response, ApiError> {
    let position = match (query.after, query.from) {
        (Some(_), Some(_)) => return Err(ApiError::bad("pass `after` or `from`, not both")),
        (None, Some(index)) => Position::FromIndex(index),
        (cursor, None) => Position::AfterCursor(cursor.unwrap_or(0)),
    };
    let seconds = query.progress.unwrap_or(1.0);
    if !(0.05..=60.0).contains(&seconds) {
        return Err(ApiError::bad("progress: it must be from 0.05 to 60 seconds"));
    }
    let feed = Feed {
        _slot: app.streams.slot()?,
        _hold: app.holds.hold(job),
        changes: app.changes.subscribe(),
        app,
        job,
        position,
        progress_interval: Duration::from_secs_f64(seconds),
        progress_due: Instant::now(),
        next: Step::Announce,
    };
    // An error breaks the reply off before its last line, so that the client does not take it for whole.
    let chunks = try_unfold(feed, |mut feed| async move {
        let chunk = feed.next_chunk().await?;
        Ok::<_, ApiError>(chunk.map(|chunk| (chunk, feed)))
    });
    let headers = [(header::CONTENT_TYPE, JSON_LINES), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

/// Where the next page starts, and so in which order results come.
#[derive(Clone, Copy)]
enum Position {
    AfterCursor(u64),
    FromIndex(u32),
}

/// What a feed does next.
#[derive(Clone, Copy)]
enum Step {
    /// Send the first progress line.
    Announce,
    Read,
    /// Let results gather, unless the job ends.
    Gather,
    AwaitChange,
    Close,
}

/// What one snapshot of the store had for a feed.
struct Page {
    lines: Vec<ResultLine>,
    may_have_more: bool,
    /// The job, if it was over.
    ended: Option<JobView>,
}

/// One client's reading of one job's results.
struct Feed {
    app: Arc<App>,
    job: JobId,
    position: Position,
    changes: broadcast::Receiver<Change>,
    progress_interval: Duration,
    progress_due: Instant,
    next: Step,
    _slot: OwnedSemaphorePermit,
    _hold: Hold,
}

impl Feed {
    /// One or more whole lines, or `None` after the last.
    async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        loop {
            let mut lines = Vec::new();
            match self.next {
                Step::Announce => self.next = Step::Read,
                Step::Read => lines = self.read().await?,
                Step::Gather => self.await_change(Instant::now() + GATHERING, true).await,
                Step::AwaitChange => self.await_change(self.progress_due, false).await,
                Step::Close => return Ok(None),
            }
            if self.progress_due <= Instant::now() && !matches!(self.next, Step::Close) {
                lines.push(ResultLine::Progress(Box::new(self.app.job(self.job).await?)));
                self.progress_due = Instant::now() + self.progress_interval;
            }
            if !lines.is_empty() {
                return encode(&lines).map(Some);
            }
        }
    }

    /// Gives the next page's lines, and decides what to do after them.
    async fn read(&mut self) -> Result<Vec<ResultLine>, ApiError> {
        // The page will show all that has changed so far.
        self.changes = self.changes.resubscribe();
        let Page { mut lines, may_have_more, ended } = self.read_page().await?;
        self.next = if may_have_more {
            Step::Read
        } else if let Some(job) = ended {
            lines.push(ResultLine::End(Box::new(self.app.with_live_status(job).await?)));
            Step::Close
        } else if lines.is_empty() {
            Step::AwaitChange
        } else {
            Step::Gather
        };
        Ok(lines)
    }

    async fn await_change(&mut self, until: Instant, only_the_end: bool) {
        let job = self.job;
        // No result comes after the greatest cursor, so that is how a client asks for progress alone.
        let only_the_end = only_the_end || matches!(self.position, Position::AfterCursor(u64::MAX));
        let change = await_match(&mut self.changes, |change| change.job == job && (change.ended || !only_the_end));
        _ = timeout_at(until, change).await;
        self.next = Step::Read;
    }

    /// Reads the next page, and moves past it.
    async fn read_page(&mut self) -> Result<Page, ApiError> {
        let id = self.job;
        match self.position {
            Position::AfterCursor(cursor) => {
                let read = self.app.read(move |reader| {
                    let results = reader.results(id, cursor, PAGE)?;
                    let is_last = results.is_empty() && reader.state(id)?.is_over();
                    Ok((results, is_last.then(|| reader.job(id)).transpose()?))
                });
                let (results, ended) = read.await?;
                self.position = Position::AfterCursor(results.last().map_or(cursor, |result| result.cursor));
                Ok(Page {
                    // Large results make a page short.
                    may_have_more: !results.is_empty(),
                    lines: results.into_iter().map(ResultLine::Result).collect(),
                    ended,
                })
            }
            Position::FromIndex(from) => {
                let read = self.app.read(move |reader| {
                    let job = reader.job(id)?;
                    // `wait` stops at the first member that is not over. Once all are, those that never ran may be
                    // millions, and `attempted` jumps over them.
                    let query =
                        MemberQuery { from, wait: Some(0.0), attempted: job.state.is_over(), ..MemberQuery::default() };
                    Ok((reader.members(&job, &query, PAGE)?, job))
                });
                let (mut members, job) = read.await?;
                self.position = Position::FromIndex(members.last().map_or(from, |member| member.index + 1));
                let may_have_more = members.len() == PAGE as usize;
                members.retain(|member| !member.attempts.is_empty());
                let views = jobs::member_views(&self.app, id, members, false).await?;
                let lines = views.into_iter().map(ResultLine::Member).collect();
                Ok(Page { lines, may_have_more, ended: job.state.is_over().then_some(job) })
            }
        }
    }
}

fn encode(lines: &[ResultLine]) -> Result<Vec<u8>, ApiError> {
    let mut chunk = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut chunk, line).map_err(std::io::Error::from)?;
        chunk.push(b'\n');
    }
    Ok(chunk)
}
