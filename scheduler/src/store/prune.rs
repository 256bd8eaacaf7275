//! Removes old jobs. Scheduling waits while the database is written, so that is done a slice at a time.

use std::fs;
use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_unix::folders::entries;
use rusqlite::Connection;

use super::sql::Sql;
use super::{Error, Reader, StateFolder, Store, dependencies, dropped, skipped};

const SLICE: Duration = Duration::from_millis(20);
const JOBS_AT_ONCE: usize = 1000;
/// Each removes a few of a job's rows from a table in which it can have very many.
const REMOVALS: [&str; 5] = [
    "DELETE FROM outputs WHERE job = ?1 AND path IN (SELECT path FROM outputs WHERE job = ?1 LIMIT ?2)",
    "DELETE FROM returned WHERE job = ?1 AND blob IN (SELECT blob FROM returned WHERE job = ?1 LIMIT ?2)",
    "DELETE FROM attempts WHERE id IN (SELECT id FROM attempts WHERE job = ?1 LIMIT ?2)",
    "DELETE FROM inputs WHERE job = ?1 AND path IN (SELECT path FROM inputs WHERE job = ?1 LIMIT ?2)",
    "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE job = ?1 LIMIT ?2)",
];
const ROWS_AT_ONCE: usize = 100;
/// Defines `needed`: the jobs that are needed by those which are open, or which ended at `?1` or later.
///
/// An open job may find its inputs among the files of those that it comes after. One that can be retried still needs
/// those that have left files, and those at the other end of its links.
pub(super) const WITH_NEEDED: &str = "WITH RECURSIVE needed(id) AS (
    SELECT after FROM dependencies JOIN jobs ON id = job
    WHERE state IS NULL OR (state != 'succeeded' AND ended >= ?1 AND (
        awaited = 'links' OR EXISTS (SELECT 1 FROM links WHERE links.job = jobs.id)
        OR EXISTS (SELECT 1 FROM outputs WHERE outputs.job = after)
    ))
    UNION SELECT after FROM dependencies JOIN needed ON job = id
)";

impl Store {
    /// Some of the jobs that ended longer ago than `keep`, oldest first. A step stays as long as its parent.
    pub fn expired_jobs(&self, keep: Duration, is_in_use: impl Fn(JobId) -> bool) -> rusqlite::Result<Vec<JobId>> {
        let cutoff = (Time::now() - (Time(0) + keep)).as_micros() as u64;
        let mut query = self.db.prepare_cached(&format!(
            "{WITH_NEEDED} SELECT id FROM jobs WHERE ended < ?1 AND id NOT IN (SELECT job FROM notifications)
               AND id NOT IN needed AND NOT EXISTS (SELECT 1 FROM jobs AS other WHERE other.id = jobs.parent)
               ORDER BY ended",
        ))?;
        let ids = query.query_map([cutoff], |row| row.get(0).map(JobId))?;
        ids.filter(|id| !id.as_ref().is_ok_and(|id| is_in_use(*id))).take(JOBS_AT_ONCE).collect()
    }

    /// Does one slice of removing these jobs, and those that earlier slices began on. Gives the jobs that are wholly
    /// gone from the database, and says whether there is more to do.
    pub fn prune_jobs(&mut self, expired: &[JobId]) -> rusqlite::Result<(Vec<JobId>, bool)> {
        let db = self.db.transaction()?;
        let until = Instant::now() + SLICE;
        let mut begun = db.job_ids("SELECT job FROM pruned LIMIT ?", [JOBS_AT_ONCE as u32])?.into_iter();
        let mut expired = expired.iter().copied();
        let mut gone = Vec::new();
        while Instant::now() < until {
            let Some(job) = begun.next().or_else(|| expired.next()) else {
                // Those that are gone may have left steps.
                let may_be_more = !gone.is_empty();
                return db.commit().map(|()| (gone, may_be_more));
            };
            remove_job(&db, job)?;
            if remove_rows(&db, job, until)? {
                db.run("DELETE FROM pruned WHERE job = ?", [job.0])?;
                gone.push(job);
            }
        }
        db.commit().map(|()| (gone, true))
    }
}

/// The job is gone at once. Its many rows follow in [`Store::prune_jobs`].
pub(super) fn remove_job(db: &Connection, job: JobId) -> rusqlite::Result<()> {
    db.run(
        "DELETE FROM environments WHERE hash = (SELECT environment FROM specs WHERE job = ?1)
         AND NOT EXISTS (SELECT 1 FROM specs WHERE environment = hash AND job != ?1)",
        [job.0],
    )?;
    db.run("DELETE FROM specs WHERE job = ?", [job.0])?;
    dependencies::remove(db, job)?;
    super::reuse::remove(db, job)?;
    skipped::replace(db, job, &[])?;
    db.run("DELETE FROM feeders WHERE job = ?", [job.0])?;
    dropped::replace(db, job, &[])?;
    db.run("DELETE FROM jobs WHERE id = ?", [job.0])?;
    db.run("INSERT OR IGNORE INTO pruned VALUES (?)", [job.0]).map(drop)
}

/// Says whether it removed them all in time.
fn remove_rows(db: &Connection, job: JobId, until: Instant) -> rusqlite::Result<bool> {
    for sql in REMOVALS {
        while db.run(sql, (job.0, ROWS_AT_ONCE))? >= ROWS_AT_ONCE {
            if Instant::now() > until {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Reader {
    /// Removes the folders of jobs that are gone.
    pub fn remove_stray_folders(&self, folder: &StateFolder) -> Result<(), Error> {
        for entry in entries(&folder.jobs()) {
            let Some(job) = entry.file_name().to_str().and_then(|name| name.parse::<u64>().ok()) else { continue };
            // A job that is being added has files before it has a row, and an id above all that were given.
            let sql = "SELECT 1 FROM sqlite_sequence
                       WHERE name = 'jobs' AND seq >= ?1 AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = ?1)";
            if self.db.exists(sql, [job])? {
                _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}
