//! Takes the items of an open-ended job as they come, and what its members are to read on stdin.

use std::sync::Arc;

use anagrammer_proto::api::{ErrorCode, JobView, MoreItems, Text};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::command::check_items;
use anagrammer_spec::units::MAX_MEMBERS;
use axum::Json;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::openapi::Table;
use super::streams::await_match;
use super::{Context, Reply, blobs, parse};
use crate::core::List;
use crate::server::{ApiError, App, backlog};

/// How many results are read at once.
const PAGE: u32 = 500;

pub(super) fn add_routes(api: &mut Table) {
    api.post("/jobs/{id}/items", append, "Give an open-ended job more items. They are on disk when this returns.")
        .takes::<MoreItems>()
        .gives::<JobView>();
    api.put("/jobs/{id}/stdin/{index}", keep_stdin, "With `pipe`: upload a member's stdin, before posting its item")
        .takes_bytes();
}

async fn append(State(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<JobView> {
    let MoreItems { first, items, last } = parse(&body)?;
    let items = List::from_iter(items.iter().map(|Text(item)| item));
    let end = first.saturating_add(items.len());
    let id = app.find(reference).await?;
    let (job, command) = app.read(move |reader| Ok((reader.job(id)?, reader.spec(id)?))).await?;
    let is_repeat = last && end == job.counts.total;
    if job.parent.is_some() || !(job.open_ended || is_repeat) {
        return Err(ApiError::new(ErrorCode::Conflict, format!("job {id} is not open-ended")));
    }
    if end > MAX_MEMBERS {
        return Err(ApiError::bad(format!("a job can have at most {MAX_MEMBERS} members")));
    }
    check_items(&command, items.iter()).map_err(ApiError::bad)?;

    let new_indexes = first.max(job.counts.total)..end;
    let lacks_stdin = |index: &u32| command.pipe && !app.folder.stdin(Member::new(id, *index)).exists();
    if let Some(index) = new_indexes.clone().find(lacks_stdin) {
        return Err(ApiError::bad(format!("the stdin of member {index} has not been uploaded")));
    }
    let added = new_indexes.len() as u64;
    app.service.ask(move |core| backlog::check_room(core, &job.queue, added)).await??;
    app.service.append(id, first, items).await?;
    if last {
        app.service.seal(id).await?;
    }
    if command.pipe && new_indexes.contains(&0) {
        tokio::spawn(remove_used_stdins(app.clone(), id));
    }
    Ok(Json(app.job(id).await?))
}

async fn keep_stdin(
    State(app): Context,
    Path((reference, index)): Path<(String, u32)>,
    request: Request,
) -> Result<(), ApiError> {
    let id = app.find(reference).await?;
    let (job, command) = app.read(move |reader| Ok((reader.job(id)?, reader.spec(id)?))).await?;
    if !command.pipe || !job.open_ended || index < job.counts.total {
        return Err(ApiError::new(ErrorCode::Conflict, format!("job {id} takes no stdin for member {index}")));
    }
    blobs::keep_at(&app, app.folder.stdin(Member::new(id, index)), None, request).await
}

/// For the member's executor.
pub async fn send_stdin(State(app): Context, Path((job, index)): Path<(JobId, u32)>) -> Result<Response, ApiError> {
    blobs::send_file(app.folder.stdin(Member::new(job, index))).await
}

/// Removes each member's stdin once no retry can need it, so that a long stream takes little room.
///
/// What this misses, as after a restart, goes when the job is pruned.
async fn remove_used_stdins(app: Arc<App>, job: JobId) -> Result<(), ApiError> {
    let mut cursor = 0;
    loop {
        let mut changes = app.changes.subscribe();
        let read = app.read(move |reader| Ok((reader.results(job, cursor, PAGE)?, reader.state(job)?)));
        let (results, state) = read.await?;
        match results.last() {
            Some(last) => cursor = last.cursor,
            None if state.is_over() => return Ok(()),
            None => await_match(&mut changes, |change| change.job == job).await,
        }
        let used = results.iter().filter(|result| result.succeeded || !app.is_persistent);
        let files = Vec::from_iter(used.map(|result| app.folder.stdin(Member::new(job, result.index))));
        spawn_blocking(move || files.iter().for_each(|file| _ = std::fs::remove_file(file))).await?;
    }
}
