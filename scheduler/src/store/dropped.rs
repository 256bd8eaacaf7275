//! The table `dropped`: the members that an open job does not run, as they were withdrawn or as its last retry was
//! only for others.

use std::ops::Range;

use anagrammer_proto::api::Link;
use anagrammer_proto::job::JobId;
use rusqlite::{Connection, Result};

use super::sql::Sql;

/// These are the job's from now on.
pub(super) fn replace(db: &Connection, job: JobId, ranges: &[Range<u32>]) -> Result<()> {
    db.run("DELETE FROM dropped WHERE job = ?", [job.0])?;
    ranges.iter().try_for_each(|range| add(db, job, range))
}

/// None of these may be in it yet.
pub(super) fn add(db: &Connection, job: JobId, members: &Range<u32>) -> Result<()> {
    db.run("INSERT INTO dropped VALUES (?, ?, ?)", (job.0, members.start, members.end - 1)).map(drop)
}

/// Drops the members that an open-ended job has yet to get, of which the next would be `first`.
pub(super) fn add_members_to_come(db: &Connection, job: JobId, first: u32) -> Result<()> {
    db.run("REPLACE INTO dropped VALUES (?, ?, ?)", (job.0, first, Link::OPEN_END - 1)).map(drop)
}

/// How many of the job's `total` members there are in it.
pub(super) fn count(db: &Connection, job: JobId, total: u32) -> Result<u32> {
    let sql = "SELECT sum(last + 1 - first) FROM dropped WHERE job = ? AND first < ?";
    Ok(db.value(sql, (job.0, total))?.unwrap_or(0))
}

/// In order.
pub(super) fn of_job(db: &Connection, job: JobId) -> Result<Vec<Range<u32>>> {
    let sql = "SELECT first, last + 1 FROM dropped WHERE job = ? ORDER BY first";
    db.all(sql, [job.0], |row| Ok(row.get(0)?..row.get(1)?))
}

/// Whether the index is in one of these ranges, which are in order.
pub(super) fn contains(ranges: &[Range<u32>], index: u32) -> bool {
    let next = ranges.partition_point(|range| range.end <= index);
    ranges.get(next).is_some_and(|range| range.contains(&index))
}
