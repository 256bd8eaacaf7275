//! The table `feeders`: the steps whose outputs become a job's items as they come.

use std::ops::ControlFlow;

use anagrammer_proto::job::JobId;
use rusqlite::Connection;

use super::attempts::AttemptLog;
use super::sql::Sql;
use super::{Error, Output, Reader};

/// A page takes no further member's outputs once it has this many, or this many members.
const PAGE: usize = 4096;

/// Some of a job's outputs, in the order in which their members succeeded.
pub struct OutputPage {
    /// All those of each member that it has.
    pub outputs: Vec<Output>,
    /// Where the next page starts.
    pub cursor: u64,
    /// Whether there may be more already.
    pub has_more: bool,
}

pub(super) fn add(db: &Connection, job: JobId, feeder: JobId) -> rusqlite::Result<()> {
    db.run("INSERT OR IGNORE INTO feeders VALUES (?, ?)", (job.0, feeder.0)).map(drop)
}

impl Reader {
    /// The steps that feed this job.
    pub fn feeders(&self, job: JobId) -> Result<Vec<JobId>, Error> {
        Ok(self.db.job_ids("SELECT feeder FROM feeders WHERE job = ?", [job.0])?)
    }

    /// The jobs that are to be fed now.
    pub fn hungry_jobs(&self) -> Result<Vec<JobId>, Error> {
        let sql = "SELECT DISTINCT job FROM feeders CROSS JOIN jobs ON id = job
                   WHERE state IS NULL AND stopped IS NULL AND open_ended";
        Ok(self.db.job_ids(sql, [])?)
    }

    /// The outputs of the members that have succeeded after a cursor. The cursor 0 is before all.
    pub fn outputs_after(&self, job: JobId, cursor: u64) -> Result<OutputPage, Error> {
        let mut succeeded = Vec::new();
        AttemptLog::of(&self.db, job).scan(cursor, |attempt| {
            succeeded.extend(attempt.row.has_succeeded().then_some((attempt.cursor, attempt.row.member)));
            Ok(if succeeded.len() == PAGE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let mut page = OutputPage { outputs: Vec::new(), cursor, has_more: succeeded.len() == PAGE };
        for (cursor, member) in succeeded {
            if page.outputs.len() >= PAGE {
                page.has_more = true;
                break;
            }
            page.outputs.extend(self.outputs_of(job, member..member + 1, u32::MAX)?);
            page.cursor = cursor;
        }
        Ok(page)
    }
}
