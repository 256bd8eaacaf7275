//! Cuts a stream into blocks of whole lines, at the same places as GNU parallel's `--pipe`.

use std::io::{self, Read};
use std::mem::{replace, take};

/// A block is held in memory, so a stream without line breaks must not be read for ever.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;
const READ_BYTES: usize = 64 << 10;

/// Where a block ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockSize {
    /// After the last line that fits in so many bytes. A longer line makes this larger, for all later blocks too.
    Bytes(usize),
    /// After so many lines.
    Lines(usize),
}

/// The blocks of a stream. None is empty, and together they are the stream.
pub struct Blocks<R> {
    source: R,
    size: BlockSize,
    /// What has been read. That before `start` was in earlier blocks.
    buffer: Vec<u8>,
    start: usize,
    has_ended: bool,
}

impl<R: Read> Blocks<R> {
    /// Nothing is read yet.
    pub fn new(source: R, size: BlockSize) -> Blocks<R> {
        Blocks { source, size, buffer: Vec::new(), start: 0, has_ended: false }
    }

    fn next_by_bytes(&mut self, mut size: usize) -> io::Result<Vec<u8>> {
        while !self.has_ended {
            let missing = size.saturating_sub(self.buffer.len()).max(1);
            self.buffer.reserve_exact(missing);
            self.has_ended = self.source.by_ref().take(missing as u64).read_to_end(&mut self.buffer)? < missing;
            if self.has_ended {
                break;
            }
            if let Some(last_break) = memchr::memrchr(b'\n', &self.buffer) {
                let rest = self.buffer.split_off(last_break + 1);
                return Ok(replace(&mut self.buffer, rest));
            }
            self.check_size()?;
            size = (size * 13).div_ceil(10) + 1;
            self.size = BlockSize::Bytes(size);
        }
        Ok(take(&mut self.buffer))
    }

    fn next_by_lines(&mut self, lines: usize) -> io::Result<Vec<u8>> {
        let mut end = self.start;
        let mut missing = lines.max(1);
        while missing > 0 {
            if let Some(at) = memchr::memchr(b'\n', &self.buffer[end..]) {
                end += at + 1;
                missing -= 1;
                continue;
            }
            self.buffer.drain(..take(&mut self.start));
            end = self.buffer.len();
            if self.has_ended {
                break;
            }
            self.check_size()?;
            self.read_what_has_come()?;
        }
        Ok(self.buffer[replace(&mut self.start, end)..end].to_vec())
    }

    fn read_what_has_come(&mut self) -> io::Result<()> {
        let mut chunk = [0; READ_BYTES];
        let count = self.source.read(&mut chunk)?;
        self.buffer.extend(&chunk[..count]);
        self.has_ended = count == 0;
        Ok(())
    }

    fn check_size(&self) -> io::Result<()> {
        if self.buffer.len() >= MAX_BLOCK_BYTES {
            return Err(io::Error::other("a block of whole lines would be over the limit of 1 GiB"));
        }
        Ok(())
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = match self.size {
            BlockSize::Bytes(size) if size > MAX_BLOCK_BYTES => Err(io::Error::other("a block can be 1 GiB at most")),
            BlockSize::Bytes(size) => self.next_by_bytes(size),
            BlockSize::Lines(lines) => self.next_by_lines(lines),
        };
        block.map(|block| Some(block).filter(|block| !block.is_empty())).transpose()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn blocks_are_whole_lines_and_lose_nothing(first in "[ab\n]{0,90}", second in "[ab\n]{0,90}", size in 1..30usize) {
            let text = [first.as_bytes(), second.as_bytes()].concat();
            for size in [BlockSize::Bytes(size), BlockSize::Lines(size)] {
                let source = first.as_bytes().chain(second.as_bytes());
                let blocks = Vec::from_iter(Blocks::new(source, size).map(Result::unwrap));
                prop_assert_eq!(&blocks.concat(), &text);
                for block in blocks.iter().rev().skip(1) {
                    prop_assert!(block.ends_with(b"\n"));
                    if let BlockSize::Lines(lines) = size {
                        prop_assert_eq!(block.iter().filter(|byte| **byte == b'\n').count(), lines);
                    }
                }
            }
        }
    }

    #[test]
    fn a_line_that_does_not_fit_makes_all_later_blocks_larger() {
        let text = "a".repeat(2500) + "\n" + &"123\n".repeat(1000);
        let sizes = Blocks::new(text.as_bytes(), BlockSize::Bytes(1000)).map(|block| block.unwrap().len());
        assert_eq!(Vec::from_iter(sizes), [2861, 2864, 776]);
    }
}
