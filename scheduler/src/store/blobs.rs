//! The content store: each content once, under its hash, whether it came in or out.
//!
//! A small content is a row in `small_blobs`, and any other is a file in the folder `blobs`. It stays while a row in
//! `inputs`, `returned` or `pins` names it. Only the writer adds or removes one, so none goes while it is being named.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use anagrammer_proto::files::is_blob_name;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_transfer::files::{WriteBack, copy_hashing};
use anagrammer_transfer::values::is_draft_name;
use rusqlite::Connection;
use tempfile::{NamedTempFile, TempPath};

use super::sql::Sql;
use super::{Durability, Error, Reader, StateFolder, Store};

/// Up to this size a content is kept in the database, where many share one sync.
const SMALL_BYTES: u64 = 16 << 10;
/// How long a client has, after an upload, to submit the job that names it.
pub(super) const PIN_DURATION: Duration = Duration::from_secs(3600);

/// A content that has arrived, and is not yet in the store.
pub struct Received {
    /// Its hash.
    pub blob: String,
    draft: Draft,
}

enum Draft {
    Small(Vec<u8>),
    File(TempPath),
}

impl Received {
    /// The file that must be synced before it is kept, if there is one.
    pub fn file(&self) -> Option<PathBuf> {
        if let Draft::File(path) = &self.draft { Some(path.to_path_buf()) } else { None }
    }
}

/// Contents that came together.
pub struct Upload {
    /// The job whose member has returned them. Without one, they are pinned for a job that is to come.
    pub job: Option<JobId>,
    /// What came.
    pub contents: Vec<Received>,
}

/// A content of the store, to be read.
pub enum Content {
    /// All of it.
    Small(Vec<u8>),
    /// It stays readable even if it is pruned meanwhile.
    File(File),
}

impl Content {
    /// Reads all of it, unless it has more than `most` bytes.
    pub fn read_up_to(self, most: u64) -> io::Result<Option<Vec<u8>>> {
        match self {
            Content::Small(bytes) => Ok(Some(bytes)),
            Content::File(file) if file.metadata()?.len() > most => Ok(None),
            Content::File(mut file) => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).map(|_| Some(bytes))
            }
        }
    }
}

impl StateFolder {
    /// Takes over a [draft](anagrammer_transfer::values::draft_in) that a process of the server's own user has made.
    /// That has vouched for its hash, as it could as well write in the store itself.
    pub fn adopt(&self, draft: &str, blob: &str) -> Result<Received, Error> {
        let path = self.blobs().join(draft);
        if !is_draft_name(draft) || !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            return Err(Error::no_file());
        }
        let path = TempPath::try_from_path(path).map_err(|_| Error::no_file())?;
        Ok(Received { blob: blob.into(), draft: Draft::File(path) })
    }

    /// Reads a content to its end, and hashes it on the way.
    pub fn receive(&self, content: &mut impl Read) -> io::Result<Received> {
        let mut start = Vec::new();
        if content.take(SMALL_BYTES + 1).read_to_end(&mut start)? as u64 <= SMALL_BYTES {
            return Ok(Received { blob: blake3::hash(&start).to_string(), draft: Draft::Small(start) });
        }
        let draft = NamedTempFile::new_in(self.blobs())?;
        let blob = copy_hashing(&mut start.as_slice().chain(content), &mut WriteBack::new(draft.as_file()))?;
        Ok(Received { blob, draft: Draft::File(draft.into_temp_path()) })
    }
}

impl Store {
    /// Adds the contents with one commit, and one sync of their folder. Their files must have been synced.
    pub fn keep_uploads(&mut self, uploads: Vec<Upload>) -> anyhow::Result<()> {
        let db = self.db.transaction()?;
        let mut has_files = false;
        for Upload { job, contents } in uploads {
            for Received { blob, draft } in contents {
                match draft {
                    Draft::Small(bytes) => add_small(&db, &blob, &bytes)?,
                    Draft::File(path) => {
                        path.persist(self.folder.blobs().join(&blob))?;
                        has_files = true;
                    }
                }
                claim(&db, job, &blob)?;
            }
        }
        if has_files && self.durability != Durability::Throwaway {
            File::open(self.folder.blobs())?.sync_all()?;
        }
        Ok(db.commit()?)
    }

    /// Treats those of these contents that the store has as an [`Upload`] for `job`, and gives the others.
    pub fn claim_or_miss(&mut self, job: Option<JobId>, blobs: Vec<String>) -> rusqlite::Result<Vec<String>> {
        let db = self.db.transaction()?;
        let mut missing = Vec::new();
        for blob in blobs {
            if exists(&db, &self.folder, &blob)? { claim(&db, job, &blob)? } else { missing.push(blob) }
        }
        db.commit().map(|()| missing)
    }
}

impl Reader {
    /// Opens a content. The caller must have checked that whoever asks may read it.
    pub fn content(&self, folder: &StateFolder, blob: &str) -> Result<Content, Error> {
        if let Some(bytes) = self.db.value("SELECT content FROM small_blobs WHERE blob = ?", [blob])? {
            return Ok(Content::Small(bytes));
        }
        let file = is_blob_name(blob).then(|| File::open(folder.blobs().join(blob)));
        match file.unwrap_or(Err(io::ErrorKind::NotFound.into())) {
            Ok(file) => Ok(Content::File(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::no_file()),
            Err(error) => Err(Error::Unreadable(format!("the server cannot read a file: {error}"))),
        }
    }

    /// Whether a member of the job has returned this content, so that the store keeps it as long as the job.
    pub fn has_returned(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        Ok(self.db.exists("SELECT 1 FROM returned WHERE job = ? AND blob = ?", (job.0, blob))?)
    }
}

pub(super) fn add_small(db: &Connection, blob: &str, content: &[u8]) -> rusqlite::Result<()> {
    db.run("INSERT OR IGNORE INTO small_blobs VALUES (?, ?)", (blob, content)).map(drop)
}

/// This gives the job's users and executors the content, so they must have shown that they have it.
pub(super) fn add_returned(db: &Connection, job: JobId, blob: &str) -> rusqlite::Result<()> {
    db.run("INSERT OR IGNORE INTO returned VALUES (?, ?)", (job.0, blob)).map(drop)
}

fn claim(db: &Connection, job: Option<JobId>, blob: &str) -> rusqlite::Result<()> {
    match job {
        Some(job) => add_returned(db, job, blob),
        None => db.run("REPLACE INTO pins VALUES (?, ?)", (blob, (Time::now() + PIN_DURATION).0)).map(drop),
    }
}

/// `blob` must be a hash.
pub(super) fn exists(db: &Connection, folder: &StateFolder, blob: &str) -> rusqlite::Result<bool> {
    Ok(db.exists("SELECT 1 FROM small_blobs WHERE blob = ?", [blob])? || folder.blobs().join(blob).exists())
}

/// Whether a job has it as an input or an output.
pub(super) fn is_named(db: &Connection, blob: &str) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM inputs WHERE blob = ?1 UNION ALL SELECT 1 FROM returned WHERE blob = ?1
               UNION ALL SELECT 1 FROM schedule_blobs WHERE blob = ?1";
    db.exists(sql, [blob])
}

/// Gives its file if it had one. The file system frees a large file's room, which is slow, only once that is dropped.
pub(super) fn remove(db: &Connection, folder: &StateFolder, blob: &str) -> rusqlite::Result<Option<File>> {
    db.run("DELETE FROM small_blobs WHERE blob = ?", [blob])?;
    let path = folder.blobs().join(blob);
    Ok(File::open(&path).ok().inspect(|_| _ = fs::remove_file(&path)))
}
