//! The table `assignments`: which lease has which members.
//!
//! A row holds a block of a job's consecutive members. A commit reads and writes each block that it touches once,
//! however many of the block's members change hands.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::lease::{ExecutorId, LeaseId};
use anagrammer_proto::time::Time;
use prost::Message;
use rusqlite::types::Type;
use rusqlite::{Connection, Params, Result, Row};

use super::rows::{BlockRow, RangeRow};
use super::sql::Sql;

/// The members in a block. It is part of the stored format.
const BLOCK: u32 = 64;

/// Who has a member.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Holder {
    pub executor: ExecutorId,
    pub lease: LeaseId,
    /// When the member was sent. It starts within moments, as one that is kept waiting comes back.
    pub since: Time,
}

impl From<&RangeRow> for Holder {
    fn from(range: &RangeRow) -> Holder {
        Holder { executor: ExecutorId(range.executor), lease: LeaseId(range.lease), since: Time(range.since) }
    }
}

/// Every member that a lease has, in order.
pub(super) fn all(db: &Connection) -> Result<Vec<(Member, Holder)>> {
    query(db, "SELECT job, ranges FROM assignments ORDER BY job, block", [])
}

/// The same for one job.
pub(super) fn of_job(db: &Connection, job: JobId) -> Result<Vec<(Member, Holder)>> {
    query(db, "SELECT job, ranges FROM assignments WHERE job = ? ORDER BY block", [job.0])
}

pub(super) fn holder(db: &Connection, member: Member) -> Result<Option<Holder>> {
    let block = block_with(db, member)?;
    Ok(block.into_iter().find(|(held, _)| *held == member).map(|(_, holder)| holder))
}

/// The job's members that run, each with its holder. A lease runs its first member; the others were only sent ahead.
pub(super) fn running(db: &Connection, job: JobId) -> Result<BTreeMap<u32, Holder>> {
    let mut by_lease = BTreeMap::new();
    db.all("SELECT ranges FROM assignments WHERE job = ? ORDER BY block", [job.0], |row| {
        for range in read_ranges(row, 0)? {
            by_lease.entry(range.lease).or_insert((range.first, Holder::from(&range)));
        }
        Ok(())
    })?;
    Ok(by_lease.into_values().collect())
}

/// The jobs that have the member which some lease was sent first.
pub(super) fn running_jobs(db: &Connection) -> Result<BTreeSet<JobId>> {
    let mut by_lease = BTreeMap::new();
    db.all("SELECT job, ranges FROM assignments", [], |row| {
        let job = JobId(row.get(0)?);
        for range in read_ranges(row, 1)? {
            let first = by_lease.entry(range.lease).or_insert((range.since, job));
            *first = (range.since, job).min(*first);
        }
        Ok(())
    })?;
    Ok(by_lease.into_values().map(|(_, job)| job).collect())
}

/// The changes of one commit, in memory until they are written.
pub(super) struct Changes<'a> {
    db: &'a Connection,
    /// The holder of each member of the blocks that have been touched, by each block's first member.
    blocks: BTreeMap<Member, Vec<Option<Holder>>>,
}

impl<'a> Changes<'a> {
    pub fn new(db: &'a Connection) -> Changes<'a> {
        Changes { db, blocks: BTreeMap::new() }
    }

    pub fn set(&mut self, member: Member, holder: Option<Holder>) -> Result<()> {
        let position = |member: Member| (member.index % BLOCK) as usize;
        let holders = match self.blocks.entry(Member::new(member.job, member.index - member.index % BLOCK)) {
            Entry::Occupied(block) => block.into_mut(),
            Entry::Vacant(block) => {
                let mut holders = vec![None; BLOCK as usize];
                for (held, holder) in block_with(self.db, member)? {
                    holders[position(held)] = Some(holder);
                }
                block.insert(holders)
            }
        };
        holders[position(member)] = holder;
        Ok(())
    }

    pub fn write(self) -> Result<()> {
        for (Member { job, index: start }, holders) in self.blocks {
            let mut ranges = Vec::new();
            let mut offset = 0;
            for run in holders.chunk_by(|a, b| a == b) {
                let count = run.len() as u32;
                if let Some(Holder { executor, lease, since }) = run[0] {
                    let first = start + offset;
                    ranges.push(RangeRow { first, count, executor: executor.0, lease: lease.0, since: since.0 });
                }
                offset += count;
            }
            if ranges.is_empty() {
                self.db.run("DELETE FROM assignments WHERE job = ? AND block = ?", (job.0, start / BLOCK))?;
            } else {
                let row = (job.0, start / BLOCK, BlockRow { ranges }.encode_to_vec());
                self.db.run("REPLACE INTO assignments (job, block, ranges) VALUES (?, ?, ?)", row)?;
            }
        }
        Ok(())
    }
}

fn block_with(db: &Connection, member: Member) -> Result<Vec<(Member, Holder)>> {
    query(db, "SELECT job, ranges FROM assignments WHERE job = ? AND block = ?", (member.job.0, member.index / BLOCK))
}

fn query(db: &Connection, sql: &str, parameters: impl Params) -> Result<Vec<(Member, Holder)>> {
    let mut held = Vec::with_capacity(BLOCK as usize);
    db.all(sql, parameters, |row| {
        let job = JobId(row.get(0)?);
        for range in read_ranges(row, 1)? {
            let holder = Holder::from(&range);
            held.extend((range.first..range.first + range.count).map(|index| (Member::new(job, index), holder)));
        }
        Ok(())
    })?;
    Ok(held)
}

fn read_ranges(row: &Row, column: usize) -> Result<Vec<RangeRow>> {
    match BlockRow::decode(row.get_ref(column)?.as_blob()?) {
        Ok(block) => Ok(block.ranges),
        Err(error) => Err(rusqlite::Error::FromSqlConversionFailure(column, Type::Blob, error.into())),
    }
}
