//! A job's table of results: a row for each member, with its item, its parameters, how it went, and its value's fields.
//!
//! The table is written a range of members at a time. CSV and TSV need every field's name before the first row, so for
//! those the values are read twice.

mod cell;
mod columns;
pub mod page;
mod value;
mod writer;

use std::io;
use std::ops::{ControlFlow, Range};

use anagrammer_proto::api::{TableFormat, TableQuery};
use anagrammer_proto::job::Member;
use compact_str::{CompactString, ToCompactString, format_compact};
use indexmap::IndexSet;

use self::cell::Cell;
use self::columns::Columns;
use self::value::{Field, Value};
use self::writer::Writer;
use crate::store::{Error, JobSnapshot, MemberSummary, Reader, StateFolder};

/// Spreadsheets take no more columns than this.
const MAX_FIELDS: usize = 16_384;
/// A part takes no further row once it is this large.
const PART_BYTES: usize = 1 << 20;

/// The names of values' fields, in the order in which they first occur.
#[derive(Default)]
pub struct FieldNames(IndexSet<CompactString, rustc_hash::FxBuildHasher>);

impl FieldNames {
    /// Adds those of later members.
    pub fn merge(&mut self, later: FieldNames) -> Result<(), Error> {
        self.add(later.0)
    }

    fn add(&mut self, names: impl IntoIterator<Item = CompactString>) -> Result<(), Error> {
        self.0.extend(names);
        if self.0.len() > MAX_FIELDS {
            let message = format!("the values have over {MAX_FIELDS} different fields, too many for columns; use JSON");
            return Err(Error::Conflict(message));
        }
        Ok(())
    }
}

/// Some rows, written out.
pub struct Part {
    pub bytes: Vec<u8>,
    /// The members that were asked for, and did not fit.
    pub rest: Range<u32>,
}

/// The table of one job, as that was at one moment.
pub struct Table {
    pub snapshot: JobSnapshot,
    folder: StateFolder,
    format: TableFormat,
    columns: Columns,
}

impl Table {
    pub fn new(snapshot: JobSnapshot, folder: StateFolder, TableQuery { format, step }: TableQuery) -> Table {
        Table { columns: Columns::new(&snapshot.job.definition.params, step), snapshot, folder, format }
    }

    /// The fields that these members' values have.
    pub fn field_names(&self, reader: &Reader, members: Range<u32>) -> Result<FieldNames, Error> {
        let mut names = FieldNames::default();
        reader.each_value(&self.snapshot, members, |index, result| {
            let value = Value::read(&self.folder, Member::new(self.snapshot.job.id, index), result)?;
            names.add(value.fields()?.into_iter().map(|field| field.name))
        })?;
        Ok(names)
    }

    /// What comes before the first row.
    pub fn header(&self, fields: &FieldNames) -> io::Result<Vec<u8>> {
        Writer::new(self.format, &self.columns, fields).into_header()
    }

    /// The rows of these members, or of the first of them if the rows are large.
    pub fn rows(&self, reader: &Reader, fields: &FieldNames, members: Range<u32>) -> Result<Part, Error> {
        let mut writer = Writer::new(self.format, &self.columns, fields);
        let mut rest = members.clone();
        reader.each_summary(&self.snapshot, members, |member| {
            self.with_row(&member, |cells, fields| writer.write_row(cells, fields))?.map_err(unwritable)?;
            rest.start = member.index + 1;
            Ok(if writer.size() < PART_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(Part { bytes: writer.into_bytes().map_err(unwritable)?, rest })
    }

    /// Gives `take` a cell for each of the job's columns, and the fields of the member's value.
    fn with_row<T>(
        &self,
        member: &MemberSummary,
        take: impl for<'c> FnOnce(&mut dyn Iterator<Item = Cell<'c>>, &[Field<'c>]) -> T,
    ) -> Result<T, Error> {
        let MemberSummary { index, row, state, host, seconds, result } = member;
        let id = Member::new(self.snapshot.job.id, *index);
        let value = result.map(|result| Value::read(&self.folder, id, result)).transpose()?;
        let fields = value.as_ref().map(Value::fields).transpose()?.unwrap_or_default();

        let item = row.as_ref().map(|row| row.item());
        let params = row.iter().flat_map(|row| row.named());
        let state = state.to_compact_string();
        let exit_code = result.and_then(|result| result.exit_code).map(|code| code.to_compact_string());
        let seconds = seconds.map(to_the_microsecond);
        let figures = result.map(|result| result.figures()).unwrap_or_default();
        let cpu_seconds = figures.cpu_seconds().map(to_the_microsecond);
        let peak_mib = figures.peak_mib().map(|peak| peak.to_compact_string());
        let outcome = [
            Cell::Text(&state),
            exit_code.as_deref().map_or(Cell::Empty, Cell::Json),
            seconds.as_deref().map_or(Cell::Empty, Cell::Json),
            host.map_or(Cell::Empty, Cell::Text),
            cpu_seconds.as_deref().map_or(Cell::Empty, Cell::Json),
            peak_mib.as_deref().map_or(Cell::Empty, Cell::Json),
        ];
        let first = item.as_deref().map_or(Cell::Empty, Cell::Text);
        let step = self.columns.has_step().then(|| Cell::Text(&self.snapshot.job.name));
        let mut cells = step.into_iter().chain([first]).chain(params.map(|text| Cell::Param(text))).chain(outcome);
        Ok(take(&mut cells, &fields))
    }
}

/// The table of a run that had no items, and so no job.
pub fn empty_table(format: TableFormat) -> io::Result<Vec<u8>> {
    Writer::new(format, &Columns::new(&[], false), &FieldNames::default()).into_header()
}

/// Whole numbers are formatted much faster than a float with a precision.
fn to_the_microsecond(seconds: f64) -> CompactString {
    let micros = (seconds * 1e6).round() as u64;
    format_compact!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn unwritable(cause: io::Error) -> Error {
    Error::Unreadable(format!("the table cannot be made: {cause}"))
}
