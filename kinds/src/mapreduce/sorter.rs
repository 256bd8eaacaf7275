//! Sorts lines by reducer, key and value, within a budget of memory.
//!
//! Equal lines are counted, not stored. A word count's hundred million lines are then some thousands to sort.

use std::hash::BuildHasher;
use std::path::PathBuf;

use hashbrown::HashTable;

use super::runs::{self, Record, Sink, Writer, compare, key};

/// What a line takes besides its bytes: its place in the table, which may be half empty and is copied to grow,
/// and its place in the list that is sorted.
const BYTES_PER_LINE: usize = 3 * size_of::<Line>() + size_of::<Entry>();

/// A distinct line, as a place in the sorter's bytes, and how often it has come.
#[derive(Clone, Copy)]
struct Line {
    start: u32,
    length: u32,
    count: u32,
}

impl Line {
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..][..self.length as usize]
    }
}

/// A line in the list that is sorted.
struct Entry {
    reducer: u32,
    /// With a key's first bytes at hand, most comparisons need not fetch the lines.
    prefix: u64,
    line: Line,
}

/// Takes lines in any order. What does not fit in its budget of bytes goes to sorted files, which it merges at the end.
#[derive(Default)]
pub struct Sorter {
    reducers: u32,
    budget: usize,
    scratch: PathBuf,
    hasher: foldhash::fast::RandomState,
    bytes: Vec<u8>,
    lines: HashTable<Line>,
    spills: Vec<PathBuf>,
}

impl Sorter {
    pub fn new(reducers: u32, budget: usize, scratch: PathBuf) -> Sorter {
        Sorter { reducers, budget: budget.min(i32::MAX as usize), scratch, ..Sorter::default() }
    }

    pub fn add(&mut self, line: &[u8]) -> anyhow::Result<()> {
        let hash = self.hasher.hash_one(line);
        let Sorter { hasher, bytes, lines, .. } = self;
        if let Some(known) = lines.find_mut(hash, |known| known.count < u32::MAX && known.of(bytes) == line) {
            known.count += 1;
            return Ok(());
        }
        let new = Line { start: bytes.len() as u32, length: line.len() as u32, count: 1 };
        bytes.extend_from_slice(line);
        lines.insert_unique(hash, new, |known| hasher.hash_one(known.of(bytes)));
        if bytes.len() + lines.len() * BYTES_PER_LINE > self.budget { self.spill() } else { Ok(()) }
    }

    pub fn finish(mut self, sink: Sink) -> anyhow::Result<()> {
        if self.spills.is_empty() {
            return self.drain(sink);
        }
        self.spill()?;
        drop((self.bytes, self.lines));
        runs::merge(self.spills, &self.scratch, sink)
    }

    fn spill(&mut self) -> anyhow::Result<()> {
        let path = self.scratch.join(format!("spill-{}", self.spills.len()));
        let mut writer = Writer::create(&path)?;
        self.drain(&mut |record| writer.write(record))?;
        self.spills.push(path);
        writer.finish()
    }

    fn drain(&mut self, sink: Sink) -> anyhow::Result<()> {
        let bytes = &self.bytes;
        let reducers = self.reducers;
        let mut sorted = Vec::from_iter(self.lines.drain().map(|line| {
            let key = key(line.of(bytes));
            let mut prefix = [0; 8];
            prefix[..key.len().min(8)].copy_from_slice(&key[..key.len().min(8)]);
            let reducer = if reducers > 1 { crc32fast::hash(key) % reducers } else { 0 };
            Entry { reducer, prefix: u64::from_be_bytes(prefix), line }
        }));
        sorted.sort_unstable_by(|a, b| {
            let by_prefix = (a.reducer, a.prefix).cmp(&(b.reducer, b.prefix));
            by_prefix.then_with(|| compare(a.line.of(bytes), b.line.of(bytes)))
        });
        for Entry { reducer, line, .. } in sorted {
            sink(Record { count: line.count, reducer, line: line.of(bytes) })?;
        }
        self.bytes.clear();
        Ok(())
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(5), cases: 48, ..Default::default() })]
    #[test]
    fn any_budget_gives_the_same_order(mut lines in proptest::collection::vec("(aaaaaaa)?[\0\x01\ta-b]{0,4}", 0..200), budget in 1..3000usize) {
        let scratch = tempfile::tempdir().unwrap();
        let mut sorted = Vec::new();
        let mut sorter = Sorter::new(3, budget, scratch.path().into());
        lines.iter().for_each(|line| sorter.add(line.as_bytes()).unwrap());
        sorter.finish(&mut |record| Ok(record.write_lines(&mut sorted)?)).unwrap();
        let key = |line: &String| line.split('\t').next().unwrap().to_string();
        lines.sort_by_key(|line| (crc32fast::hash(key(line).as_bytes()) % 3, key(line), line.clone()));
        assert_eq!(String::from_utf8(sorted).unwrap(), lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    }
}
