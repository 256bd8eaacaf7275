//! Binary search in text whose lines are sorted, so that a dictionary is used where it lies, unparsed.

use memchr::memchr;

/// The lines that begin with `prefix`, without it.
pub fn rows<'a>(table: &'a [u8], prefix: &str) -> impl Iterator<Item = &'a str> {
    let prefix = prefix.as_bytes();
    // Every line that starts before `low` is too small, and none that starts at `high` or later is.
    let mut low = 0;
    let mut high = table.len();
    let is_too_small = |start: usize| table[start..].iter().lt(prefix);
    let next_line = |from: usize| memchr(b'\n', &table[from..]).map_or(table.len(), |at| from + at + 1);
    while low < high {
        let middle = low + (high - low) / 2;
        let start = if middle == 0 { 0 } else { next_line(middle - 1) };
        if start < high && is_too_small(start) { low = start + 1 } else { high = middle }
    }
    let low = if low == 0 { 0 } else { next_line(low - 1) };
    let mut rest = &table[low..];
    std::iter::from_fn(move || {
        let row = rest.strip_prefix(prefix)?;
        let line = first_line(row)?;
        rest = row.get(line.len() + 1..).unwrap_or_default();
        Some(line.trim_end())
    })
}

/// What follows `key` and a space.
pub fn row<'a>(table: &'a [u8], key: &str) -> Option<&'a str> {
    rows(table, &[key, " "].concat()).next()
}

pub fn first_line(text: &[u8]) -> Option<&str> {
    str::from_utf8(&text[..memchr(b'\n', text).unwrap_or(text.len())]).ok()
}
