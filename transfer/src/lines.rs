//! Reads a list line by line, so that each line can be used before the next has been written.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use encoding_rs::{Encoding, UTF_8};

use crate::text_file;

/// Linux's limit on one argument.
const MAX_LINE_BYTES: usize = 128 << 10;

/// What ends each line of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Separator {
    /// LF, CRLF or CR. The list is text as people save it, and blank lines are left out.
    #[default]
    LineBreak,
    /// NUL, as from `find -print0`. Only empty lines are left out.
    Nul,
}

/// The lines of a list. Bytes that are not UTF-8 are kept, as [`os_text`] keeps them.
pub struct Lines {
    source: Box<dyn BufRead + Send>,
    /// What errors call the list.
    name: String,
    separator: Separator,
    has_begun: bool,
    /// The number of the line that is being read, from 1.
    number: u64,
    follows_carriage_return: bool,
}

impl Lines {
    /// Nothing is read yet.
    pub fn new(source: impl Read + Send + 'static, name: &str, separator: Separator) -> Lines {
        Lines {
            source: Box::new(BufReader::with_capacity(64 << 10, source)),
            name: name.into(),
            separator,
            has_begun: false,
            number: 1,
            follows_carriage_return: false,
        }
    }

    /// Skips UTF-8's byte-order mark. UTF-16 comes from an editor and not from a slow program, so it is read whole.
    fn read_byte_order_mark(&mut self) -> anyhow::Result<()> {
        match Encoding::for_bom(self.source.fill_buf()?) {
            Some((encoding, length)) if encoding == UTF_8 => self.source.consume(length),
            Some(_) => self.source = Box::new(Cursor::new(text_file::decode(&mut self.source, 0)?)),
            None => {}
        }
        Ok(())
    }

    fn next_line(&mut self) -> anyhow::Result<Option<String>> {
        let is_text = self.separator == Separator::LineBreak;
        if !std::mem::replace(&mut self.has_begun, true) && is_text {
            self.read_byte_order_mark()?;
        }
        loop {
            let mut bytes = Vec::new();
            let end = self.read_to_separator(&mut bytes)?;
            let number = self.number;
            ensure!(
                !bytes.contains(&0),
                "line {number} is not text in UTF-8, or in UTF-16 with a byte-order mark. If NULs separate its items, add -0"
            );
            ensure!(bytes.len() <= MAX_LINE_BYTES, "line {number} is too long: the limit is 128 KiB");

            let completes_crlf = self.follows_carriage_return && bytes.is_empty() && end == Some(b'\n');
            self.number += u64::from(!completes_crlf);
            self.follows_carriage_return = end == Some(b'\r');
            let line = os_text::encode_bytes(&bytes);
            let is_blank = if is_text { line.trim().is_empty() } else { line.is_empty() };
            if !is_blank || end.is_none() {
                return Ok((!is_blank).then_some(line));
            }
        }
    }

    /// Gives the separator that ended the line. There is none at the list's end, or once the line is too long.
    fn read_to_separator(&mut self, line: &mut Vec<u8>) -> io::Result<Option<u8>> {
        while line.len() <= MAX_LINE_BYTES {
            let available = self.source.fill_buf()?;
            let found = match self.separator {
                Separator::LineBreak => memchr::memchr2(b'\n', b'\r', available),
                Separator::Nul => memchr::memchr(0, available),
            };
            let length = found.unwrap_or(available.len());
            let end = found.map(|at| available[at]);
            line.extend(&available[..length]);
            self.source.consume(length + usize::from(end.is_some()));
            if end.is_some() || length == 0 {
                return Ok(end);
            }
        }
        Ok(None)
    }
}

impl Iterator for Lines {
    type Item = anyhow::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_line().with_context(|| format!("cannot read {}", self.name)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8], separator: Separator) -> anyhow::Result<Vec<String>> {
        Lines::new(Cursor::new(bytes.to_vec()), "list", separator).collect()
    }

    #[test]
    fn a_list_is_the_same_however_it_was_saved() {
        let forms: [&[u8]; 4] = [b"a\nb c\n", b"\xef\xbb\xbfa\r\n \r\nb c", b"\ra\rb c\r", b"\xff\xfea\0\n\0b\0 \0c\0"];
        for form in forms {
            assert_eq!(lines(form, Separator::LineBreak).unwrap(), ["a", "b c"]);
        }
    }

    #[test]
    fn names_between_nuls_stay_as_they_are() {
        assert_eq!(lines(b"a\r\nb\0 \0\0\xef\xbb\xbf", Separator::Nul).unwrap(), ["a\r\nb", " ", "\u{feff}"]);
    }

    #[test]
    fn an_error_names_its_line() {
        let error = lines(b"a\r\n\r\nb\0c\r\n", Separator::LineBreak).unwrap_err();
        assert!(format!("{error:#}").starts_with("cannot read list: line 3 is not text"), "{error:#}");
        let mut endless = Lines::new(io::repeat(b'a'), "list", Separator::Nul);
        assert!(format!("{:#}", endless.next().unwrap().unwrap_err()).contains("line 1 is too long"));
    }
}
