//! The run's stdout or stderr, into which a member's output is copied once, however many attempts it takes.
//!
//! A member that is printed while it runs may be lost and run again. The new attempt's output is then compared with
//! what has been printed, and only the rest is added.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use anagrammer_client::{Error, LogReader, Piece};
use rustix::fs::{FileType, SeekFrom, fstat, ftruncate, seek};

use crate::terminal::Progress;

/// Stdout or stderr, with what has been printed of the current member.
pub struct Outlet<W: Write> {
    out: BufWriter<W>,
    is_terminal: bool,
    ends_in_mid_line: bool,
    /// Set while the current member has been printed in part.
    partial: Option<Partial>,
}

/// What has been printed of a member that was still running.
#[derive(Default)]
struct Partial {
    /// The length of the outlet before it, if that is a file.
    file_start: Option<u64>,
    printed: Digest,
    attempt: u32,
    /// What has been read of that attempt. It is behind `printed` while they are being compared.
    read: Digest,
}

#[derive(Clone, Default)]
struct Digest {
    length: u64,
    hasher: blake3::Hasher,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
    }
}

#[derive(PartialEq)]
pub enum Copied {
    Whole,
    /// The attempt's output does not begin with what was printed of an earlier one.
    Diverged,
}

impl<W: Write + AsFd> Outlet<W> {
    pub fn new(out: W) -> Outlet<W> {
        let is_terminal = out.as_fd().is_terminal();
        Outlet { out: BufWriter::with_capacity(1 << 16, out), is_terminal, ends_in_mid_line: false, partial: None }
    }

    /// Whether a progress bar would be drawn into a line of output.
    pub fn is_in_mid_line(&self) -> bool {
        self.is_terminal && self.ends_in_mid_line
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Prints as much of an attempt's log as has not been printed.
    ///
    /// An attempt that still runs is printed `live`: each piece shows at once, with this bar out of its way.
    pub fn copy(&mut self, log: LogReader, attempt: u32, live: Option<&Progress>) -> Result<Copied, Error> {
        for piece in log.starting_at(self.begin(attempt, live.is_some())?) {
            let Piece { gap, bytes } = piece?;
            if gap > 0 {
                return Err(io::Error::other(format!("the server has not kept {gap} bytes of the output")).into());
            }
            let Some(new) = self.unprinted(&bytes) else { return Ok(Copied::Diverged) };
            self.ends_in_mid_line = new.last().map_or(self.ends_in_mid_line, |last| *last != b'\n');
            match live {
                Some(progress) => progress.clear_while(|| {
                    self.out.write_all(new)?;
                    self.out.flush().map(|()| !self.is_in_mid_line())
                })?,
                None => self.out.write_all(new)?,
            }
        }
        if live.is_none() {
            if self.partial.as_ref().is_some_and(|partial| partial.read.length < partial.printed.length) {
                return Ok(Copied::Diverged);
            }
            self.forget();
        }
        Ok(Copied::Whole)
    }

    /// Gives the position from which to read this attempt of the current member.
    fn begin(&mut self, attempt: u32, is_running: bool) -> io::Result<u64> {
        if is_running && self.partial.as_ref().is_none_or(|partial| partial.printed.length == 0) {
            self.partial = Some(Partial { file_start: self.file_length()?, ..Partial::default() });
        }
        let Some(partial) = &mut self.partial else { return Ok(0) };
        if std::mem::replace(&mut partial.attempt, attempt) != attempt {
            partial.read = Digest::default();
        }
        Ok(partial.read.length)
    }

    /// Those of the attempt's next bytes that no earlier attempt has printed, or `None` if it printed others.
    fn unprinted<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let Some(Partial { printed, read, .. }) = &mut self.partial else { return Some(bytes) };
        let (repeated, new) = bytes.split_at((printed.length - read.length).min(bytes.len() as u64) as usize);
        read.add(repeated);
        if !repeated.is_empty() && read.length == printed.length && read.hasher.finalize() != printed.hasher.finalize()
        {
            return None;
        }
        if !new.is_empty() {
            read.add(new);
            printed.clone_from(read);
        }
        Some(new)
    }

    /// Leaves what was printed of the current member as it is, and starts afresh.
    pub fn forget(&mut self) {
        self.partial = None;
    }

    /// Forgets what was printed of the current member, and says whether it could also be erased. That takes a file
    /// to which nothing else has been written since.
    pub fn take_back(&mut self) -> io::Result<bool> {
        let Some(Partial { file_start: Some(start), printed, .. }) = self.partial.take() else { return Ok(false) };
        if self.file_length()? != Some(start + printed.length) {
            return Ok(false);
        }
        let file = self.out.get_ref();
        Ok(ftruncate(file, start).and_then(|()| seek(file, SeekFrom::Start(start))).is_ok())
    }

    fn file_length(&mut self) -> io::Result<Option<u64>> {
        self.out.flush()?;
        let stat = fstat(self.out.get_ref()).ok();
        Ok(stat.filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file()).map(|stat| stat.st_size as u64))
    }
}
