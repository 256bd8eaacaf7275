//! The table `works`, by which a resumed job finds the earlier jobs of the same work, and reading their results.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::Path;

use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;
use rusqlite::Connection;

use super::attempts::{AttemptLog, LoggedAttempt, block_of};
use super::sql::Sql;
use super::{Error, JobSpec, Reader, Store, prune};

/// How far back a resumed job looks.
const MAX_EARLIER_JOBS: u32 = 1000;

/// An earlier job whose results may be of use.
pub struct EarlierWork {
    /// Its id.
    pub job: JobId,
    /// Only its results from this cursor on count.
    pub since: u64,
    /// False if it was stored without the hash of its work, which may therefore be another.
    pub is_hashed: bool,
}

/// A member's result.
#[derive(Clone)]
pub struct StoredResult {
    /// Whether it is a success.
    pub has_succeeded: bool,
    /// Where it ran.
    pub host: String,
    /// As the executor sent it.
    pub report: Json,
    /// When it was stored.
    pub recorded: Time,
}

/// Notes which work the job does from now on. Its results so far, if it has any, are not of that work.
pub(super) fn note_work(db: &Connection, job: JobId, spec: &JobSpec) -> rusqlite::Result<()> {
    let Some(work) = spec.work_hash() else { return remove(db, job) };
    db.run("REPLACE INTO works VALUES (?, ?, ?, NULL)", (job.0, work, AttemptLog::of(db, job).end()?)).map(drop)
}

/// The same for a job that keeps its items, and whose work may be what it was.
pub(super) fn note_change(db: &Connection, job: JobId, spec: &JobSpec) -> rusqlite::Result<()> {
    let is_same = db.exists("SELECT 1 FROM works WHERE job = ? AND work = ?", (job.0, spec.work_hash()))?;
    if is_same { Ok(()) } else { note_work(db, job, spec) }
}

pub(super) fn remove(db: &Connection, job: JobId) -> rusqlite::Result<()> {
    db.run("DELETE FROM works WHERE job = ?", [job.0]).map(drop)
}

impl Reader {
    /// Its owner's jobs before this one that did the same work, newest first, and if asked those that may have.
    pub fn earlier_works(&self, job: JobId, with_unhashed: bool) -> Result<Vec<EarlierWork>, Error> {
        let sql = "SELECT job, since FROM works JOIN jobs ON id = job
                   WHERE work = (SELECT work FROM works WHERE job = ?1) AND job < ?1
                   AND +owner = (SELECT owner FROM jobs WHERE id = ?1)
                   ORDER BY job DESC LIMIT ?2";
        let mut earlier = self.db.all(sql, (job.0, MAX_EARLIER_JOBS), |row| {
            Ok(EarlierWork { job: JobId(row.get(0)?), since: row.get(1)?, is_hashed: true })
        })?;
        if with_unhashed {
            // Every job has a hash from some point on.
            let sql = "SELECT id FROM jobs WHERE id < (SELECT min(job) FROM works) ORDER BY id DESC LIMIT ?";
            let jobs = self.db.job_ids(sql, [MAX_EARLIER_JOBS])?;
            earlier.extend(jobs.into_iter().map(|job| EarlierWork { job, since: 0, is_hashed: false }));
        }
        Ok(earlier)
    }

    /// The jobs before `first` that have this name, newest first.
    pub fn namesakes(&self, name: &str, first: JobId) -> Result<Vec<JobId>, Error> {
        let sql = "SELECT id FROM jobs WHERE name = ? AND id < ? ORDER BY id DESC LIMIT ?";
        Ok(self.db.job_ids(sql, (name, first.0, MAX_EARLIER_JOBS))?)
    }

    /// When the job was submitted.
    pub fn submitted(&self, job: JobId) -> Result<Time, Error> {
        self.db.value("SELECT submitted FROM jobs WHERE id = ?", [job.0])?.map(Time).ok_or_else(|| Error::no_job(job))
    }

    /// Visits the results that the job had by the time `until`, from a cursor on, with their members' indexes.
    pub fn each_result(
        &self,
        job: JobId,
        since: u64,
        until: Time,
        mut visit: impl FnMut(u32, StoredResult),
    ) -> Result<(), Error> {
        Ok(AttemptLog::of(&self.db, job).scan(since.saturating_sub(1), |attempt| {
            if attempt.is_result() && attempt.recorded <= until {
                visit(attempt.row.member, stored_result(attempt));
            }
            Ok(ControlFlow::Continue(()))
        })?)
    }

    /// The results of this member and of those that are stored with it, by index.
    pub fn results_near(&self, job: JobId, index: u32) -> Result<HashMap<u32, StoredResult>, Error> {
        let attempts = AttemptLog::of(&self.db, job).of_members(block_of(index))?.into_iter();
        let results = attempts.filter(LoggedAttempt::is_result);
        Ok(results.map(|attempt| (attempt.row.member, stored_result(attempt))).collect())
    }

    /// Visits the results of these members, with their indexes.
    pub fn each_result_of(
        &self,
        job: JobId,
        mut members: Range<u32>,
        mut visit: impl FnMut(u32, StoredResult),
    ) -> Result<(), Error> {
        while !members.is_empty() {
            let last = (members.end - 1).min(*block_of(members.start).end());
            let attempts = AttemptLog::of(&self.db, job).of_members(members.start..=last)?;
            for attempt in attempts.into_iter().filter(LoggedAttempt::is_result) {
                visit(attempt.row.member, stored_result(attempt));
            }
            members.start = last + 1;
        }
        Ok(())
    }

    /// What [`Store::note_shared_outputs`] was given.
    pub fn shared_outputs(&self, job: JobId) -> Result<Option<String>, Error> {
        Ok(self.db.value("SELECT shared_outputs FROM works WHERE job = ?", [job.0])?)
    }

    /// Writes a copy of the database to a new file.
    pub fn copy_to(&self, file: &Path) -> Result<(), Error> {
        Ok(self.db.execute("VACUUM INTO CAST(? AS TEXT)", [file.as_os_str().as_encoded_bytes()]).map(drop)?)
    }
}

fn stored_result(LoggedAttempt { row, recorded, .. }: LoggedAttempt) -> StoredResult {
    StoredResult { has_succeeded: row.has_succeeded(), host: row.host.into(), report: row.result, recorded }
}

impl Store {
    /// Keeps the record of a job's shared outputs, which the store does not read.
    pub fn note_shared_outputs(&mut self, job: JobId, record: &str) -> rusqlite::Result<()> {
        self.db.run("UPDATE works SET shared_outputs = ? WHERE job = ?", (record, job.0)).map(drop)
    }

    /// Removes those of these jobs that are over.
    pub fn remove_jobs(&mut self, jobs: &[JobId]) -> rusqlite::Result<()> {
        let transaction = self.db.transaction()?;
        for job in jobs {
            if transaction.exists("SELECT 1 FROM jobs WHERE id = ? AND state IS NOT NULL", [job.0])? {
                prune::remove_job(&transaction, *job)?;
            }
        }
        transaction.commit()
    }
}
