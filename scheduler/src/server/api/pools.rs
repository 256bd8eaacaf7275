//! The routes of pools: a caller's connection, and the large values that callers and executors exchange.

use anagrammer_http::upgrade::exchange_lines;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::pool::{CallResult, PoolJob, UPGRADE};
use axum::Json;
use axum::extract::{Path, Query, Request, State};
use axum::response::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::openapi::{BYTES, Table};
use super::{Context, Reply, blobs};
use crate::server::{ApiError, pools, uploads};
use crate::store;
use crate::web::upgrade;

pub(super) fn add_routes(api: &mut Table) {
    api.get("/pools", connect, "For a pool of function calls, which upgrades this connection").upgrades();
    api.get("/pools/{name}", find, "List the jobs of the newest detached pool of this name")
        .query::<Asker>()
        .gives::<Vec<PoolJob>>();
    let value = "/jobs/{id}/values/{blob}";
    api.put(value, upload_value, "Upload a large value for a job of calls, under its BLAKE3 hash").takes_bytes();
    api.post(
        value,
        claim_value,
        "Give the job a value that the server has, or a draft in its folder. False if neither is there.",
    )
    .takes::<Option<String>>()
    .gives::<bool>();
    api.get(value, download_value, "Download a value of the job's pool").gives_raw(BYTES);
    api.delete(value, release_value, "Take a value from the job, as no call needs it any more");
}

async fn connect(State(app): Context, request: Request) -> Response {
    upgrade(request, UPGRADE, async move |socket| {
        let (requests, mut replies) = pools::connect(app);
        _ = exchange_lines(socket, &mut replies, |request| _ = requests.send(request)).await;
    })
}

#[derive(Deserialize, JsonSchema)]
struct Asker {
    /// A pool of this owner's comes before any other's.
    #[serde(default)]
    owner: String,
}

async fn find(State(app): Context, Path(name): Path<String>, Query(asker): Query<Asker>) -> Reply<Vec<PoolJob>> {
    app.read(move |reader| reader.detached_pool(&name, &asker.owner)).await.map(Json)
}

pub async fn upload_value(
    State(app): Context,
    Path((job, blob)): Path<(JobId, String)>,
    request: Request,
) -> Result<(), ApiError> {
    blobs::checked(&blob)?;
    app.read(move |reader| reader.call_spec(job)).await?;
    blobs::keep_stream(app, Some(job), Some(blob), request).await.map(drop)
}

/// An executor may not do without a draft, as knowing a content's hash must not be enough to read it.
async fn claim_value(
    State(app): Context,
    Path((job, blob)): Path<(JobId, String)>,
    Json(draft): Json<Option<String>>,
) -> Reply<bool> {
    if let Some(draft) = draft {
        return adopt_value(State(app), Path((job, blob)), Json(draft)).await;
    }
    blobs::checked(&blob)?;
    app.read(move |reader| reader.call_spec(job)).await?;
    let missing = app.writer.write(move |store| store.claim_or_miss(Some(job), vec![blob])).await?;
    Ok(Json(missing.is_empty()))
}

pub async fn adopt_value(
    State(app): Context,
    Path((job, blob)): Path<(JobId, String)>,
    Json(draft): Json<String>,
) -> Reply<bool> {
    blobs::checked(&blob)?;
    app.read(move |reader| reader.call_spec(job)).await?;
    let Ok(received) = app.folder.adopt(&draft, &blob) else { return Ok(Json(false)) };
    spawn_blocking(move || uploads::keep(&app, Some(job), vec![received])).await??;
    Ok(Json(true))
}

pub async fn download_value(
    State(app): Context,
    Path((job, blob)): Path<(JobId, String)>,
) -> Result<Response, ApiError> {
    let folder = app.folder.clone();
    let open = app.read(move |reader| {
        if reader.pool_has_value(job, &blob)? { reader.content(&folder, &blob) } else { Err(store::Error::no_file()) }
    });
    blobs::send(open.await?)
}

async fn release_value(State(app): Context, Path((job, blob)): Path<(JobId, String)>) -> Result<(), ApiError> {
    blobs::checked(&blob)?;
    // A detached pool's calls and results outlive their caller, and any number of others may collect them.
    if app.read(move |reader| reader.call_spec(job)).await?.detached_as.is_some() {
        return Ok(());
    }
    let file = app.writer.write(move |store| store.release_value(job, &blob)).await?;
    // Freeing a large file's room is slow.
    spawn_blocking(move || drop(file));
    Ok(())
}

/// For an executor: the results of those of these calls that have one.
pub async fn needed_results(
    State(app): Context,
    Path(job): Path<JobId>,
    Json(needs): Json<Vec<Member>>,
) -> Reply<Vec<CallResult>> {
    app.read(move |reader| reader.needed_results(job, needs)).await.map(Json)
}
