//! The files that travel with each job.

use anagrammer_proto::api::Origin;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use rusqlite::Connection;

use super::archive::read_list;
use super::{Error, Reader, Sql, Store, from_json};
use crate::core::Items;

pub struct EarlierJob {
    pub id: JobId,
    pub ended: Time,
}

impl Reader {
    /// The job's file at `path`, or all under it.
    pub fn inputs(&self, job: JobId, path: &str) -> Result<Vec<FileEntry>, Error> {
        let (from, to) =
            if path.is_empty() { (String::new(), char::MAX.into()) } else { (format!("{path}/"), format!("{path}0")) };
        let sql = "SELECT path, blob, executable, mode, link FROM inputs WHERE job = ?1 AND path = ?2
                   UNION SELECT path, blob, executable, mode, link FROM inputs
                   WHERE job = ?1 AND path > ?3 AND path < ?4";
        let entries = self.0.all(sql, (job.0, path, from, to), |row| {
            Ok(FileEntry {
                path: row.get(0)?,
                blob: row.get(1)?,
                executable: row.get(2)?,
                mode: row.get(3)?,
                link: row.get(4)?,
                ..FileEntry::default()
            })
        })?;
        if entries.is_empty() { Err(Error::Unknown(format!("there is no file {path}"))) } else { Ok(entries) }
    }

    /// Whether the job has been retried, or has waited for others, since its files were read.
    pub fn are_inputs_stale(&self, job: JobId) -> Result<bool, Error> {
        Ok(self.0.one("SELECT inputs_stale FROM jobs WHERE id = ?", [job.0], |row| row.get(0))?.unwrap_or(false))
    }

    pub fn origin(&self, job: JobId) -> Result<Option<Origin>, Error> {
        let sql = "SELECT definition -> 'origin' FROM specs WHERE job = ?";
        Ok(self.0.one(sql, [job.0], |row| from_json::<Option<Origin>>(row, 0))?.flatten())
    }

    pub fn items(&self, job: JobId) -> Result<Items, Error> {
        let items = self.0.one("SELECT items FROM specs WHERE job = ?", [job.0], |row| from_json(row, 0))?;
        let mut items = items.ok_or_else(|| Error::Unknown(format!("there is no job {job}")))?;
        read_list(&self.0, job, &mut items)?;
        Ok(items)
    }

    /// The jobs that it comes after, and up to `most` of those that they come after in turn, in order of their ends.
    pub fn earlier_jobs(&self, job: JobId, most: usize) -> Result<Vec<EarlierJob>, Error> {
        let sql = "WITH RECURSIVE earlier(id) AS (
                       SELECT after FROM dependencies WHERE job = ?1
                       UNION SELECT after FROM dependencies JOIN earlier ON job = id
                       LIMIT ?2 + (SELECT count(*) FROM dependencies WHERE job = ?1)
                   ) SELECT id, ended FROM earlier CROSS JOIN jobs USING (id) WHERE ended IS NOT NULL ORDER BY ended, id";
        Ok(self.0.all(sql, (job.0, most as u64), |row| {
            Ok(EarlierJob { id: JobId(row.get(0)?), ended: Time(row.get(1)?) })
        })?)
    }

    /// The files that the job's members left when they succeeded, in order of member.
    pub fn returned_files(&self, job: JobId, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<FileEntry>, Error> {
        let sql = "SELECT result -> 'files' FROM attempts WHERE job = ? AND outcome = 'succeeded' ORDER BY member";
        let mut wanted = Vec::new();
        self.0.all(sql, [job.0], |row| {
            let files: Option<Vec<FileEntry>> = from_json(row, 0)?;
            wanted.extend(files.into_iter().flatten().filter(|file| is_wanted(&file.path)));
            Ok(())
        })?;
        Ok(wanted)
    }

    pub fn has_input(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        Ok(self.0.one("SELECT 1 FROM inputs WHERE blob = ? AND job = ?", (blob, job.0), |_| Ok(()))?.is_some())
    }
}

impl Store {
    /// These are the job's files from now on.
    pub fn refresh_inputs(&mut self, job: JobId, files: &[FileEntry]) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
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
