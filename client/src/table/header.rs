//! Finds which separator a table has, and which of its lines is the header.

use std::cmp::Reverse;

use anyhow::{Context, bail};

use super::records::{Record, records};

/// Where they fit equally well, the first is taken.
const SEPARATORS: [u8; 3] = [b'\t', b',', b';'];
/// How many rows are looked at.
const SAMPLE_ROWS: usize = 50;

pub struct Header {
    pub separator: u8,
    /// It is the first row from this line on.
    pub line: u64,
    /// Whether there is text above it.
    pub has_title: bool,
}

/// How well a separator fits a text. The fields count in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// How many of the header's names the job uses.
    used_names: usize,
    /// How many rows have the same number of cells.
    even_rows: usize,
    is_split: bool,
}

struct Candidate {
    header: Header,
    fit: Fit,
}

/// `is_used` says whether the job has a placeholder of this name.
pub fn find(text: &str, is_used: &dyn Fn(&str) -> bool) -> anyhow::Result<Header> {
    // Excel's way to name the separator.
    let first_line = text.lines().next().unwrap_or_default().trim_start_matches('"');
    if let Some(named) = first_line.strip_prefix("sep=").or(first_line.strip_prefix("SEP=")) {
        let separator = named.bytes().next().filter(u8::is_ascii).context("line 1 names no separator after sep=")?;
        return Ok(candidate(text, separator, 2, is_used).header);
    }
    let mut candidates = SEPARATORS.map(|separator| candidate(text, separator, 1, is_used));
    candidates.sort_by_key(|candidate| Reverse(candidate.fit));
    let [best, second, third] = candidates;
    if best.fit != second.fit {
        return Ok(best.header);
    }
    match best.header.separator {
        // With one column, a comma is the likeliest to have been meant as a separator, if a later row has one.
        _ if !best.fit.is_split => {
            let tied =
                [best.header, second.header].into_iter().chain((third.fit == second.fit).then_some(third.header));
            tied.min_by_key(|header| header.separator != b',').context("it is empty")
        }
        b'\t' => Ok(best.header),
        _ => bail!("both commas and semicolons could separate its cells. Say which in a first line, as in sep=;"),
    }
}

/// Reads the text's first rows from `first_line` on, with this separator.
fn candidate(text: &str, separator: u8, first_line: u64, is_used: &dyn Fn(&str) -> bool) -> Candidate {
    let rows = records(text, separator).take(SAMPLE_ROWS).flatten().filter(|row| row.line >= first_line);
    let rows = Vec::from_iter(rows);
    let used_names = |row: &Record| row.filled().filter(|cell| is_used(cell)).count();
    let named = (0..rows.len()).min_by_key(|at| Reverse((used_names(&rows[*at]), rows[*at].filled().count())));
    let named = named.filter(|at| used_names(&rows[*at]) > 0);
    let at = named.unwrap_or_else(|| below_title(&rows));

    let rows_with = |cells: usize| rows[at..].iter().filter(|row| row.cells.len() == cells).count();
    let fit = match named {
        Some(_) => {
            let cells = rows[at].cells.len();
            Fit { used_names: used_names(&rows[at]), even_rows: rows_with(cells), is_split: cells > 1 }
        }
        None => {
            let counts = rows[at..].iter().map(|row| row.cells.len()).filter(|cells| *cells > 1).map(rows_with);
            let is_header_split = rows.get(at).is_some_and(|header| header.cells.len() > 1);
            let even_rows = counts.max().filter(|even| is_header_split || even * 2 > rows.len() - at).unwrap_or(0);
            Fit { used_names: 0, even_rows, is_split: even_rows > 0 }
        }
    };
    // A row that cannot be read may be the header, and is reported later.
    let line = if at == 0 { first_line } else { rows[at].line };
    Candidate { header: Header { separator, line, has_title: at > 0 }, fit }
}

/// Where the header is, by the table's shape alone: at the first of the widest rows if all above it is clearly a title,
/// and else at the top.
fn below_title(rows: &[Record]) -> usize {
    let widest = rows.iter().map(Record::width).max().unwrap_or(0);
    let Some(at) = rows.iter().position(|row| row.width() == widest).filter(|at| at + 1 < rows.len()) else { return 0 };
    let header = &rows[at];
    // A spreadsheet pads a title with empty cells.
    let is_title =
        |row: &Record| row.cells[0].starts_with('#') || (row.filled().count() == 1 && row.cells.len() >= widest);
    let has_names = !header.filled().any(super::is_number);
    if has_names && (header.follows_gap || rows[..at].iter().all(is_title)) { at } else { 0 }
}
