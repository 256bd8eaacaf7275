//! Removes old jobs, and the input files that no job uses any more.

use std::fs;
use std::time::{Duration, Instant};

use anagrammer_proto::time::Time;

use super::{Sql, Store};

/// Scheduling waits while this runs, so a backlog is cleared a slice at a time.
const SLICE: Duration = Duration::from_millis(50);
/// A file is uploaded before the job that names it is submitted.
const UPLOAD_GRACE: Duration = Duration::from_secs(3600);

impl Store {
    /// Removes jobs that ended longer ago than `keep`. Says whether there are more to remove.
    pub fn prune_jobs(&mut self, keep: Duration) -> rusqlite::Result<bool> {
        let (db, began) = (self.connection.transaction()?, Instant::now());
        let cutoff = (Time::now() - (Time(0) + keep)).as_micros() as u64;
        let mut old =
            db.job_ids("SELECT id FROM jobs WHERE ended < ? AND id NOT IN (SELECT job FROM notifications) ORDER BY ended LIMIT 1000", [cutoff])?;
        let any = !old.is_empty();
        let mut removed = 0;
        for job in old.iter().take_while(|_| began.elapsed() < SLICE) {
            for table in ["specs", "items", "dependencies", "inputs", "attempts"] {
                db.run(&format!("DELETE FROM {table} WHERE job = ?"), [job.0])?;
            }
            removed += db.run("DELETE FROM jobs WHERE id = ?", [job.0])?;
        }
        db.commit()?;
        old.drain(..removed).for_each(|job| _ = fs::remove_dir_all(self.folder.job(job)));
        Ok(any)
    }

    pub fn prune_blobs(&self) -> anyhow::Result<()> {
        for entry in fs::read_dir(self.folder.blobs())?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_old = entry
                .metadata()
                .and_then(|metadata| metadata.modified())
                .is_ok_and(|at| at.elapsed().unwrap_or_default() > UPLOAD_GRACE);
            if is_old && self.connection.one("SELECT 1 FROM inputs WHERE blob = ?", [name], |_| Ok(()))?.is_none() {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
