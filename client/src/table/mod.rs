//! Reads a table of parameters from CSV or TSV, as spreadsheets save it.
//!
//! What is clearly no data is left out. Where a file could be read in two ways, the error names the line.

mod header;
mod records;

use std::path::Path;

use anagrammer_proto::api::{JobRequest, Literal, Table};
use anagrammer_spec::units::{counted, is_digits};
use anagrammer_transfer::text_file;
use anagrammer_unix::say;
use anyhow::{Context, bail, ensure};

use self::header::Header;
use self::records::{Record, records};

/// What spreadsheets call a last row of sums.
const TOTALS: [&str; 7] = ["Total", "Totals", "TOTAL", "Grand Total", "Grand total", "Sum", "SUM"];

/// A table's rows, of which the first has the names, and what the user should know of how it was read.
struct Reading {
    rows: Vec<Vec<Literal>>,
    notes: Vec<String>,
}

/// Reads the table for `job`, whose placeholders help to find the header. The name `-` stands for stdin.
pub(crate) fn read_table(path: &Path, job: &JobRequest) -> anyhow::Result<Table> {
    let name = path.display();
    let text = text_file::read(path).map_err(|error| match error.downcast_ref::<std::io::Error>() {
        Some(_) => error,
        None => anyhow::anyhow!("{error:#}. A spreadsheet must be saved as \"CSV UTF-8\""),
    })?;
    let words = job.command.iter().map(|word| &word.0).chain(&job.inputs).chain(&job.outputs);
    let templates = Vec::from_iter(words.map(String::as_str)).join("\n");
    let is_used = |cell: &str| !cell.is_empty() && templates.contains(&format!("{{{cell}}}"));
    let Reading { rows, notes } = parse(&text, &is_used).with_context(|| name.to_string())?;
    notes.iter().for_each(|note| say!("note: {name}: {note}."));
    Ok(Table::Rows(rows))
}

/// `is_used` says whether the job has a placeholder of this name.
fn parse(text: &str, is_used: &dyn Fn(&str) -> bool) -> anyhow::Result<Reading> {
    let Header { separator, line, has_title } = header::find(text, is_used)?;
    let mut records = records(text, separator).filter(|record| !record.as_ref().is_ok_and(|record| record.line < line));
    let header = records.next().context("it is empty")??;
    let line = header.line;
    let mut notes =
        Vec::from_iter(has_title.then(|| format!("the header is line {line}, and what is above it is left out")));
    let has_names = header.filled().any(|cell| !is_number(cell) || is_used(cell));
    ensure!(has_names, "line {line} has only numbers, and it must be a header that names the columns");

    // pandas and R write the rows' numbers first, under no name.
    let first = header.cells.iter().take_while(|cell| cell.is_empty()).count();
    let mut last_line = line;
    // A name that is wrapped in its cell is one line.
    let names =
        header.cells[first..header.width()].iter().map(|name| Vec::from_iter(name.split_whitespace()).join(" "));
    let mut rows = vec![Vec::from_iter(names.map(Literal))];
    let mut has_row_names = false;
    for record in records {
        let record = record?;
        check_row(&record, &header, separator)?;
        has_row_names |= !record.cells[0].is_empty() && first > 0;
        last_line = record.line;
        rows.push(record.cells.into_iter().take(header.width()).skip(first).map(Literal).collect());
    }
    ensure!(rows.len() > 1, "it has a header in line {line}, and no rows below it");
    let is_named = Vec::from_iter(rows[0].iter().map(|Literal(name)| !name.is_empty()));
    for row in &mut rows {
        let mut is_named = is_named.iter();
        row.retain(|_| is_named.next() == Some(&true));
    }
    ensure!(
        !ends_in_totals(&rows),
        "line {last_line} looks like a row of totals. Remove it, or move it up if it is to run"
    );
    notes.extend(has_row_names.then(|| "the first column has no name, and is left out".into()));
    notes.extend(doubts(&rows, separator));
    Ok(Reading { rows, notes })
}

/// Fails unless it is certain which name each of the row's values has.
fn check_row(row: &Record, header: &Record, separator: u8) -> anyhow::Result<()> {
    let line = row.line;
    let separator = char::from(separator);
    let cells = counted(row.cells.len(), "cell");
    let expected = format!("the header in line {} has {}", header.line, header.width());
    if row.cells.len() < header.width() {
        bail!("line {line} has {cells}, and {expected}. Add {separator:?} for each empty cell, or remove the line");
    }
    if row.width() > header.cells.len() {
        bail!(
            "line {line} has {cells}, and {expected}. Put quotes around a value that has {separator:?} in it, \
             or remove the lines above the header"
        );
    }
    let mut pairs = (1..).zip(header.cells.iter().zip(&row.cells)).skip(1);
    if let Some((column, _)) = pairs.find(|(_, (name, value))| name.is_empty() && !value.is_empty()) {
        bail!("line {line} has a value in column {column}, which has no name in the header in line {}", header.line);
    }
    ensure!(header.width() == 1 || row.cells != header.cells, "line {line} repeats the header. Remove it");
    Ok(())
}

fn ends_in_totals(rows: &[Vec<Literal>]) -> bool {
    let [_header, _first, .., last] = rows else { return false };
    let filled = Vec::from_iter(last.iter().map(|Literal(cell)| cell.as_str()).filter(|cell| !cell.is_empty()));
    let [label, sums @ ..] = &filled[..] else { return false };
    TOTALS.contains(&label.trim_end_matches(':')) && !sums.is_empty() && sums.iter().all(|sum| is_number(sum))
}

/// What runs as it is written, though it may not be meant to.
fn doubts(rows: &[Vec<Literal>], separator: u8) -> Vec<String> {
    let mut doubts = Vec::new();
    let has_decimal_comma = |Literal(cell): &&Literal| {
        cell.split_once(',').is_some_and(|(whole, part)| is_number(whole) && is_digits(part))
    };
    if let Some(Literal(cell)) = rows[1..].iter().flatten().find(has_decimal_comma).filter(|_| separator == b';') {
        doubts.push(format!("values such as {cell} are passed on as they are, with their decimal comma"));
    }
    if let [_header, first, others @ ..] = rows
        && others.len() > 1
        && first[0].0.is_empty()
        && others.iter().all(|row| !row[0].0.is_empty())
        && !first.iter().any(|Literal(cell)| is_number(cell))
    {
        doubts.push("the row below the header runs as a member too. If it has units, remove it".into());
    }
    doubts
}

fn is_number(cell: &str) -> bool {
    cell.contains(|letter: char| letter.is_ascii_digit()) && cell.replace([',', '%'], "").parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests;
