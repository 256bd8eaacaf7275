//! The frames that an interpreter exchanges with its executor, and a caller with its pool. `docs/calls.md` lists them.
//!
//! A frame is a kind and some parts. Frames and parts have the same head: a letter, and then the length of what
//! follows in four bytes, lowest first.

use std::io;

const HEAD_BYTES: usize = 5;

/// A part that has a value itself, or text.
pub const BYTES: u8 = b'b';
/// A part that has the path of a file with a value.
pub const FILE: u8 = b'f';
/// A part that has the hash of a value in the content store.
pub const HASH: u8 = b'h';
/// A part that names a member: its job in eight bytes and its index in four, lowest first.
pub const MEMBER: u8 = b'm';

/// A frame, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame<'a> {
    /// What it is.
    pub kind: u8,
    /// What follows its head.
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes the first frame off `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Frame<'a>> {
        let (&[kind, length @ ..], rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(length) as usize)?;
        *bytes = rest;
        Some(Frame { kind, body })
    }

    /// Its parts, in order.
    pub fn parts(self) -> impl Iterator<Item = Frame<'a>> {
        let mut rest = self.body;
        std::iter::from_fn(move || Frame::take(&mut rest))
    }
}

/// Adds a frame to a buffer, a part at a time.
pub struct FrameWriter<'a> {
    buffer: &'a mut Vec<u8>,
    /// Where the frame's body starts.
    start: usize,
}

impl<'a> FrameWriter<'a> {
    /// Begins a frame of this kind.
    pub fn new(buffer: &'a mut Vec<u8>, kind: u8) -> FrameWriter<'a> {
        buffer.extend([kind, 0, 0, 0, 0]);
        FrameWriter { start: buffer.len(), buffer }
    }

    /// Adds a part.
    pub fn part(&mut self, kind: u8, body: &[u8]) -> &mut Self {
        self.buffer.push(kind);
        self.buffer.extend((body.len() as u32).to_le_bytes());
        self.buffer.extend(body);
        self
    }

    /// The length of its body so far.
    pub fn body_bytes(&self) -> usize {
        self.buffer.len() - self.start
    }

    /// Fills in its length. Fails if that does not fit.
    pub fn finish(&mut self) -> io::Result<()> {
        let length = u32::try_from(self.body_bytes()).map_err(|_| io::Error::other("a frame is over 4 GiB"))?;
        self.buffer[self.start - 4..self.start].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }
}
