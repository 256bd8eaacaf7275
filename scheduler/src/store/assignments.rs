//! The table `assignments`: which lease has which members, as ranges.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use rusqlite::{Connection, Result, Row};

use super::sql::Sql;

/// Consecutive members of one job that one lease has.
pub(super) struct Assignment {
    pub job: JobId,
    pub members: RangeInclusive<u32>,
    pub executor: ExecutorId,
    pub lease: LeaseId,
}

impl Assignment {
    pub fn insert(&self, db: &Connection) -> Result<usize> {
        let row = (self.job.0, self.members.end(), self.members.start(), self.executor.0, self.lease.0);
        db.run("INSERT INTO assignments (job, last, first, executor, lease) VALUES (?, ?, ?, ?, ?)", row)
    }

    fn read(row: &Row) -> Result<Assignment> {
        Ok(Assignment {
            job: JobId(row.get(0)?),
            members: row.get(2)?..=row.get(1)?,
            executor: ExecutorId(row.get(3)?),
            lease: LeaseId(row.get(4)?),
        })
    }
}

/// In order of job and member.
pub(super) fn all(db: &Connection) -> Result<Vec<Assignment>> {
    db.all("SELECT * FROM assignments ORDER BY job, last", [], Assignment::read)
}

/// In order of member.
pub(super) fn of_job(db: &Connection, job: JobId) -> Result<Vec<Assignment>> {
    db.all("SELECT * FROM assignments WHERE job = ? ORDER BY last", [job.0], Assignment::read)
}

pub(super) fn of_member(db: &Connection, member: Member) -> Result<Option<Assignment>> {
    let sql = "SELECT * FROM assignments WHERE job = ? AND last >= ? ORDER BY last LIMIT 1";
    let next = db.one(sql, (member.job.0, member.index), Assignment::read)?;
    Ok(next.filter(|assignment| assignment.members.contains(&member.index)))
}

/// The job's members that run, each with its host. A lease runs its first member; the others were only sent ahead.
pub(super) fn running(db: &Connection, job: JobId) -> Result<BTreeMap<u32, String>> {
    let sql = "SELECT min(first), host FROM assignments JOIN executors ON id = executor WHERE job = ? GROUP BY lease";
    Ok(BTreeMap::from_iter(db.all(sql, [job.0], |row| row.try_into())?))
}

/// Takes these members from their leases, if they have any.
pub(super) fn release(db: &Connection, mut members: Vec<Member>) -> Result<()> {
    if members.is_empty() {
        return Ok(());
    }
    members.sort_unstable();
    members.dedup();
    let mut delete =
        db.prepare_cached("DELETE FROM assignments WHERE job = ?1 AND last BETWEEN ?2 AND ?3 AND first >= ?2")?;
    for run in members.chunk_by(|a, b| a.job == b.job && a.index + 1 == b.index) {
        let Member { job, index: first } = run[0];
        let last = run[run.len() - 1].index;
        // Slow members have a row each, and then this is all it takes.
        if delete.execute((job.0, first, last))? < run.len() {
            split_before(db, Member::new(job, first))?;
            split_before(db, Member::new(job, last + 1))?;
            delete.execute((job.0, first, last))?;
        }
    }
    Ok(())
}

/// Makes the member the first of its range.
fn split_before(db: &Connection, member: Member) -> Result<()> {
    let Some(assignment) = of_member(db, member)? else { return Ok(()) };
    let (first, last) = assignment.members.clone().into_inner();
    if first < member.index {
        db.run("UPDATE assignments SET first = ? WHERE job = ? AND last = ?", (member.index, member.job.0, last))?;
        Assignment { members: first..=member.index - 1, ..assignment }.insert(db)?;
    }
    Ok(())
}
