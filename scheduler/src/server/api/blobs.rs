//! Files, up and down, as streams or in bundles.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::files::is_blob_name;
use anagrammer_proto::job::JobId;
use anagrammer_transfer::bundle::{self, Bundle, LARGEST_CONTENT_BYTES};
use anagrammer_transfer::files::{copy_private, receive, wrong_hash};
use anagrammer_unix::os_text;
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::try_unfold;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Context, Reply};
use crate::server::{ApiError, App, uploads};
use crate::store::{self, Content, Reader, StateFolder};

const CHUNK_BYTES: usize = 1 << 20;
/// How many of the connection's buffers may wait to be written.
const CHUNKS_AHEAD: usize = 16;
/// What an upload must leave free, so that the store can still record how its member ended.
const SPARE_BYTES: u64 = 256 << 10;

/// The name, if it is a hash, and so is safe in a path.
pub fn checked(blob: &str) -> Result<&str, ApiError> {
    if is_blob_name(blob) { Ok(blob) } else { Err(ApiError::bad(format!("\"{blob}\" is not a BLAKE3 hash in hex"))) }
}

/// Those that the store has are pinned, so that they are not pruned before the job that names them arrives.
pub async fn missing(State(app): Context, Json(blobs): Json<Vec<String>>) -> Reply<Vec<String>> {
    blobs.iter().try_for_each(|blob| checked(blob).map(drop))?;
    app.writer.write(|store| store.claim_or_miss(None, blobs)).await.map(Json)
}

pub async fn upload(State(app): Context, Path(blob): Path<String>, request: Request) -> Result<(), ApiError> {
    checked(&blob)?;
    keep_stream(app, None, Some(blob), request).await.map(drop)
}

/// For a client that cannot hash the file itself, as a browser cannot. Gives the hash.
pub async fn upload_unnamed(State(app): Context, request: Request) -> Reply<String> {
    keep_stream(app, None, None, request).await.map(Json)
}

/// As [`upload`], for a file that is on this machine already.
pub async fn copy(State(app): Context, Path(blob): Path<String>, body: Bytes) -> Reply<()> {
    checked(&blob)?;
    let path: String = super::parse(&body)?;
    let copy = move || {
        let source = os_text::path(&path);
        let found = source.metadata().ok().filter(|found| found.is_file());
        let found = found.ok_or_else(|| ApiError::bad(format!("the server has no file {path}")))?;
        check_room(&app.folder, found.len())?;
        uploads::keep(&app, None, vec![uploads::receive_file(&app, &source, &blob)?])
    };
    tokio::task::spawn_blocking(copy).await?.map(Json)
}

pub async fn upload_bundle(State(app): Context, body: Bytes) -> Result<(), ApiError> {
    keep_bundle(app, None, body).await
}

pub async fn download(State(app): Context, Path((job, blob)): Path<(String, String)>) -> Result<Response, ApiError> {
    let job = app.find(job).await?;
    checked(&blob)?;
    let folder = app.folder.clone();
    send(app.read(move |reader| open_returned(reader, &folder, job, &blob)).await?)
}

pub async fn download_bundle(
    State(app): Context,
    Path(job): Path<String>,
    Json(blobs): Json<Vec<String>>,
) -> Result<Vec<u8>, ApiError> {
    let job = app.find(job).await?;
    let folder = app.folder.clone();
    app.read(move |reader| bundle(blobs.iter().map(|blob| open_returned(reader, &folder, job, blob)))).await
}

fn open_returned(reader: &Reader, folder: &StateFolder, job: JobId, blob: &str) -> Result<Content, store::Error> {
    if reader.has_returned(job, blob)? { reader.content(folder, blob) } else { Err(store::Error::no_file()) }
}

/// A bundle of as many of the contents as fit. Large ones are left out.
pub fn bundle(mut contents: impl Iterator<Item = Result<Content, store::Error>>) -> Result<Vec<u8>, store::Error> {
    let mut bundle = Bundle::default();
    while !bundle.is_full()
        && let Some(content) = contents.next()
    {
        let bytes = content?.read_up_to(LARGEST_CONTENT_BYTES);
        bundle.push(
            bytes
                .map_err(|error| store::Error::Unreadable(format!("the server cannot read a file: {error}")))?
                .as_deref(),
        );
    }
    Ok(bundle.bytes)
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

/// Puts the request's body into the store, provided that it has the `expected` hash if one is given. Gives its hash.
pub async fn keep_stream(
    app: Arc<App>,
    job: Option<JobId>,
    expected: Option<String>,
    request: Request,
) -> Result<String, ApiError> {
    read_body(app.folder.clone(), request, move |mut content| {
        let received = app.folder.receive(&mut content)?;
        let blob = received.blob.clone();
        if let Some(expected) = expected.filter(|expected| *expected != blob) {
            return Err(wrong_hash(&expected).into());
        }
        uploads::keep(&app, job, vec![received]).map(|()| blob)
    })
    .await
}

/// Puts each content of a bundle into the store.
pub async fn keep_bundle(app: Arc<App>, job: Option<JobId>, body: Bytes) -> Result<(), ApiError> {
    let keep = move || {
        check_room(&app.folder, body.len() as u64)?;
        let contents = bundle::split(&body)?.into_iter().flatten();
        uploads::keep(
            &app,
            job,
            contents.map(|mut content| app.folder.receive(&mut content)).collect::<Result<_, _>>()?,
        )
    };
    tokio::task::spawn_blocking(keep).await?
}

/// Stores the request's body as the file `target`, provided that it has the hash `blob` if one is given.
pub async fn keep_at(app: &App, target: PathBuf, blob: Option<String>, request: Request) -> Result<(), ApiError> {
    let state = app.folder.clone();
    read_body(state.clone(), request, move |mut content| {
        target.parent().map(std::fs::create_dir_all).transpose()?;
        match &blob {
            Some(blob) => receive(&mut content, blob, &target, Permissions::from_mode(0o600))?,
            None => copy_private(&mut content, &target)?,
        }
        Ok(state.sync_name(&target)?)
    })
    .await
}

/// Gives the request's body to `keep`, on a thread that may block, if the state's disk has room for it.
async fn read_body<T: Send + 'static>(
    state: StateFolder,
    request: Request,
    keep: impl FnOnce(&mut dyn Read) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    // A client that sends `Expect` waits for our answer before it sends the body.
    let is_on_its_way = !request.headers().contains_key(header::EXPECT);
    let room = check_room(&state, request.body().size_hint().lower());
    if !is_on_its_way {
        room.clone()?;
    }
    let mut content = read_ahead(request.into_body());
    // A client that is still sending would not hear why it is refused.
    let read =
        move || room.and_then(|()| keep(&mut content)).inspect_err(|_| _ = io::copy(&mut content, &mut io::sink()));
    tokio::task::spawn_blocking(read).await?
}

/// The body, for a thread that may block. It goes on arriving while that thread writes.
fn read_ahead(body: Body) -> impl Read {
    let (sender, receiver) = tokio::sync::mpsc::channel(CHUNKS_AHEAD);
    tokio::spawn(async move {
        let mut chunks = body.into_data_stream().map(|chunk| chunk.map_err(io::Error::other));
        loop {
            let chunk = chunks.next().await;
            let is_last = !matches!(chunk, Some(Ok(_)));
            if sender.send(chunk).await.is_err() || is_last {
                return;
            }
        }
    });
    // Only `None` says that the body is whole. The channel also closes if the server stops.
    let broken = tokio_stream::once(Some(Err(io::ErrorKind::UnexpectedEof.into())));
    let chunks = ReceiverStream::new(receiver).chain(broken).map_while(std::convert::identity).fuse();
    SyncIoBridge::new(StreamReader::new(chunks))
}

/// A reply with a content of the store.
pub fn send(content: Content) -> Result<Response, ApiError> {
    match content {
        Content::Small(bytes) => Ok(bytes.into_response()),
        Content::File(file) => stream(file),
    }
}

/// A reply that streams the file at `path`.
pub async fn send_file(path: PathBuf) -> Result<Response, ApiError> {
    stream(tokio::fs::File::open(path).await.map_err(|_| store::Error::no_file())?.into_std().await)
}

fn stream(file: File) -> Result<Response, ApiError> {
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, file.metadata()?.len().to_string()),
    ];
    // Each chunk is read straight into the buffer that is sent.
    let read_chunk = |file: File| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        io::Result::Ok((length > 0).then_some((chunk, file)))
    };
    let chunks =
        try_unfold(file, move |file| async move { tokio::task::spawn_blocking(move || read_chunk(file)).await? });
    Ok((headers, Body::from_stream(chunks)).into_response())
}
