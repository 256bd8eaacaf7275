//! Puts a tag and a tab before each line of a member's output.

use std::io::{self, Write};

use anagrammer_client::MemberView;
use anagrammer_unix::os_text;

/// How to tag the members of a job.
#[derive(Clone, Copy)]
pub struct Tag {
    /// Gives a member's tag, without the tab.
    pub text: fn(&MemberView) -> String,
    pub dialect: Dialect,
}

impl Tag {
    /// Tags each member with its item and its parameters.
    pub const LABEL: Tag = Tag { text: |member| member.label().unwrap_or_default(), dialect: Dialect::Own };

    /// A tagger for one channel of this member.
    pub fn tagger(&self, member: &MemberView) -> Tagger {
        Tagger::new(&(self.text)(member), self.dialect)
    }
}

/// What counts as a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// A newline ends a line. A last line that lacks one gets one, so that the next tag starts a line too.
    Own,
    /// A carriage return ends a line too, and a last line is left as it is.
    GnuParallel,
}

/// Tags one stream, which may come in pieces of any size.
pub struct Tagger {
    /// The tag and its tab.
    prefix: Vec<u8>,
    dialect: Dialect,
    is_in_mid_line: bool,
}

impl Tagger {
    /// `tag` is text as [`os_text::encode`] makes it.
    pub fn new(tag: &str, dialect: Dialect) -> Tagger {
        let tag = if dialect == Dialect::Own { tag.replace(['\n', '\r', '\t'], " ") } else { tag.into() };
        Tagger { prefix: [os_text::decode(&tag).as_encoded_bytes(), b"\t"].concat(), dialect, is_in_mid_line: false }
    }

    /// Writes the stream's next bytes. A line's tag is written with its first byte.
    pub fn write(&mut self, mut bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        while !bytes.is_empty() {
            if !self.is_in_mid_line {
                out.write_all(&self.prefix)?;
            }
            let line_end = match self.dialect {
                Dialect::Own => memchr::memchr(b'\n', bytes),
                Dialect::GnuParallel => memchr::memchr2(b'\n', b'\r', bytes),
            };
            let (line, rest) = bytes.split_at(line_end.map_or(bytes.len(), |end| end + 1));
            out.write_all(line)?;
            self.is_in_mid_line = line_end.is_none();
            bytes = rest;
        }
        Ok(())
    }

    /// Ends the stream. What is written after this starts with a tag.
    pub fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        if std::mem::take(&mut self.is_in_mid_line) && self.dialect == Dialect::Own {
            out.write_all(b"\n")?;
        }
        Ok(())
    }
}
