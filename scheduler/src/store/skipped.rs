//! The table `skipped`: the members that do not run, as something that they need has not succeeded.
//!
//! A job that is skipped as a whole has no rows.

use anagrammer_proto::job::{JobId, Member};
use rusqlite::{Connection, Result};

use super::sql::Sql;
use crate::core::{Cause, Skip};

pub(super) fn insert(db: &Connection, job: JobId, Skip { members, cause }: &Skip) -> Result<()> {
    let member = match cause {
        Cause::Job(_) => None,
        Cause::Member(member) | Cause::Pairwise(member) => Some(member.index),
    };
    let row = (job.0, members.start, members.end, cause.job().0, member, matches!(cause, Cause::Pairwise(_)));
    db.run("INSERT INTO skipped VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
}

/// These are the job's from now on.
pub(super) fn replace(db: &Connection, job: JobId, skips: &[Skip]) -> Result<()> {
    db.run("DELETE FROM skipped WHERE job = ?", [job.0])?;
    skips.iter().try_for_each(|skip| insert(db, job, skip))
}

/// The first `limit`, in order.
pub(super) fn of_job(db: &Connection, job: JobId, limit: u32) -> Result<Vec<Skip>> {
    let sql = "SELECT start, end, for_job, for_member, pairwise FROM skipped WHERE job = ? ORDER BY start LIMIT ?";
    db.all(sql, (job.0, limit), |row| {
        let earlier = JobId(row.get(2)?);
        let cause = match (row.get(3)?, row.get(4)?) {
            (None, _) => Cause::Job(earlier),
            (Some(index), false) => Cause::Member(Member::new(earlier, index)),
            (Some(index), true) => Cause::Pairwise(Member::new(earlier, index)),
        };
        Ok(Skip { members: row.get(0)?..row.get(1)?, cause })
    })
}

/// How many of the job's `total` members there are in it.
pub(super) fn count(db: &Connection, job: JobId, total: u32) -> Result<u32> {
    let sql = "SELECT sum(end - start) FROM skipped WHERE job = ? AND start < ?";
    Ok(db.value(sql, (job.0, total))?.unwrap_or(0))
}
