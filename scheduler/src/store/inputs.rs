//! The files that travel with each job.

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use rusqlite::Connection;

use super::attempts::AttemptLog;
use super::sql::Sql;
use super::{Error, Reader, Store};

/// A job that has ended, and that another comes after.
pub struct EarlierJob {
    /// Its id.
    pub id: JobId,
    /// When it ended.
    pub ended: Time,
}

impl Reader {
    /// The job's file at `path`, or all under it.
    pub fn inputs(&self, job: JobId, path: &str) -> Result<Vec<FileEntry>, Error> {
        let entries = self.inputs_under(job, path)?;
        if entries.is_empty() { Err(Error::Unknown(format!("there is no file {path}"))) } else { Ok(entries) }
    }

    /// All the job's files, if it has any.
    pub fn all_inputs(&self, job: JobId) -> Result<Vec<FileEntry>, Error> {
        Ok(self.inputs_under(job, "")?)
    }

    fn inputs_under(&self, job: JobId, path: &str) -> rusqlite::Result<Vec<FileEntry>> {
        let from = if path.is_empty() { String::new() } else { format!("{path}/") };
        // The character after the slash.
        let to = if path.is_empty() { char::MAX.into() } else { format!("{path}0") };
        let sql = "SELECT path, blob, executable, mode, link FROM inputs WHERE job = ?1 AND path = ?2
                   UNION SELECT path, blob, executable, mode, link FROM inputs
                   WHERE job = ?1 AND path > ?3 AND path < ?4";
        self.db.all(sql, (job.0, path, from, to), |row| {
            Ok(FileEntry {
                path: row.get(0)?,
                blob: row.get(1)?,
                executable: row.get(2)?,
                mode: row.get(3)?,
                link: row.get(4)?,
                ..FileEntry::default()
            })
        })
    }

    /// Whether the job has been retried, or has waited for others, since its files were read.
    pub fn are_inputs_stale(&self, job: JobId) -> Result<bool, Error> {
        Ok(self.db.value("SELECT inputs_stale FROM jobs WHERE id = ?", [job.0])?.unwrap_or(false))
    }

    /// The jobs that it comes after, and up to `most` of those that they come after in turn, in order of their ends.
    pub fn earlier_jobs(&self, job: JobId, most: usize) -> Result<Vec<EarlierJob>, Error> {
        let sql = "WITH RECURSIVE earlier(id) AS (
                       SELECT after FROM dependencies WHERE job = ?1
                       UNION SELECT after FROM dependencies JOIN earlier ON job = id
                       LIMIT ?2 + (SELECT count(*) FROM dependencies WHERE job = ?1)
                   ) SELECT id, ended FROM earlier CROSS JOIN jobs USING (id) WHERE ended IS NOT NULL ORDER BY ended, id";
        Ok(self.db.all(sql, (job.0, most as u64), |row| {
            Ok(EarlierJob { id: JobId(row.get(0)?), ended: Time(row.get(1)?) })
        })?)
    }

    /// The files that the job's members left when they succeeded, in order of member.
    pub fn returned_files(&self, job: JobId, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<FileEntry>, Error> {
        let mut wanted = Vec::new();
        AttemptLog::of(&self.db, job).for_each(|attempt| {
            if attempt.row.has_succeeded() {
                let files = CommandResult::from_report(&attempt.row.result).files;
                wanted.extend(
                    files.into_iter().filter(|file| is_wanted(&file.path)).map(|file| (attempt.row.member, file)),
                );
            }
            Ok(())
        })?;
        wanted.sort_by_key(|(member, _)| *member);
        Ok(wanted.into_iter().map(|(_, file)| file).collect())
    }

    /// Whether one of the job's files has this content.
    pub fn has_input(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        Ok(self.db.exists("SELECT 1 FROM inputs WHERE blob = ? AND job = ?", (blob, job.0))?)
    }
}

impl Store {
    /// These are the job's files from now on.
    pub fn refresh_inputs(&mut self, job: JobId, files: &[FileEntry]) -> rusqlite::Result<()> {
        let transaction = self.db.transaction()?;
        replace_inputs(&transaction, job, files)?;
        transaction.run("UPDATE jobs SET inputs_stale = 0 WHERE id = ?", [job.0])?;
        transaction.commit()
    }
}

pub(super) fn replace_inputs(db: &Connection, job: JobId, files: &[FileEntry]) -> rusqlite::Result<()> {
    db.run("DELETE FROM inputs WHERE job = ?", [job.0])?;
    for file in files {
        let row = (job.0, &file.path, &file.blob, file.executable, file.mode, &file.link);
        db.run("REPLACE INTO inputs VALUES (?, ?, ?, ?, ?, ?)", row)?;
    }
    Ok(())
}
