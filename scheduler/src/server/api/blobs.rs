//! Files, up and down, as streams.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anagrammer_proto::files::{is_blob_name, receive};
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use tokio_stream::StreamExt;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::{Context, Reply};
use crate::server::{App, Refusal};

pub const CHUNK_BYTES: usize = 256 << 10;

pub fn checked(blob: &str) -> Result<&str, Refusal> {
    if is_blob_name(blob) { Ok(blob) } else { Err(Refusal::bad(format!("\"{blob}\" is not a BLAKE3 hash in hex"))) }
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

pub async fn upload(State(app): Context, Path(blob): Path<String>, body: Body) -> Result<(), Refusal> {
    keep(&app, app.folder.blobs(), blob, body).await
}

pub async fn download(State(app): Context, Path((job, blob)): Path<(String, String)>) -> Result<Response, Refusal> {
    send(app.folder.outputs(app.find(job).await?).join(checked(&blob)?)).await
}

/// For a thread that may block.
pub fn reader(body: Body) -> impl io::Read + Send {
    SyncIoBridge::new(StreamReader::new(body.into_data_stream().map(|chunk| chunk.map_err(io::Error::other))))
}

pub async fn keep(app: &App, folder: PathBuf, blob: String, body: Body) -> Result<(), Refusal> {
    let (target, state) = (folder.join(checked(&blob)?), app.folder.clone());
    let mut content = reader(body);
    let keep = move || {
        std::fs::create_dir_all(folder)?;
        receive(&mut content, &blob, &target, Permissions::from_mode(0o600))?;
        state.sync_name(&target)
    };
    Ok(tokio::task::spawn_blocking(keep).await??)
}

pub async fn send(path: PathBuf) -> Result<Response, Refusal> {
    let file = tokio::fs::File::open(path).await.map_err(|_| Refusal::missing("there is no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, file.metadata().await?.len().to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES))).into_response())
}
