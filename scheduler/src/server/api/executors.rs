//! What executors may do over HTTP. An executor's token is good for a job only while it holds members of it.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anagrammer_proto::command::Channel;
use anagrammer_proto::files::{FileEntry, inside};
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use bytes::Bytes;
use serde::Deserialize;

use super::{Context, Reply, bearer, blobs};
use crate::server::{App, Refusal};

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/executor/jobs/{job}/inputs", post(inputs))
        .route("/executor/jobs/{job}/blobs/{blob}", get(fetch_input).put(keep_output))
        .route("/executor/jobs/{job}/logs/{index}/{started}/{channel}", put(append_log))
        .route_layer(middleware::from_fn_with_state(app, require_holder))
}

async fn require_holder(
    State(app): Context,
    Path(path): Path<HashMap<String, String>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let executor = app
        .keys
        .verify(bearer(request.headers()))
        .ok_or(Refusal(StatusCode::UNAUTHORIZED, "this is no executor's token".into()))?;
    let job = JobId(path["job"].parse().unwrap_or(0));
    if !app.service.ask(move |core| core.holds(executor, job)).await? {
        return Err(Refusal(StatusCode::FORBIDDEN, format!("this executor does not run job {job}")));
    }
    Ok(next.run(request).await)
}

async fn inputs(State(app): Context, Path(job): Path<JobId>, Json(paths): Json<Vec<String>>) -> Reply<Vec<FileEntry>> {
    let paths = paths.iter().map(|path| inside(path)).collect::<Result<Vec<_>, _>>().map_err(Refusal::bad)?;
    let entries = app
        .read(move |reader| paths.iter().map(|path| reader.inputs(job, path)).collect::<Result<Vec<_>, _>>())
        .await?;
    Ok(Json(entries.concat()))
}

async fn fetch_input(State(app): Context, Path((job, blob)): Path<(JobId, String)>) -> Result<Response, Refusal> {
    let path = app.folder.blobs().join(blobs::checked(&blob)?);
    if app.read(move |reader| reader.has_input(job, &blob)).await? {
        blobs::send(path).await
    } else {
        Err(Refusal::missing("the job has no such file"))
    }
}

async fn keep_output(State(app): Context, Path((job, blob)): Path<(JobId, String)>, body: Body) -> Result<(), Refusal> {
    blobs::keep(&app, app.folder.outputs(job), blob, body).await
}

#[derive(Deserialize)]
struct Chunk {
    offset: u64,
    last: bool,
}

/// Safe to repeat. The last chunk is on disk before the result that refers to it can be sent.
async fn append_log(
    State(app): Context,
    Path((job, index, started, channel)): Path<(JobId, u32, Time, Channel)>,
    Query(chunk): Query<Chunk>,
    bytes: Bytes,
) -> Result<(), Refusal> {
    let append = move || {
        let (member, folder) = (Member(job, index), &app.folder);
        std::fs::create_dir_all(folder.logs(member))?;
        let path = folder.log(member, started, channel);
        let file = std::fs::File::options().create(true).truncate(false).write(true).open(&path)?;
        if file.metadata()?.len() < chunk.offset {
            return Err(Refusal(
                StatusCode::CONFLICT,
                format!("the server has lost part of the {channel} that it was sent"),
            ));
        }
        file.write_all_at(&bytes, chunk.offset)?;
        if chunk.last {
            file.sync_data()?;
            folder.sync_name(&path)?;
        }
        Ok(())
    };
    tokio::task::spawn_blocking(append).await?
}
