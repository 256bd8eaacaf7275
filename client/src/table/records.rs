//! Splits a table's text into rows and cells.

use std::io::Read;

use anyhow::ensure;

/// A last line that is added to the text, which has no NUL. A quote that is never closed takes it into its cell.
const END: &str = "\n\0";

/// A row that is not blank.
pub struct Record {
    /// Where it starts, from 1.
    pub line: u64,
    /// Whether a blank row stands between it and the row before.
    pub follows_gap: bool,
    /// Without the spaces around each.
    pub cells: Vec<String>,
}

impl Record {
    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// How many cells it has, up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The text's rows, but for the blank ones. Its lines must end in `\n`.
pub fn records(text: &str, separator: u8) -> impl Iterator<Item = anyhow::Result<Record>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let mut follows_gap = false;
    let read = builder.from_reader(text.as_bytes().chain(END.as_bytes())).into_records().map(move |record| {
        let record = record?;
        let start = record.position().cloned().unwrap_or_else(csv::Position::new);
        let rest = text.get(start.byte() as usize..).unwrap_or_default();
        // The reader skips empty lines, and counts them as a part of the next row.
        let empty_lines = rest.len() - rest.trim_start_matches('\n').len();
        let line = start.line() + empty_lines as u64;
        ensure!(!record.iter().any(|cell| cell.ends_with(END)), "line {line} has a quote that is never closed");
        ensure!(
            !record.iter().any(|cell| cell.starts_with(' ') && cell.trim_start().starts_with('"')),
            "line {line} has a space before a quote, so the quote may or may not be a part of the value. Remove the space"
        );
        let cells = Vec::from_iter(record.iter().map(|cell| cell.trim().to_string()));
        let is_blank = cells.iter().all(|cell| cell.is_empty() || cell == "\0");
        let follows_gap = std::mem::replace(&mut follows_gap, is_blank) || empty_lines > 0;
        Ok((!is_blank).then_some(Record { line, follows_gap, cells }))
    });
    read.filter_map(Result::transpose)
}
