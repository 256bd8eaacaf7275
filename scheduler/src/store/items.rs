//! The table `items`: each job's list of items, in parts.

use std::sync::Arc;

use anagrammer_proto::job::JobId;
use anagrammer_proto::row::Row;
use anagrammer_spec::items::{Array, Grid, Product};
use anagrammer_spec::units::IndexRange;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, from_json, to_json};
use super::{Error, Reader};
use crate::core::{Items, List};

const ITEMS_PER_ROW: usize = 1024;

/// The column `specs.items`: what tells a job's members apart. This is part of the stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ItemsRow {
    None,
    Range(RangeRow),
    Array {
        ranges: Vec<RangeRow>,
        batch: u32,
    },
    /// The list itself is in the table `items`.
    List,
    Product {
        base: Box<ItemsRow>,
        axes: Vec<Vec<String>>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct RangeRow {
    first: i64,
    step: i64,
    count: u32,
    #[serde(default)]
    width: u8,
}

impl From<&Items> for ItemsRow {
    fn from(items: &Items) -> ItemsRow {
        match items {
            Items::None => ItemsRow::None,
            &Items::Range { first, step, count, width } => ItemsRow::Range(RangeRow { first, step, count, width }),
            Items::Array(array) => {
                let row = |&IndexRange { first, step, count, width }| RangeRow { first, step, count, width };
                ItemsRow::Array { ranges: array.ranges().iter().map(row).collect(), batch: array.batch() }
            }
            Items::List(_) => ItemsRow::List,
            Items::Product(product) => {
                ItemsRow::Product { base: Box::new((&product.base).into()), axes: product.grid.axes().into() }
            }
        }
    }
}

/// A list comes out empty.
impl From<ItemsRow> for Items {
    fn from(row: ItemsRow) -> Items {
        match row {
            ItemsRow::None => Items::None,
            ItemsRow::Range(RangeRow { first, step, count, width }) => Items::Range { first, step, count, width },
            ItemsRow::Array { ranges, batch } => {
                let range = |RangeRow { first, step, count, width }| IndexRange { first, step, count, width };
                Array::new(ranges.into_iter().map(range).collect(), batch).into()
            }
            ItemsRow::List => Items::List(List::default()),
            ItemsRow::Product { base, axes } => {
                Items::Product(Box::new(Product { base: (*base).into(), grid: Grid::new(axes) }))
            }
        }
    }
}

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
    if let Some(list) = items.list_mut() {
        db.all("SELECT list FROM items WHERE job = ? ORDER BY first", [job.0], |row| {
            from_json::<Vec<String>>(row, 0).map(|part| list.extend(part))
        })?;
    }
    Ok(items)
}

/// Looks up one job's items, with one part of its list in memory at a time.
pub struct ItemReader<'a> {
    db: &'a Connection,
    job: JobId,
    /// The names of the job's parameters.
    pub names: Arc<[String]>,
    /// A list in here is empty.
    base: Items,
    grid: Grid,
    /// The place in the list of the part's first item.
    first: u32,
    part: Vec<String>,
}

impl<'a> ItemReader<'a> {
    pub fn new(db: &'a Connection, job: JobId) -> Result<ItemReader<'a>, Error> {
        let sql = "SELECT items, coalesce(spec -> '$.work.command.columns', '[]'),
                   spec -> '$.work.command.calls' IS NOT NULL FROM specs WHERE job = ?";
        let reader = db.one(sql, [job.0], |row| {
            // A call's item means nothing to people, so they see its index.
            let indexes = Items::Range { first: 0, step: 1, count: u32::MAX, width: 0 };
            let items = if row.get(2)? { indexes } else { from_json::<ItemsRow>(row, 0)?.into() };
            let Product { base, grid } = items.into_factors();
            Ok(ItemReader { db, job, names: from_json(row, 1)?, base, grid, first: 0, part: Vec::new() })
        })?;
        reader.ok_or_else(|| Error::no_job(job))
    }

    /// `None` past the end of a list, and for a job that has no items.
    pub fn get(&mut self, index: u32) -> rusqlite::Result<Option<String>> {
        let points = self.grid.count();
        let base = match self.base {
            Items::None if !self.grid.axes().is_empty() => return Ok(Some(self.grid.item(None, index).into())),
            Items::List(_) => self.listed(index / points)?.map(Into::into),
            _ => self.base.get(index / points),
        };
        Ok(base.map(|base| self.grid.item(Some(base), index % points).into()))
    }

    fn listed(&mut self, place: u32) -> rusqlite::Result<Option<&str>> {
        if !(self.first..self.first + self.part.len() as u32).contains(&place) {
            let sql = "SELECT first, list FROM items WHERE job = ? AND first <= ? ORDER BY first DESC LIMIT 1";
            let found = self.db.one(sql, (self.job.0, place), |row| Ok((row.get(0)?, from_json(row, 1)?)))?;
            (self.first, self.part) = found.unwrap_or_default();
        }
        Ok(self.part.get((place - self.first) as usize).map(String::as_str))
    }

    /// The first `limit` indexes, from `from` on, of the members that a user means by `text`: see [`Row::is_called`].
    pub fn find(&mut self, text: &str, from: u32, limit: u32) -> rusqlite::Result<Vec<u32>> {
        let bases = match self.base {
            Items::Range { first, step, count, width } if self.grid.axes().is_empty() => {
                let position = IndexRange { first, step, count, width }.position(text);
                return Ok(Vec::from_iter(position.filter(|index| *index >= from)));
            }
            Items::None if self.grid.axes().is_empty() => 0,
            Items::List(_) => u32::MAX,
            _ => self.base.count(),
        };
        let names = self.names.clone();
        let grid_width = self.grid.axes().iter().map(|axis| Grid::width_of(axis)).sum();
        let (base_names, grid_names) = names.split_at(names.len().saturating_sub(grid_width));
        let may_be_meant = self.grid.sieve(grid_names, text);
        let points = self.grid.count();
        let mut indexes = Vec::new();
        for place in from / points..bases {
            let base = match self.base {
                Items::List(_) => match self.listed(place)? {
                    None => break,
                    listed => listed.map(Into::into),
                },
                _ => self.base.get(place),
            };
            let is_base_meant = base.as_ref().is_some_and(|base| Row::new(base, base_names).is_called(text));
            let first = place * points;
            let candidates = (from.saturating_sub(first)..points)
                .filter(|point| is_base_meant || (!grid_names.is_empty() && may_be_meant(*point)));
            let meant =
                candidates.filter(|point| Row::new(&self.grid.item(base.clone(), *point), &names).is_called(text));
            indexes.extend(meant.map(|point| first + point).take(limit as usize - indexes.len()));
            if indexes.len() == limit as usize {
                break;
            }
        }
        Ok(indexes)
    }
}

impl Reader {
    /// For looking up single items.
    pub fn item_reader(&self, job: JobId) -> Result<ItemReader<'_>, Error> {
        ItemReader::new(&self.db, job)
    }

    /// All the job's items.
    pub fn items(&self, job: JobId) -> Result<Items, Error> {
        let row = self.db.one("SELECT items FROM specs WHERE job = ?", [job.0], |row| from_json(row, 0))?;
        Ok(load(&self.db, job, row.ok_or_else(|| Error::no_job(job))?)?)
    }

    /// Up to `limit` of the job's items, from the index `first` on.
    pub fn items_from(&self, job: JobId, first: u32, limit: u32) -> Result<Vec<String>, Error> {
        let mut items = ItemReader::new(&self.db, job)?;
        let total: u32 = self.db.value("SELECT total FROM jobs WHERE id = ?", [job.0])?.unwrap_or(0);
        let indexes = (first..total).take(limit as usize);
        Ok(indexes.filter_map(|index| items.get(index).transpose()).collect::<rusqlite::Result<_>>()?)
    }
}
