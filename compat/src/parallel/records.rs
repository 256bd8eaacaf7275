//! Combines the sources into one stream of records: every combination, or line by line where they are linked.
//!
//! The first source is read as the commands start, so it may be endless. The others are held in memory.

use std::iter;
use std::sync::Arc;

use super::Record;
use super::options::Input;
use super::sources::{Format, Reader, Source};

pub(super) type Records = Box<dyn Iterator<Item = anyhow::Result<Record>> + Send>;

/// All the sources, as one.
pub(super) struct Table {
    /// The columns' names, with `--header`.
    pub names: Vec<String>,
    pub records: Records,
}

impl Table {
    /// Waits for the first line of each source.
    pub fn open(sources: Vec<Source>, input: &Input) -> anyhow::Result<Table> {
        let format = Format::new(input)?;
        let mut names = Vec::new();
        let mut groups: Vec<Vec<Records>> = Vec::new();
        let mut has_any = false;
        for source in sources {
            let is_linked = source.is_linked || input.link;
            let mut reader = Reader::open(source, format.clone())?;
            if input.header.is_some() {
                names.extend(reader.read_header()?);
            }
            let first = reader.next().transpose()?;
            has_any |= first.is_some();
            // Beside others, an empty source counts as one empty argument.
            let records: Records = match first {
                Some(first) => Box::new(iter::once(Ok(first)).chain(reader.fuse())),
                None => Box::new(iter::once(Ok(vec![String::new()]))),
            };
            match groups.last_mut() {
                Some(group) if is_linked => group.push(records),
                _ => groups.push(vec![records]),
            }
        }
        let link = if input.link { zip_longest } else { zip_shortest };
        let mut groups = groups.into_iter().map(link);
        let records = match groups.next() {
            Some(first) if has_any => groups.try_fold(first, product)?,
            _ => Box::new(iter::empty()),
        };
        Ok(Table { names, records })
    }
}

/// Each record of `left` with each of `right`.
fn product(left: Records, right: Records) -> anyhow::Result<Records> {
    let right: Arc<[Record]> = right.collect::<anyhow::Result<_>>()?;
    let with_each = move |record: anyhow::Result<Record>| -> Records {
        let right = right.clone();
        match record {
            Ok(record) => Box::new((0..right.len()).map(move |at| Ok([&record[..], &right[at]].concat()))),
            Err(error) => Box::new(iter::once(Err(error))),
        }
    };
    Ok(Box::new(left.flat_map(with_each)))
}

/// Takes a record from each source in turn, until one has ended.
fn zip_shortest(mut sources: Vec<Records>) -> Records {
    Box::new(iter::from_fn(move || {
        let records: Option<Vec<_>> = sources.iter_mut().map(Iterator::next).collect();
        records.map(joined)
    }))
}

/// Goes on until all have ended, and starts the shorter ones again as often as that takes.
fn zip_longest(sources: Vec<Records>) -> Records {
    let mut sources = Vec::from_iter(sources.into_iter().map(Recycled::new));
    Box::new(iter::from_fn(move || {
        // The one that lasts longest is never repeated, and may be endless.
        let remembers = sources.iter().filter(|source| !source.has_ended).count() > 1;
        let records = Vec::from_iter(sources.iter_mut().map(|source| source.next(remembers)));
        sources.iter().any(|source| !source.has_ended).then(|| joined(records))
    }))
}

fn joined(records: Vec<anyhow::Result<Record>>) -> anyhow::Result<Record> {
    let mut joined = Record::new();
    for record in records {
        joined.extend(record?);
    }
    Ok(joined)
}

/// A source that starts again when it has ended.
struct Recycled {
    records: Records,
    seen: Vec<Record>,
    has_ended: bool,
    repeated: usize,
}

impl Recycled {
    fn new(records: Records) -> Recycled {
        Recycled { records: Box::new(records.fuse()), seen: Vec::new(), has_ended: false, repeated: 0 }
    }

    fn next(&mut self, remembers: bool) -> anyhow::Result<Record> {
        if let Some(record) = self.records.next().transpose()? {
            if remembers {
                self.seen.push(record.clone());
            }
            return Ok(record);
        }
        self.has_ended = true;
        let again = self.repeated.checked_rem(self.seen.len()).map(|at| self.seen[at].clone());
        self.repeated += 1;
        Ok(again.unwrap_or_default())
    }
}
