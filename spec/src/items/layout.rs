//! Makes a job's items from its request: from `array` or `items`, in batches, times `table`, times `params`.

use anagrammer_proto::api::{JobRequest, Literal, Table, Text};
use anagrammer_proto::job::VALUE_SEPARATOR;
use anagrammer_proto::row;

use super::params::{check_names, param_names};
use super::{Array, Grid, Items, Product};
use crate::command::{check_text, has_plain_values};
use crate::units::{IndexRange, MAX_MEMBERS, MAX_TEXT_BYTES, counted};

/// A grid is read whenever a member's item is.
const MAX_GRID_BYTES: usize = 1 << 20;
/// An open-ended job lists its items, so a product is expanded for it.
const MAX_EXPANDED_MEMBERS: u32 = 1_000_000;

/// How a job makes members of lines: it puts them in batches, and gives each batch each combination of parameters.
pub struct Layout {
    batch: u32,
    grid: Grid,
}

impl Layout {
    /// For lines that have yet to come. It takes `batch`, `table` and `params` out of the job, and leaves their names in
    /// `columns`. The job's `items` must then be what [`Layout::members`] gives.
    pub fn take_from(job: &mut JobRequest) -> Result<Layout, String> {
        let layout = Layout::of(job, table_rows(job)?)?;
        let names = param_names(job);
        if job.batch.take().is_some() || !names.is_empty() {
            job.columns = Some(names);
        }
        job.table = None;
        job.params = Default::default();
        Ok(layout)
    }

    /// Whether each line is one member's item as it is.
    pub fn keeps_lines(&self) -> bool {
        self.batch == 1 && self.grid.axes().is_empty()
    }

    /// The members' items for these lines. It reads no line before it needs it, so the lines may block.
    pub fn members(self, lines: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
        let Layout { batch, grid } = self;
        let grid = std::sync::Arc::new(grid);
        batches(lines, batch).flat_map(move |base| {
            let grid = grid.clone();
            (0..grid.count()).map(move |point| grid.item(Some(base.as_str().into()), point).into())
        })
    }

    /// `table` has the rows that are to be the grid's first axis.
    fn of(job: &JobRequest, table: Option<Vec<String>>) -> Result<Layout, String> {
        check_names(&param_names(job))?;
        match job.batch {
            Some(0) => return Err("batch: it must be above zero".into()),
            Some(_) if !has_plain_values(job) => return Err("batch: it needs lines or an array".into()),
            Some(_) if job.columns.is_some() || job.pipe => {
                return Err("batch: it goes with neither pipe nor columns".into());
            }
            _ => {}
        }
        let mut axes = Vec::from_iter(table);
        for (name, values) in job.params.iter() {
            if values.is_empty() {
                return Err(format!("the parameter {name} has no values"));
            }
            values.iter().try_for_each(|Literal(value)| check_text(&format!("a value of {name}"), value))?;
            axes.push(values.iter().map(|Literal(value)| value.clone()).collect());
        }
        if axes.iter().flatten().map(|value| value.len() + 1).sum::<usize>() > MAX_GRID_BYTES {
            return Err(format!(
                "params, and a table that goes with lines or an array, are over {} MiB together; \
                 give one table with a row for each member",
                MAX_GRID_BYTES >> 20
            ));
        }
        let grid = Grid::new(axes);
        check_count(grid.count().into())?;
        Ok(Layout { batch: job.batch.unwrap_or(1), grid })
    }
}

impl Items {
    /// The items that a request asks for. Those of an open-ended job are a list.
    pub fn of(job: &JobRequest) -> Result<Items, String> {
        let mut table = table_rows(job)?;
        let base_rows = table.take_if(|_| !has_plain_values(job));
        let Layout { batch, grid } = Layout::of(job, table)?;
        let base = match (&job.array, &job.items) {
            (Some(_), Some(_)) => return Err("a job takes array or items, not both".into()),
            (Some(_), None) if job.open_ended => return Err("an open-ended job takes items, not an array".into()),
            (_, None) if job.columns.is_some() && !job.open_ended => return Err("columns: it needs items".into()),
            (Some(Text(array)), None) => Array::parse(array, batch)?.into(),
            (None, Some(lines)) => list(lines, batch, job.columns.is_some())?,
            (None, None) if job.open_ended => Items::List(Default::default()),
            (None, None) => base_rows.map_or(Items::None, Items::from_iter),
        };
        check_count(u64::from(base.count()) * u64::from(grid.count()))?;
        if grid.axes().is_empty() {
            return Ok(base);
        }
        let product = Items::Product(Box::new(Product { base, grid }));
        match product.count() {
            _ if !job.open_ended => Ok(product),
            0..=MAX_EXPANDED_MEMBERS => Ok(product.iter().collect()),
            _ => {
                Err(format!("an open-ended job with parameters can start with at most {MAX_EXPANDED_MEMBERS} members"))
            }
        }
    }
}

impl From<Array> for Items {
    fn from(array: Array) -> Items {
        match *array.ranges() {
            [IndexRange { first, step, count, width }] if array.batch() == 1 => {
                Items::Range { first, step, count, width }
            }
            _ => Items::Array(array.into()),
        }
    }
}

/// Lines that are `rows` may have several values already.
fn list(lines: &[Text], batch: u32, are_rows: bool) -> Result<Items, String> {
    let lines = lines.iter().map(|Text(line)| line);
    if !are_rows {
        lines.clone().try_for_each(|line| check_text("an item", line))?;
    }
    Ok(if batch == 1 { lines.collect() } else { batches(lines.cloned(), batch).collect() })
}

/// Joins up to `size` lines in an item, or as many as fit in a variable.
fn batches(lines: impl Iterator<Item = String>, size: u32) -> impl Iterator<Item = String> {
    let mut lines = lines.peekable();
    std::iter::from_fn(move || {
        let mut item = lines.next()?;
        for _ in 1..size {
            let Some(line) = lines.next_if(|line| item.len() + line.len() < MAX_TEXT_BYTES) else { break };
            item.push(VALUE_SEPARATOR);
            item += &line;
        }
        Some(item)
    })
}

/// Each row below the table's header, with its values joined.
fn table_rows(job: &JobRequest) -> Result<Option<Vec<String>>, String> {
    let (header, rows) = match &job.table {
        None => return Ok(None),
        Some(Table::File(_)) => return Err("table: only a job file can name a file; give the rows".into()),
        Some(Table::Rows(rows)) => {
            rows.split_first().filter(|(_, rows)| !rows.is_empty()).ok_or("table: it has no rows")?
        }
    };
    if header.is_empty() {
        return Err("table: it has no columns".into());
    }
    let joined = (1..).zip(rows).map(|(number, values)| {
        if values.len() != header.len() {
            return Err(format!(
                "table: row {number} has {} for {}",
                counted(values.len(), "value"),
                counted(header.len(), "column")
            ));
        }
        let checked = values.iter().try_for_each(|Literal(value)| check_text("a value", value));
        checked.map(|()| row::join(values)).map_err(|problem| format!("table: row {number}: {problem}"))
    });
    joined.collect::<Result<_, _>>().map(Some)
}

fn check_count(members: u64) -> Result<(), String> {
    if members > MAX_MEMBERS.into() {
        return Err(format!("the parameters' values make more than {MAX_MEMBERS} members"));
    }
    Ok(())
}
