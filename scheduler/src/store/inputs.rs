//! The files that travel with each job.

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use rusqlite::{Connection, Row};

use super::sql::Sql;
use super::{Error, Reader, Store, blobs};

/// One of a job's own files, as opposed to those that it gets from earlier jobs.
pub struct Source {
    /// Its path, and what is there.
    pub entry: FileEntry,
    /// If the server has read it from the submitter's disk: when it was last modified there.
    pub modified: Option<Time>,
}

/// A range of paths, in the order of their bytes.
pub struct Paths {
    /// The first that is in it.
    pub from: String,
    /// The first that is not in it.
    pub to: String,
}

impl Paths {
    /// All that start with this text.
    pub fn starting_with(prefix: &str) -> Paths {
        Paths { from: prefix.into(), to: format!("{prefix}{}", char::MAX) }
    }

    /// The path itself, and all below it. The empty one stands for the whole folder.
    pub fn under(path: &str) -> Vec<Paths> {
        if path.is_empty() {
            return vec![Paths::starting_with("")];
        }
        // The character after the slash is the zero.
        vec![
            Paths { from: path.into(), to: format!("{path}\u{1}") },
            Paths { from: format!("{path}/"), to: format!("{path}0") },
        ]
    }
}

impl Reader {
    /// The job's own files at these paths.
    pub fn inputs_at(&self, job: JobId, paths: &Paths) -> Result<Vec<Source>, Error> {
        let sql = "SELECT path, blob, executable, mode, link, modified FROM inputs
                   WHERE job = ? AND path >= ? AND path < ?";
        Ok(self.db.all(sql, (job.0, &paths.from, &paths.to), |row| {
            Ok(Source { entry: read_entry(row)?, modified: row.get::<_, Option<u64>>(5)?.map(Time) })
        })?)
    }

    /// All the job's own files, if it has any.
    pub fn all_inputs(&self, job: JobId) -> Result<Vec<FileEntry>, Error> {
        Ok(self.inputs_at(job, &Paths::starting_with(""))?.into_iter().map(|source| source.entry).collect())
    }

    /// Whether the job has been retried, or has waited for others, since its files were read.
    pub fn are_inputs_stale(&self, job: JobId) -> Result<bool, Error> {
        Ok(self.db.value("SELECT inputs_stale FROM jobs WHERE id = ?", [job.0])?.unwrap_or(false))
    }

    /// The jobs that have ended among those that it comes after, and up to `most` that they come after in turn.
    pub fn earlier_jobs(&self, job: JobId, most: usize) -> Result<Vec<JobId>, Error> {
        let sql = "WITH RECURSIVE earlier(id) AS (
                       SELECT after FROM dependencies WHERE job = ?1 AND awaited != 'links'
                       UNION SELECT after FROM dependencies JOIN earlier ON job = id WHERE awaited != 'links'
                       LIMIT ?2 + (SELECT count(*) FROM dependencies WHERE job = ?1)
                   ) SELECT id FROM earlier CROSS JOIN jobs USING (id) WHERE ended IS NOT NULL";
        Ok(self.db.job_ids(sql, (job.0, most as u64))?)
    }

    /// Whether any of its members waits for single members of another job, or it is fed.
    pub fn has_links(&self, job: JobId) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM links WHERE job = ?1 UNION ALL SELECT 1 FROM feeders WHERE job = ?1";
        Ok(self.db.exists(sql, [job.0])?)
    }

    /// When the job's first member was handed to a host, if one has been.
    pub fn started(&self, job: JobId) -> Result<Option<Time>, Error> {
        Ok(self.db.value("SELECT started FROM jobs WHERE id = ?", [job.0])?.map(Time))
    }

    /// When the job ended, if it is over.
    pub fn ended(&self, job: JobId) -> Result<Option<Time>, Error> {
        Ok(self.db.value("SELECT ended FROM jobs WHERE id = ?", [job.0])?.map(Time))
    }

    /// The workload that the job is a step of.
    pub fn parent(&self, job: JobId) -> Result<Option<JobId>, Error> {
        Ok(self.db.value("SELECT parent FROM jobs WHERE id = ?", [job.0])?.map(JobId))
    }

    /// Whether one of the job's own files has this content.
    pub fn has_input(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        Ok(self.db.exists("SELECT 1 FROM inputs WHERE blob = ? AND job = ?", (blob, job.0))?)
    }
}

impl Store {
    /// These are the job's files from now on.
    pub fn refresh_inputs(&mut self, job: JobId, sources: &[Source]) -> rusqlite::Result<()> {
        let db = self.db.transaction()?;
        db.run("DELETE FROM inputs WHERE job = ?", [job.0])?;
        sources.iter().try_for_each(|source| add_input(&db, job, &source.entry, source.modified))?;
        db.run("UPDATE jobs SET inputs_stale = 0 WHERE id = ?", [job.0])?;
        db.commit()
    }

    /// Fails unless the store has the content of each. Call this just before the rows that name them are written.
    pub(super) fn check_uploaded(&self, files: &[FileEntry]) -> Result<(), Error> {
        for file in files {
            if !file.blob.as_ref().map_or(Ok(true), |blob| blobs::exists(&self.db, &self.folder, blob))? {
                return Err(Error::Invalid(format!("files: {} has not been uploaded", file.path)));
            }
        }
        Ok(())
    }
}

pub(super) fn replace_inputs(db: &Connection, job: JobId, files: &[FileEntry]) -> rusqlite::Result<()> {
    db.run("DELETE FROM inputs WHERE job = ?", [job.0])?;
    files.iter().try_for_each(|file| add_input(db, job, file, None))
}

fn add_input(db: &Connection, job: JobId, file: &FileEntry, modified: Option<Time>) -> rusqlite::Result<()> {
    let row = (job.0, &file.path, &file.blob, file.executable, file.mode, &file.link, modified.map(|time| time.0));
    db.run("REPLACE INTO inputs VALUES (?, ?, ?, ?, ?, ?, ?)", row).map(drop)
}

/// From a row that starts with `path`, `blob`, `executable`, `mode` and `link`.
pub(super) fn read_entry(row: &Row) -> rusqlite::Result<FileEntry> {
    Ok(FileEntry {
        path: row.get(0)?,
        blob: row.get(1)?,
        executable: row.get(2)?,
        mode: row.get(3)?,
        link: row.get(4)?,
        given: None,
    })
}
