//! The files that travel with each job.

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use rusqlite::Connection;

use super::{Error, Reader, Sql};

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

    pub fn has_input(&self, job: JobId, blob: &str) -> Result<bool, Error> {
        Ok(self.0.one("SELECT 1 FROM inputs WHERE blob = ? AND job = ?", (blob, job.0), |_| Ok(()))?.is_some())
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
