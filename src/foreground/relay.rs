//! Copies one channel of one member to an outlet once, however many attempts the member takes.
//!
//! A member that is printed while it runs may be lost and run again. The new attempt's output is then compared with
//! what has been printed, and only the rest is added.

use std::io::{self, Write};
use std::os::fd::AsFd;

use anagrammer_client::{Channel, Client, Error, LogReader, Piece};
use anagrammer_proto::command::Output;
use anagrammer_proto::job::Member;

use super::outlet::Outlet;
use super::style::Grain;
use super::tag::Tagger;

/// One channel of one attempt, as far as the server has it.
#[derive(Clone, Copy)]
pub struct Log<'a> {
    pub client: &'a Client,
    pub member: Member,
    pub attempt: u32,
    pub channel: Channel,
    pub output: &'a Output,
}

impl<'a> Log<'a> {
    fn read_from(&self, position: u64) -> LogReader<'a> {
        self.client.read_known(self.member, self.attempt, self.channel, self.output).starting_at(position)
    }
}

/// What has been printed of one channel of a member.
#[derive(Default)]
pub struct Relay {
    tagger: Option<Tagger>,
    /// The member's own bytes that have been printed while it ran.
    printed: Digest,
    /// How many bytes the outlet has taken for them, with their tags.
    written: u64,
    /// The outlet's length before those, if it is a file.
    file_start: Option<u64>,
    /// The attempt that is being read.
    attempt: u32,
    /// What has been read of it. That is behind `printed` while the two are being compared.
    read: Digest,
    /// How far it has been searched for the ends of lines.
    searched: u64,
}

#[derive(Clone, Default)]
struct Digest {
    length: u64,
    hasher: crc32fast::Hasher,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
    }

    fn checksum(&self) -> u32 {
        self.hasher.clone().finalize()
    }
}

/// What came of a copy.
#[derive(PartialEq)]
pub enum Copied {
    Whole,
    /// The attempt's output does not begin with what was printed of an earlier one. Nothing of it has been printed.
    Diverged,
}

impl Relay {
    pub fn new(tagger: Option<Tagger>) -> Relay {
        Relay { tagger, ..Relay::default() }
    }

    /// Prints what is new in a log: all of it if the attempt is over, and whole grains if it is still `live`.
    pub fn copy(
        &mut self,
        log: Log,
        live: Option<Grain>,
        out: &mut Outlet<impl Write + AsFd>,
    ) -> Result<Copied, Error> {
        if self.attempt != log.attempt {
            self.attempt = log.attempt;
            self.read = Digest::default();
            self.searched = 0;
        }
        match live {
            Some(grain) => self.copy_live(log, grain, out),
            None => self.copy_rest(log, out),
        }
    }

    fn copy_live(&mut self, log: Log, grain: Grain, out: &mut Outlet<impl Write + AsFd>) -> Result<Copied, Error> {
        if self.written == 0 {
            self.file_start = out.file_length()?;
        }
        let end = if grain == Grain::Line { self.find_last_line_end(log)? } else { log.output.bytes };
        for piece in log.read_from(self.read.length).ending_at(end) {
            let bytes = unbroken(piece?)?;
            let Some(new) = self.unprinted(&bytes) else { return Ok(Copied::Diverged) };
            if !new.is_empty() {
                self.read.add(new);
                self.printed.clone_from(&self.read);
                self.write(new, out)?;
            }
        }
        Ok(Copied::Whole)
    }

    /// Nothing will be compared with this attempt, so it is not hashed, and a further one starts afresh.
    fn copy_rest(&mut self, log: Log, out: &mut Outlet<impl Write + AsFd>) -> Result<Copied, Error> {
        if log.output.bytes < self.printed.length {
            return Ok(Copied::Diverged);
        }
        for piece in log.read_from(self.read.length) {
            let bytes = unbroken(piece?)?;
            let Some(new) = self.unprinted(&bytes) else { return Ok(Copied::Diverged) };
            self.write(new, out)?;
        }
        self.start_afresh(out)?;
        Ok(Copied::Whole)
    }

    /// Leaves what was printed as it is, and forgets it.
    pub fn start_afresh(&mut self, out: &mut impl Write) -> io::Result<()> {
        *self = Relay::new(self.tagger.take());
        self.tagger.as_mut().map_or(Ok(()), |tagger| tagger.finish(out))
    }

    /// Starts afresh, and says whether what was printed could also be erased.
    pub fn take_back(&mut self, out: &mut Outlet<impl Write + AsFd>) -> io::Result<bool> {
        let is_erased = self.file_start.map_or(Ok(false), |start| out.take_back(start, self.written))?;
        // A line that is gone needs no end.
        if is_erased { self.start_afresh(&mut io::sink()) } else { self.start_afresh(out) }?;
        Ok(is_erased)
    }

    /// The position after the log's last whole line. A line can be of any length, so it waits there, not in memory.
    fn find_last_line_end(&mut self, log: Log) -> Result<u64, Error> {
        let mut end = self.read.length;
        for piece in log.read_from(self.searched) {
            let bytes = unbroken(piece?)?;
            if let Some(at) = memchr::memrchr2(b'\n', b'\r', &bytes) {
                end = self.searched + at as u64 + 1;
            }
            self.searched += bytes.len() as u64;
        }
        Ok(end)
    }

    /// Those of the attempt's next bytes that no earlier attempt has printed, or `None` if that printed others.
    fn unprinted<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let Relay { printed, read, .. } = self;
        let (repeated, new) = bytes.split_at((printed.length - read.length).min(bytes.len() as u64) as usize);
        read.add(repeated);
        let has_caught_up = !repeated.is_empty() && read.length == printed.length;
        (!has_caught_up || read.checksum() == printed.checksum()).then_some(new)
    }

    fn write(&mut self, bytes: &[u8], out: &mut Outlet<impl Write + AsFd>) -> io::Result<()> {
        let before = out.written();
        match &mut self.tagger {
            Some(tagger) => tagger.write(bytes, out)?,
            None => out.write_all(bytes)?,
        }
        self.written += out.written() - before;
        Ok(())
    }
}

/// The piece's bytes, unless some are missing before them.
fn unbroken(Piece { gap, bytes }: Piece) -> io::Result<Vec<u8>> {
    if gap > 0 {
        return Err(io::Error::other(format!("the server has not kept {gap} bytes of the output")));
    }
    Ok(bytes)
}
