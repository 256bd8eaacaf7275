//! Binary search in text whose lines are sorted, so that a dictionary is used where it lies, unparsed.

use memchr::{memchr, memrchr};

/// The lines that begin with `prefix`, without it.
pub fn rows<'a>(table: &'a [u8], prefix: &str) -> impl Iterator<Item = &'a str> {
    let prefix = prefix.as_bytes();
    let (mut low, mut high) = (0, table.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let start = memrchr(b'\n', &table[low..middle]).map_or(low, |at| low + at + 1);
        if &table[start..] < prefix {
            low = memchr(b'\n', &table[middle..]).map_or(table.len(), |at| middle + at + 1);
        } else {
            high = start;
        }
    }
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
