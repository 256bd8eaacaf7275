//! Puts contents into the store. Those that arrive while it is busy share its next commit. All of this blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::take;
use std::path::Path;
use std::sync::mpsc;

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::sync_all;
use anagrammer_transfer::tree::Tree;
use parking_lot::Mutex;

use super::{ApiError, App};
use crate::store::{Durability, Received, Upload};

/// How many of this machine's files go into one commit.
const FILES_AT_ONCE: usize = 500;

/// The uploads that wait for the store.
#[derive(Default)]
pub struct Uploads(Mutex<Vec<Waiting>>);

struct Waiting {
    upload: Upload,
    reply: mpsc::Sender<Result<(), ApiError>>,
}

/// Returns once the contents are on disk, as returned by `job`, or else pinned for a job that is to come.
pub fn keep(app: &App, job: Option<JobId>, contents: Vec<Received>) -> Result<(), ApiError> {
    if contents.is_empty() {
        return Ok(());
    }
    if app.durability != Durability::Throwaway {
        sync_all(&Vec::from_iter(contents.iter().filter_map(Received::file)))?;
    }
    let (reply, outcome) = mpsc::channel();
    app.uploads.0.lock().push(Waiting { upload: Upload { job, contents }, reply });

    // Whoever gets the store first commits for all that wait.
    let mut store = app.writer.blocking_lock()?;
    let waiting = take(&mut *app.uploads.0.lock());
    let (uploads, replies): (_, Vec<_>) = waiting.into_iter().map(|waiting| (waiting.upload, waiting.reply)).unzip();
    let kept = store.keep_uploads(uploads).map_err(ApiError::storage);
    replies.into_iter().for_each(|reply| _ = reply.send(kept.clone()));
    outcome.recv().map_err(|_| ApiError::stopping())?
}

/// Describes files and folders of this machine, and [keeps](keep) the contents that the store lacks.
pub fn ingest(app: &App, job: Option<JobId>, files: Tree) -> Result<Vec<FileEntry>, ApiError> {
    let mut entries = Vec::new();
    let mut sources = BTreeMap::new();
    for (name, source) in files {
        let entry = FileEntry::describe(&source, name).map_err(|error| unreadable(&source, error))?;
        sources.extend(entry.blob.clone().map(|blob| (blob, source)));
        entries.push(entry);
    }
    for blobs in Vec::from_iter(sources.keys().cloned()).chunks(FILES_AT_ONCE) {
        let missing = app.writer.blocking_lock()?.claim_or_miss(job, blobs.into())?;
        let receive = |blob: String| receive_file(app, &sources[&blob], &blob);
        keep(app, job, missing.into_iter().map(receive).collect::<Result<_, _>>()?)?;
    }
    Ok(entries)
}

/// Reads a file of this machine, which must still have the hash `blob`.
pub fn receive_file(app: &App, source: &Path, blob: &str) -> Result<Received, ApiError> {
    let mut file = File::open(source).map_err(|error| unreadable(source, error))?;
    let received = app.folder.receive(&mut file)?;
    if received.blob != blob {
        return Err(unreadable(source, io::Error::other("it changed while it was read")));
    }
    Ok(received)
}

fn unreadable(source: &Path, error: io::Error) -> ApiError {
    ApiError::bad(format!("cannot read {}: {error}", source.display()))
}
