//! The table `items`: each job's list of items, in parts.

use anagrammer_proto::job::JobId;
use anagrammer_spec::units::IndexRange;
use rusqlite::Connection;

use super::rows::ItemsRow;
use super::sql::{Sql, from_json, to_json};
use super::{Error, Reader};
use crate::core::{Items, List};

const ITEMS_PER_ROW: usize = 1024;

/// Adds to the job's list, which has `first` items so far.
pub(super) fn append(db: &Connection, job: JobId, first: u32, items: &List) -> rusqlite::Result<()> {
    for start in (0..items.len()).step_by(ITEMS_PER_ROW) {
        let part = Vec::from_iter((start..).map_while(|index| items.get(index)).take(ITEMS_PER_ROW));
        db.run("INSERT INTO items VALUES (?, ?, ?)", (job.0, first + start, to_json(&part)))?;
    }
    Ok(())
}

/// All the job's items, given the row that says of what sort they are.
pub(super) fn load(db: &Connection, job: JobId, row: ItemsRow) -> rusqlite::Result<Items> {
    let mut items = Items::from(row);
    if let Items::List(list) = &mut items {
        db.all("SELECT list FROM items WHERE job = ? ORDER BY first", [job.0], |row| {
            from_json::<Vec<String>>(row, 0).map(|part| list.extend(part))
        })?;
    }
    Ok(items)
}

/// Looks up one job's items, with one part of its list in memory at a time.
pub(super) struct ItemReader<'a> {
    db: &'a Connection,
    job: JobId,
    row: ItemsRow,
    /// The index of the part's first item.
    first: u32,
    part: Vec<String>,
}

impl<'a> ItemReader<'a> {
    pub fn new(db: &'a Connection, job: JobId) -> Result<ItemReader<'a>, Error> {
        let row = db.one("SELECT items FROM specs WHERE job = ?", [job.0], |row| from_json(row, 0))?;
        Ok(ItemReader { db, job, row: row.ok_or_else(|| Error::no_job(job))?, first: 0, part: Vec::new() })
    }

    /// `None` past the end of a list, and for a job that has no items.
    pub fn get(&mut self, index: u32) -> rusqlite::Result<Option<String>> {
        if !matches!(self.row, ItemsRow::List) {
            return Ok(Items::from(self.row).get(index).map(String::from));
        }
        if !(self.first..self.first + self.part.len() as u32).contains(&index) {
            let sql = "SELECT first, list FROM items WHERE job = ? AND first <= ? ORDER BY first DESC LIMIT 1";
            let found = self.db.one(sql, (self.job.0, index), |row| Ok((row.get(0)?, from_json(row, 1)?)))?;
            (self.first, self.part) = found.unwrap_or_default();
        }
        Ok(self.part.get((index - self.first) as usize).cloned())
    }

    /// The first `limit` indexes, from `from` on, of the members that have this item.
    pub fn find(&mut self, item: &str, from: u32, limit: u32) -> rusqlite::Result<Vec<u32>> {
        let mut indexes = Vec::new();
        match self.row {
            ItemsRow::None => {}
            ItemsRow::Range { first, step, count, width } => {
                indexes.extend(IndexRange { first, step, count, width }.position(item).filter(|index| *index >= from));
            }
            ItemsRow::List => {
                let mut index = from;
                while indexes.len() < limit as usize
                    && let Some(candidate) = self.get(index)?
                {
                    indexes.extend((candidate == item).then_some(index));
                    index += 1;
                }
            }
        }
        Ok(indexes)
    }
}

impl Reader {
    /// All the job's items.
    pub fn items(&self, job: JobId) -> Result<Items, Error> {
        Ok(load(&self.db, job, ItemReader::new(&self.db, job)?.row)?)
    }

    /// Up to `limit` of the job's items, from the index `first` on.
    pub fn items_from(&self, job: JobId, first: u32, limit: u32) -> Result<Vec<String>, Error> {
        let mut items = ItemReader::new(&self.db, job)?;
        let total: u32 = self.db.value("SELECT total FROM jobs WHERE id = ?", [job.0])?.unwrap_or(0);
        let indexes = (first..total).take(limit as usize);
        Ok(indexes.filter_map(|index| items.get(index).transpose()).collect::<rusqlite::Result<_>>()?)
    }
}
