//! Writes a table's rows into memory, in one of its formats.

use std::io;

use anagrammer_proto::api::TableFormat;

use super::FieldNames;
use super::cell::Cell;
use super::columns::Columns;
use super::value::Field;

/// Gathers rows.
pub struct Writer<'a> {
    out: Out,
    columns: &'a Columns,
    /// Every field that a value in the table has. JSON does without these.
    fields: &'a FieldNames,
}

enum Out {
    Csv(Box<csv::Writer<Vec<u8>>>),
    Json(Vec<u8>),
}

impl<'a> Writer<'a> {
    pub fn new(format: TableFormat, columns: &'a Columns, fields: &'a FieldNames) -> Writer<'a> {
        let csv = |delimiter| Out::Csv(csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new()).into());
        let out = match format {
            TableFormat::Csv => csv(b','),
            TableFormat::Tsv => csv(b'\t'),
            TableFormat::Json => Out::Json(Vec::new()),
        };
        Writer { out, columns, fields }
    }

    /// The line that names the columns. JSON has none.
    pub fn into_header(mut self) -> io::Result<Vec<u8>> {
        if let Out::Csv(out) = &mut self.out {
            let own = self.columns.names.iter().map(Into::into);
            for name in own.chain(self.fields.0.iter().map(|field| self.columns.of_field(field))) {
                Cell::Text(&name).write_csv(out)?;
            }
            out.write_record(None::<&[u8]>)?;
        }
        self.into_bytes()
    }

    /// `cells` has one for each of the job's [`Columns`].
    pub fn write_row<'c>(&mut self, cells: impl Iterator<Item = Cell<'c>>, value: &[Field<'c>]) -> io::Result<()> {
        match &mut self.out {
            Out::Csv(out) => {
                let FieldNames(names) = self.fields;
                let mut rest = vec![Cell::Empty; names.len()];
                for field in value {
                    let at = names.get_index_of(&field.name).ok_or_else(|| io::Error::other("a value has changed"))?;
                    rest[at] = Cell::Json(field.json.get());
                }
                cells.chain(rest).try_for_each(|cell| cell.write_csv(out))?;
                out.write_record(None::<&[u8]>)?;
            }
            Out::Json(out) => {
                let own = self.columns.names.iter().map(Into::into).zip(cells);
                let rest = value.iter().map(|field| (self.columns.of_field(&field.name), Cell::Json(field.json.get())));
                for (at, (name, cell)) in own.chain(rest).enumerate() {
                    out.push(if at == 0 { b'{' } else { b',' });
                    Cell::Text(&name).write_json(out)?;
                    out.push(b':');
                    cell.write_json(out)?;
                }
                out.extend(b"}\n");
            }
        }
        Ok(())
    }

    /// About how many bytes it has.
    pub fn size(&self) -> usize {
        match &self.out {
            Out::Csv(out) => out.get_ref().len(),
            Out::Json(out) => out.len(),
        }
    }

    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self.out {
            Out::Csv(out) => out.into_inner().map_err(|error| error.into_error()),
            Out::Json(out) => Ok(out),
        }
    }
}
