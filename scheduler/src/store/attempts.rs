//! The table `attempts`: a log of all attempts, with many to a row.
//!
//! A job's members are divided into blocks of consecutive indexes. A row has attempts of one block that ended in one
//! commit. So the faster results come, the less each costs, and finding a member's attempts reads one block at most.
//!
//! An attempt's cursor is its row's id times [`BLOCK`], plus its position in the row.

use std::ops::{ControlFlow, Range, RangeInclusive};

use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;
use rusqlite::{Connection, Result, Row};

use super::rows::AttemptRow;
use super::sql::{Sql, from_json, malformed, to_json};

/// The members in a block, and the most attempts in a row. It is part of the stored format.
const BLOCK: u32 = 256;
/// A row takes no further attempt once its results come to this.
const ROW_BYTES: usize = 64 << 10;

/// An attempt as it is read back.
pub(super) struct LoggedAttempt<R = Json> {
    /// Its place in the log. Later attempts of the same job have higher ones.
    pub cursor: u64,
    pub recorded: Time,
    /// It did not succeed, and a user has retried its member since.
    pub is_superseded: bool,
    pub row: AttemptRow<R>,
}

impl<R> LoggedAttempt<R> {
    /// Whether it is its member's one result.
    pub fn is_result(&self) -> bool {
        self.row.retry.is_none() && !self.is_superseded
    }
}

/// The indexes of the block that this member is in.
pub(super) fn block_of(member: u32) -> RangeInclusive<u32> {
    let first = member - member % BLOCK;
    first..=first + (BLOCK - 1)
}

/// Cuts a range of members where the log's blocks end.
pub(super) fn blocks(mut members: Range<u32>) -> impl Iterator<Item = RangeInclusive<u32>> {
    std::iter::from_fn(move || {
        let first = members.next()?;
        let last = (*block_of(first).end()).min(members.end - 1);
        members.start = last + 1;
        Some(first..=last)
    })
}

/// The attempts of one job.
#[derive(Clone, Copy)]
pub(super) struct AttemptLog<'a> {
    db: &'a Connection,
    job: JobId,
    /// Queries ask for `has_failures >=` this, which every row meets while it is false.
    only_failures: bool,
}

impl<'a> AttemptLog<'a> {
    pub fn of(db: &'a Connection, job: JobId) -> AttemptLog<'a> {
        AttemptLog { db, job, only_failures: false }
    }

    /// Makes [`Self::of_members`] and [`Self::next_block`] pass over rows that have only successes.
    pub fn failures(self) -> AttemptLog<'a> {
        AttemptLog { only_failures: true, ..self }
    }

    /// Each member's attempts must be in the order in which they ended.
    pub fn append(self, mut attempts: Vec<AttemptRow>, now: Time) -> Result<()> {
        attempts.sort_by_key(|attempt| attempt.member);
        for mut block in attempts.chunk_by(|a, b| a.member / BLOCK == b.member / BLOCK) {
            while !block.is_empty() {
                let (list, rest) = block.split_at(row_length(block));
                let first = list[0].member;
                let last = list[list.len() - 1].member;
                let has_failures = !list.iter().all(AttemptRow::has_succeeded);
                let row = (self.job.0, first, last, has_failures, now.0, to_json(&list));
                let sql =
                    "INSERT INTO attempts (job, first, last, has_failures, recorded, list) VALUES (?, ?, ?, ?, ?, ?)";
                self.db.run(sql, row)?;
                block = rest;
            }
        }
        Ok(())
    }

    /// From now on, only the successes among the attempts so far count.
    pub fn supersede(self) -> Result<usize> {
        let sql = "UPDATE jobs SET reopened_after = (SELECT coalesce(max(id), 0) FROM attempts WHERE job = ?1)
                   WHERE id = ?1";
        self.db.run(sql, [self.job.0])
    }

    /// From now on, the attempts so far of these members do not count. They are in order, and none has succeeded.
    /// Gives how many of them had a result.
    pub fn supersede_members(self, members: &[u32]) -> Result<usize> {
        let sql =
            "SELECT attempts.id, list FROM jobs CROSS JOIN attempts INDEXED BY attempts_by_member ON job = jobs.id
                   WHERE jobs.id = ? AND first BETWEEN ? AND ? AND has_failures AND attempts.id > reopened_after";
        let mut results = 0;
        for chosen in members.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            let block = block_of(chosen[0]);
            let read = |row: &Row| Ok((row.get::<_, u64>(0)?, from_json::<Vec<AttemptRow>>(row, 1)?));
            for (id, mut list) in self.db.all(sql, (self.job.0, block.start(), block.end()), read)? {
                for attempt in list.iter_mut().filter(|attempt| !attempt.superseded && chosen.contains(&attempt.member))
                {
                    attempt.superseded = true;
                    results += usize::from(attempt.retry.is_none());
                }
                self.db.run("UPDATE attempts SET list = ? WHERE id = ?", (to_json(&list), id))?;
            }
        }
        Ok(results)
    }

    /// All attempts so far have a cursor below this, and no later one has.
    pub fn end(self) -> Result<u64> {
        let last: Option<u64> = self.db.value("SELECT max(id) FROM attempts WHERE job = ?", [self.job.0])?;
        Ok(last.map_or(0, |id| (id + 1) * u64::from(BLOCK)))
    }

    /// The attempts of these members, by member and then oldest first.
    pub fn of_members(self, members: RangeInclusive<u32>) -> Result<Vec<LoggedAttempt>> {
        self.of_members_as(members, |list| serde_json::from_str(list))
    }

    /// The same, with a parser for each row's list.
    pub fn of_members_as<R>(
        self,
        members: RangeInclusive<u32>,
        parse: impl Fn(&str) -> serde_json::Result<Vec<AttemptRow<R>>>,
    ) -> Result<Vec<LoggedAttempt<R>>> {
        let sql = "SELECT attempts.id, recorded, attempts.id <= reopened_after, list
                   FROM jobs CROSS JOIN attempts INDEXED BY attempts_by_member ON job = jobs.id
                   WHERE jobs.id = ? AND first BETWEEN ? AND ? AND last >= ? AND has_failures >= ?";
        let block = block_of(*members.start());
        let parameters = (self.job.0, block.start(), members.end(), members.start(), self.only_failures);
        let mut attempts = Vec::new();
        self.db.all(sql, parameters, |row| {
            attempts.extend(read_row(row, &parse)?.filter(|attempt| members.contains(&attempt.row.member)));
            Ok(())
        })?;
        attempts.sort_unstable_by_key(|attempt| (attempt.row.member, attempt.cursor));
        Ok(attempts)
    }

    /// The members from `from` on of the first block in which any of those may have an attempt.
    pub fn next_block(self, from: u32) -> Result<Option<RangeInclusive<u32>>> {
        let sql = "SELECT first FROM attempts WHERE job = ? AND first >= ? AND last >= ? AND has_failures >= ?
                   ORDER BY first LIMIT 1";
        let first: Option<u32> = self.db.value(sql, (self.job.0, block_of(from).start(), from, self.only_failures))?;
        Ok(first.map(|first| first.max(from)..=*block_of(first).end()))
    }

    /// Visits the attempts after a cursor, in the order stored. The cursor 0 is before all.
    pub fn scan(self, after: u64, mut visit: impl FnMut(LoggedAttempt) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut query = self.db.prepare_cached(
            "SELECT attempts.id, recorded, attempts.id <= reopened_after, list
             FROM jobs CROSS JOIN attempts INDEXED BY attempts_in_order ON job = jobs.id
             WHERE jobs.id = ? AND attempts.id >= ? ORDER BY attempts.id",
        )?;
        let mut rows = query.query((self.job.0, after / u64::from(BLOCK)))?;
        while let Some(row) = rows.next()? {
            for attempt in read_row(row, |list| serde_json::from_str(list))?.filter(|attempt| attempt.cursor > after) {
                if visit(attempt)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Visits all attempts, in the order stored.
    pub fn for_each(self, mut visit: impl FnMut(LoggedAttempt) -> Result<()>) -> Result<()> {
        self.scan(0, |attempt| visit(attempt).map(ControlFlow::Continue))
    }
}

/// How many of these attempts go into the next row.
fn row_length(attempts: &[AttemptRow]) -> usize {
    let mut bytes = 0;
    let has_room = |attempt: &&AttemptRow| {
        let is_full = bytes >= ROW_BYTES;
        bytes += attempt.result.text().len();
        !is_full
    };
    attempts.iter().take(BLOCK as usize).take_while(has_room).count()
}

fn read_row<R>(
    row: &Row,
    parse: impl Fn(&str) -> serde_json::Result<Vec<AttemptRow<R>>>,
) -> Result<impl Iterator<Item = LoggedAttempt<R>>> {
    let first_cursor = row.get::<_, u64>(0)? * u64::from(BLOCK);
    let recorded = Time(row.get(1)?);
    let is_before_retry: bool = row.get(2)?;
    let list = parse(row.get_ref(3)?.as_str()?).map_err(|error| malformed(3, error))?;
    Ok((first_cursor..).zip(list).map(move |(cursor, row)| {
        let is_superseded = row.superseded || (is_before_retry && !row.has_succeeded());
        LoggedAttempt { cursor, recorded, is_superseded, row }
    }))
}
