//! Streams the files that a job's members have left, as one zip archive.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{DateTime, ZipWriter};

use super::Context;
use crate::server::{ApiError, App};
use crate::store::{self, Content, Output};

/// How many files are opened in one read of the database.
const FILES_PER_READ: u32 = 64;
const CHUNK_BYTES: usize = 256 << 10;
/// A file of this size may come to more than a plain zip's 4 GiB.
const LARGE_FILE_BYTES: u64 = 3 << 30;

type Chunks = mpsc::Sender<io::Result<Vec<u8>>>;
type Zip = ZipWriter<StreamWriter<BufWriter<ChunkWriter>>>;

struct ChunkWriter(Chunks);

impl Write for ChunkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Nobody is left to tell if the client has gone. The next file is not begun then.
        _ = self.0.blocking_send(Ok(bytes.into()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn stream(State(app): Context, Path(reference): Path<String>) -> Result<impl IntoResponse, ApiError> {
    let job = app.find(reference).await?;
    let guards = (app.streams.slot()?, app.pins.pin(job));
    let read = app.read(move |reader| Ok((reader.outputs_of(job, 0..u32::MAX, 1)?, reader.have_outputs_clashed(job)?)));
    let (some, have_clashed) = read.await?;
    if some.is_empty() {
        return Err(ApiError::new(
            ErrorCode::NotFound,
            format!("no member of job {job} has succeeded and left a file"),
        ));
    }
    let (chunks, body) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let _guards = guards;
        let mut zip = ZipWriter::new_stream(BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(chunks.clone())));
        // An error breaks the reply off, so that the client does not take it for whole.
        if let Err(error) = add_all(&mut zip, &app, job, have_clashed, &chunks) {
            tracing::warn!(job = job.0, cause = %error, "an archive was broken off");
            _ = chunks.blocking_send(Err(error));
        }
        _ = zip.finish().map(|writer| writer.into_inner().flush());
    });
    Ok(([(header::CONTENT_TYPE, "application/zip")], Body::from_stream(ReceiverStream::new(body))))
}

/// If members have left different files at one path, each member gets a folder.
fn add_all(zip: &mut Zip, app: &Arc<App>, job: JobId, have_clashed: bool, chunks: &Chunks) -> io::Result<()> {
    let mut after = (String::new(), 0);
    while !chunks.is_closed() {
        let (folder, from) = (app.folder.clone(), after.clone());
        let read = app.read(move |reader| {
            let open = |output: Output| {
                let content = output.entry.blob.as_ref().map(|blob| reader.content(&folder, blob)).transpose()?;
                Ok::<_, store::Error>((output, content))
            };
            reader.outputs_by_path(job, &from, FILES_PER_READ)?.into_iter().map(open).collect::<Result<Vec<_>, _>>()
        });
        let files = Handle::current().block_on(read).map_err(|error| io::Error::other(error.message))?;
        if files.is_empty() {
            break;
        }
        for (Output { entry, maker, .. }, content) in files {
            if have_clashed {
                add(zip, &format!("member-{}/{}", maker.index, entry.path), &entry, content)?;
            } else if entry.path != after.0 {
                add(zip, &entry.path, &entry, content)?;
            }
            after = (entry.path, maker.index);
        }
    }
    Ok(())
}

fn add(zip: &mut Zip, path: &str, entry: &FileEntry, content: Option<Content>) -> io::Result<()> {
    let mode = entry.mode.unwrap_or(if entry.executable || entry.is_folder() { 0o755 } else { 0o644 });
    let options = SimpleFileOptions::default().unix_permissions(mode).last_modified_time(now().unwrap_or_default());
    let compressed = options.compression_level(Some(1));
    match (content, &entry.link) {
        (Some(Content::Small(bytes)), _) => {
            zip.start_file(path, compressed)?;
            zip.write_all(&bytes)
        }
        (Some(Content::File(mut file)), _) => {
            zip.start_file(path, compressed.large_file(file.metadata()?.len() > LARGE_FILE_BYTES))?;
            io::copy(&mut file, zip).map(drop)
        }
        (None, Some(target)) => Ok(zip.add_symlink(path, target, options)?),
        (None, None) => Ok(zip.add_directory(path, options)?),
    }
}

/// The store keeps no times of files. A zip archive's are in local time.
fn now() -> Option<DateTime> {
    let now = jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now());
    let [month, day, hour, minute] = [now.month(), now.day(), now.hour(), now.minute()].map(i8::unsigned_abs);
    DateTime::from_date_and_time(now.year().unsigned_abs(), month, day, hour, minute, 0).ok()
}
