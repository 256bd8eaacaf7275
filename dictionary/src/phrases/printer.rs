//! Spells out what a search has found.
//!
//! That is a walk of the tree, as text: a character for each class that is taken, one for a step back, and one
//! wherever the classes on the path make an anagram. It is several times shorter than the lines that it stands for.

use std::io::{self, Write};

use super::Puzzle;

pub const DONE: char = '.';
pub const BACK: char = '<';
const FIRST_MARK: u32 = 0x80;
const SURROGATES: std::ops::Range<u32> = 0xd800..0xe000;
pub const MAX_CLASSES: usize = 1_000_000;

/// The character that stands for a class.
#[expect(clippy::expect_used, reason = "a puzzle has at most MAX_CLASSES")]
pub fn mark(class: u32) -> char {
    let code = class + FIRST_MARK;
    char::from_u32(if code < SURROGATES.start { code } else { code + SURROGATES.len() as u32 })
        .expect("classes are fewer than characters")
}

fn class_of(mark: char) -> usize {
    (u32::from(mark) - FIRST_MARK) as usize - if u32::from(mark) < SURROGATES.start { 0 } else { SURROGATES.len() }
}

/// Writes the anagrams that a search has found, one a line.
pub struct Printer<'a, W> {
    puzzle: &'a Puzzle,
    line: Vec<u8>,
    out: W,
}

impl<'a, W: Write> Printer<'a, W> {
    /// One that writes to `out`, and starts every line with `prefix`.
    pub fn new(puzzle: &'a Puzzle, prefix: &str, out: W) -> Self {
        Printer { puzzle, line: prefix.into(), out }
    }

    /// Writes the lines that one search's `found` stands for.
    pub fn print(&mut self, found: &str) -> io::Result<()> {
        let mut path = Vec::new();
        for step in found.chars() {
            match step {
                DONE => self.spell(&path, 0)?,
                BACK => _ = path.pop(),
                mark => path.push(class_of(mark)),
            }
        }
        self.out.flush()
    }

    /// Words of one class come in the list's order, so that no pair of them is printed twice.
    fn spell(&mut self, classes: &[usize], first_word: usize) -> io::Result<()> {
        let Some((class, rest)) = classes.split_first() else { return Ok(()) };
        let length = self.line.len();
        for (at, word) in self.puzzle.classes[*class].words.iter().enumerate().skip(first_word) {
            self.line.extend_from_slice(word.as_bytes());
            self.line.push(if rest.is_empty() { b'\n' } else { b' ' });
            match rest.first() {
                None => self.out.write_all(&self.line)?,
                Some(next) => self.spell(rest, if next == class { at } else { 0 })?,
            }
            self.line.truncate(length);
        }
        Ok(())
    }
}
