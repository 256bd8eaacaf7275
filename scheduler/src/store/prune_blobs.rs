//! Removes the contents that no job names any more.
//!
//! A content that loses a row in `inputs` or `returned` gets a pin that has expired already, unless it has one. So
//! only those with expired pins need to be looked at.

use std::fs::{self, File};

use anagrammer_proto::files::is_blob_name;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_unix::folders::entries;

use super::blobs::{self, PIN_DURATION};
use super::sql::Sql;
use super::{Error, Reader, StateFolder, Store};

/// How many contents one slice looks at.
const BLOBS_AT_ONCE: usize = 500;
/// How many of their files it may hold open.
const FILES_AT_ONCE: usize = 16;

/// What one slice has done.
#[derive(Default)]
pub struct PrunedBlobs {
    /// Those that it has removed. Drop them once the store is free for others, as that is when their room is freed.
    pub files: Vec<File>,
    /// Whether there may be more to do.
    pub has_more: bool,
}

impl Store {
    /// Does one slice of removing the contents whose pins have expired by `now`, unless a job names them.
    pub fn prune_blobs(&mut self, now: Time) -> rusqlite::Result<PrunedBlobs> {
        let db = self.db.transaction()?;
        let sql = "SELECT blob FROM pins WHERE until <= ? LIMIT ?";
        let expired: Vec<String> = db.all(sql, (now.0, BLOBS_AT_ONCE), |row| row.get(0))?;
        let mut files = Vec::new();
        for blob in &expired {
            if files.len() == FILES_AT_ONCE {
                break;
            }
            db.run("DELETE FROM pins WHERE blob = ?", [blob])?;
            if !blobs::is_named(&db, blob)? {
                files.extend(blobs::remove(&db, &self.folder, blob)?);
            }
        }
        let has_more = files.len() == FILES_AT_ONCE || expired.len() == BLOBS_AT_ONCE;
        db.commit().map(|()| PrunedBlobs { files, has_more })
    }

    /// Has the pruner look at these contents.
    pub fn mark_for_pruning(&mut self, blobs: &[String]) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        blobs.iter().try_for_each(|blob| db.run("INSERT OR IGNORE INTO pins VALUES (?, 0)", [blob]).map(drop))?;
        db.commit()
    }

    /// Removes the large contents that came in and did not come back. A command that is run again sends its own.
    pub fn remove_large_inputs(&self) -> rusqlite::Result<()> {
        for entry in entries(&self.folder.blobs()) {
            if !self.db.exists("SELECT 1 FROM returned WHERE blob = ?", [entry.file_name().to_string_lossy()])? {
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    /// Makes room on a full disk without writing: removes the files that only this expired job has.
    pub fn remove_returned_files(&self, job: JobId) -> rusqlite::Result<()> {
        let sql = "SELECT blob FROM returned AS own WHERE job = ?1
                   AND NOT EXISTS (SELECT 1 FROM returned WHERE blob = own.blob AND job != ?1)
                   AND NOT EXISTS (SELECT 1 FROM inputs WHERE blob = own.blob)
                   AND NOT EXISTS (SELECT 1 FROM schedule_blobs WHERE blob = own.blob)
                   AND NOT EXISTS (SELECT 1 FROM pins WHERE blob = own.blob AND until > 0)";
        for blob in self.db.all(sql, [job.0], |row| row.get::<_, String>(0))? {
            _ = fs::remove_file(self.folder.blobs().join(blob));
        }
        Ok(())
    }
}

impl Reader {
    /// Finds what a crash has left among the store's files. It removes the drafts, and gives the contents.
    pub fn stray_blobs(&self, folder: &StateFolder) -> Result<Vec<String>, Error> {
        let mut strays = Vec::new();
        for entry in entries(&folder.blobs()) {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if !modified.is_ok_and(|at| at.elapsed().unwrap_or_default() > PIN_DURATION) {
                continue;
            }
            let name = entry.file_name().to_string_lossy().into_owned();
            if !is_blob_name(&name) {
                _ = fs::remove_file(entry.path());
            } else if !blobs::is_named(&self.db, &name)? {
                strays.push(name);
            }
        }
        Ok(strays)
    }
}
