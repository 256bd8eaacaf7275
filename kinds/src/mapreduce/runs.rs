//! Runs: files of sorted lines, and their merge.
//!
//! A run is an LZ4 frame with a checksum. Each record in it is three little-endian numbers of 32 bits (how often
//! the line stands, its reducer, its length) and the line. A record that stands no times ends the run.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use super::shell::MAX_LINE_BYTES;

/// More runs than this are merged in rounds, which bounds memory and open files.
const FAN_IN: usize = 64;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub count: u32,
    pub reducer: u32,
    pub line: &'a [u8],
}

pub type Sink<'a> = &'a mut dyn FnMut(Record) -> anyhow::Result<()>;

#[derive(Debug, thiserror::Error)]
#[error("{} is missing or damaged", .0.display())]
pub struct Unreadable(pub PathBuf);

pub fn key(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr(b'\t', line).unwrap_or(line.len())]
}

/// By key, and then by value. Whole lines would not do, as some bytes sort before the tab.
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    key(a).cmp(key(b)).then_with(|| a.cmp(b))
}

impl Record<'_> {
    pub fn write_lines(self, out: &mut dyn Write) -> io::Result<()> {
        const MANY: u32 = 64;
        let mut left = self.count;
        if left >= MANY && self.line.len() < 1024 {
            let many = [self.line, b"\n"].concat().repeat(MANY as usize);
            (0..left / MANY).try_for_each(|_| out.write_all(&many))?;
            left %= MANY;
        }
        (0..left).try_for_each(|_| out.write_all(self.line).and_then(|()| out.write_all(b"\n")))
    }
}

pub struct Writer(BufWriter<FrameEncoder<File>>);

impl Writer {
    pub fn create(path: &Path) -> io::Result<Writer> {
        let frame = FrameInfo::new().block_size(BlockSize::Max64KB).content_checksum(true);
        Ok(Writer(BufWriter::with_capacity(64 << 10, FrameEncoder::with_frame_info(frame, File::create(path)?))))
    }

    pub fn write(&mut self, Record { count, reducer, line }: Record) -> anyhow::Result<()> {
        self.0.write_all([count, reducer, line.len() as u32].map(u32::to_le_bytes).as_flattened())?;
        Ok(self.0.write_all(line)?)
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.write(Record { count: 0, reducer: 0, line: &[] })?;
        self.0.into_inner().map_err(|error| error.into_error())?.finish()?;
        Ok(())
    }
}

struct Reader<'a> {
    path: &'a Path,
    source: BufReader<FrameDecoder<File>>,
    count: u32,
    reducer: u32,
    line: Vec<u8>,
    key_length: usize,
}

impl Reader<'_> {
    /// False at the end.
    fn advance(&mut self) -> anyhow::Result<bool> {
        let mut read = || {
            let mut header = [[0; 4]; 3];
            self.source.read_exact(header.as_flattened_mut())?;
            let [count, reducer, length] = header.map(u32::from_le_bytes);
            self.line.resize((length as usize).min(MAX_LINE_BYTES), 0);
            self.source.read_exact(&mut self.line)?;
            self.count = count;
            self.reducer = reducer;
            self.key_length = key(&self.line).len();
            // Reading to the very end is what checks the sum.
            Ok::<_, io::Error>(count > 0 || io::copy(&mut self.source, &mut io::sink())? > 0)
        };
        read().with_context(|| Unreadable(self.path.into()))
    }

    fn rank(&self) -> (u32, (&[u8], &[u8])) {
        (self.reducer, self.line.split_at(self.key_length))
    }
}

/// Reversed, so that a heap gives the least first.
impl Ord for Reader<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl PartialOrd for Reader<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Reader<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Reader<'_> {}

pub fn merge(mut runs: Vec<PathBuf>, scratch: &Path, sink: Sink) -> anyhow::Result<()> {
    let folder = tempfile::tempdir_in(scratch)?;
    for round in 0.. {
        if runs.len() <= FAN_IN {
            break;
        }
        let some = Vec::from_iter(runs.drain(..FAN_IN.min(runs.len() - FAN_IN + 1)));
        let merged = folder.path().join(format!("{round}"));
        let mut writer = Writer::create(&merged)?;
        merge_at_once(&some, &mut |record| writer.write(record))?;
        writer.finish()?;
        some.iter().filter(|run| run.starts_with(&folder)).try_for_each(fs::remove_file)?;
        runs.push(merged);
    }
    merge_at_once(&runs, sink)
}

fn merge_at_once(runs: &[PathBuf], sink: Sink) -> anyhow::Result<()> {
    let mut heap = BinaryHeap::new();
    for path in runs {
        let source = BufReader::new(FrameDecoder::new(File::open(path).with_context(|| Unreadable(path.clone()))?));
        let mut reader = Box::new(Reader { path, source, count: 0, reducer: 0, line: Vec::new(), key_length: 0 });
        heap.extend(reader.advance()?.then_some(reader));
    }
    while let Some(mut least) = heap.peek_mut() {
        sink(Record { count: least.count, reducer: least.reducer, line: &least.line })?;
        if !least.advance()? {
            PeekMut::pop(least);
        }
    }
    Ok(())
}
