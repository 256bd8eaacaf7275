//! Removes the jobs that a user names, without waiting for them to expire.

use std::collections::BTreeSet;

use anagrammer_proto::job::JobId;
use rusqlite::Connection;

use super::prune::{WITH_NEEDED, remove_job};
use super::sql::{Sql, from_json};
use super::{Error, JobSpec, Store};

impl Store {
    /// Removes all of these jobs, with their steps, or else none. Gives all that are gone. The pruner frees their room.
    pub fn remove(&mut self, named: &[JobId]) -> Result<Vec<JobId>, Error> {
        let db = self.db.transaction()?;
        let mut jobs = BTreeSet::from_iter(named.iter().copied());
        for id in named {
            jobs.extend(db.job_ids("SELECT id FROM jobs WHERE parent = ?", [id.0])?);
        }
        jobs.iter().try_for_each(|id| check_removable(&db, *id, &jobs))?;
        jobs.iter().try_for_each(|id| remove_job(&db, *id))?;
        // What only these have needed is needed no longer.
        let needed = db.job_ids(&format!("{WITH_NEEDED} SELECT id FROM needed"), [0])?;
        if let Some(id) = needed.into_iter().find(|id| jobs.contains(id)) {
            let sql = "SELECT job FROM dependencies JOIN jobs ON id = job WHERE after = ?
                       ORDER BY state IS NOT NULL, state = 'succeeded', job LIMIT 1";
            let later: u64 = db.value(sql, [id.0])?.unwrap_or_default();
            return Err(Error::Conflict(format!(
                "job {id} is kept, as job {later} comes after it, and it is still needed for a run or a retry; \
                 remove them together, once all are over"
            )));
        }
        db.commit()?;
        Ok(Vec::from_iter(jobs))
    }
}

/// `all` are the jobs that go together.
fn check_removable(db: &Connection, id: JobId, all: &BTreeSet<JobId>) -> Result<(), Error> {
    let sql = "SELECT state IS NULL, parent FROM jobs WHERE id = ?";
    let row = db.one(sql, [id.0], |row| <(bool, Option<u64>)>::try_from(row))?;
    let (is_open, parent) = row.ok_or_else(|| Error::no_job(id))?;
    let problem = if let Some(parent) = parent.filter(|parent| !all.contains(&JobId(*parent))) {
        format!("is a step of job {parent}, and goes with that one")
    } else if is_open {
        "is not over; cancel it first, or wait for it".into()
    } else if db.exists("SELECT 1 FROM notifications WHERE job = ?", [id.0])? {
        "is kept until its hooks have been called".into()
    } else if let Some(later) = resumed_from(db, id)? {
        format!("is kept, as job {later} may yet reuse its results")
    } else {
        return Ok(());
    };
    Err(Error::Conflict(format!("job {id} {problem}")))
}

/// An open job that resumes the same work.
fn resumed_from(db: &Connection, id: JobId) -> rusqlite::Result<Option<JobId>> {
    let sql = "SELECT id, spec FROM works JOIN jobs ON id = works.job JOIN specs ON id = specs.job
               WHERE work = (SELECT work FROM works WHERE job = ?1) AND id > ?1 AND state IS NULL
               AND owner = (SELECT owner FROM jobs WHERE id = ?1)";
    let later = db.all(sql, [id.0], |row| Ok(from_json::<JobSpec>(row, 1)?.is_gated.then_some(JobId(row.get(0)?))))?;
    Ok(later.into_iter().flatten().next())
}
