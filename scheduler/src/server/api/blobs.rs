//! Files, up and down, as streams.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::files::is_blob_name;
use anagrammer_transfer::files::{copy_private, receive};
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio_stream::StreamExt;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::{Context, Reply};
use crate::server::{ApiError, App};
use crate::store::StateFolder;

const CHUNK_BYTES: usize = 256 << 10;
/// What an upload must leave free, so that the store can still record how its member ended.
const SPARE_BYTES: u64 = 256 << 10;

/// The name, if it is a hash, and so is safe in a path.
pub fn checked(blob: &str) -> Result<&str, ApiError> {
    if is_blob_name(blob) { Ok(blob) } else { Err(ApiError::bad(format!("\"{blob}\" is not a BLAKE3 hash in hex"))) }
}

pub async fn missing(State(app): Context, Json(mut blobs): Json<Vec<String>>) -> Reply<Vec<String>> {
    blobs.iter().try_for_each(|blob| checked(blob).map(drop))?;
    let check = move || {
        // Touched, so that it is not pruned before the job that names it arrives.
        blobs.retain(|blob| {
            File::open(app.folder.blobs().join(blob)).and_then(|file| file.set_modified(SystemTime::now())).is_err()
        });
        Json(blobs)
    };
    Ok(tokio::task::spawn_blocking(check).await?)
}

pub async fn upload(State(app): Context, Path(blob): Path<String>, request: Request) -> Result<(), ApiError> {
    keep(&app, app.folder.blobs(), blob, request).await
}

pub async fn download(State(app): Context, Path((job, blob)): Path<(String, String)>) -> Result<Response, ApiError> {
    send_file(app.folder.outputs(app.find(job).await?).join(checked(&blob)?)).await
}

/// Refuses what would fill the state's disk.
pub fn check_room(folder: &StateFolder, bytes: u64) -> Result<(), ApiError> {
    let Some(disk) = folder.disk() else { return Ok(()) };
    let free = disk.free_bytes.saturating_sub(SPARE_BYTES);
    if bytes <= free {
        return Ok(());
    }
    let code = if bytes <= disk.total_bytes { ErrorCode::NoSpace } else { ErrorCode::TooLarge };
    Err(ApiError::new(code, format!("the server has no space for {bytes} bytes: its state folder has room for {free}")))
}

/// Stores the request's body in `folder`, under its hash.
pub async fn keep(app: &App, folder: PathBuf, blob: String, request: Request) -> Result<(), ApiError> {
    keep_at(app, folder.join(checked(&blob)?), Some(blob), request).await
}

/// Stores the request's body as the file `target`, provided that it has the hash `blob` if one is given.
pub async fn keep_at(app: &App, target: PathBuf, blob: Option<String>, request: Request) -> Result<(), ApiError> {
    let state = app.folder.clone();
    // A client that sends `Expect` waits for our answer before it sends the body.
    let is_on_its_way = !request.headers().contains_key(header::EXPECT);
    let size = request.body().size_hint().lower();
    let chunks = request.into_body().into_data_stream().map(|chunk| chunk.map_err(io::Error::other));
    let mut content = SyncIoBridge::new(StreamReader::new(chunks));
    let keep = move || {
        let room = check_room(&state, size);
        if room.is_err() && !is_on_its_way {
            return room;
        }
        let kept = room.and_then(|()| {
            target.parent().map(std::fs::create_dir_all).transpose()?;
            match &blob {
                Some(blob) => receive(&mut content, blob, &target, Permissions::from_mode(0o600))?,
                None => copy_private(&mut content, &target)?,
            }
            Ok(state.sync_name(&target)?)
        });
        // A client that is still sending would not hear why it is refused.
        kept.inspect_err(|_| _ = io::copy(&mut content, &mut io::sink()))
    };
    tokio::task::spawn_blocking(keep).await?
}

/// A reply that streams the file at `path`.
pub async fn send_file(path: PathBuf) -> Result<Response, ApiError> {
    let file = tokio::fs::File::open(path).await.map_err(|_| ApiError::missing("there is no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, file.metadata().await?.len().to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES))).into_response())
}
