//! The run's stdout or stderr, into which a member's output is copied once, however many attempts it takes.
//!
//! A member that is printed while it runs may be lost and run again. The new attempt's output is then compared with
//! what has been printed, and only the rest is added.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::fs::{FileType, SeekFrom, fstat, ftruncate, seek};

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

/// An attempt's output does not begin with what was printed of an earlier one.
pub struct Diverged;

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

    /// Gives the position from which to read this attempt of the current member.
    pub fn begin(&mut self, attempt: u32, is_running: bool) -> io::Result<u64> {
        if is_running && self.partial.as_ref().is_none_or(|partial| partial.printed.length == 0) {
            self.partial = Some(Partial { file_start: self.file_length()?, ..Partial::default() });
        }
        let Some(partial) = &mut self.partial else { return Ok(0) };
        if std::mem::replace(&mut partial.attempt, attempt) != attempt {
            partial.read = Digest::default();
        }
        Ok(partial.read.length)
    }

    /// Prints as many of the attempt's next bytes as have not been printed.
    pub fn copy(&mut self, mut new: &[u8]) -> io::Result<Result<(), Diverged>> {
        if let Some(Partial { printed, read, .. }) = &mut self.partial {
            let repeated;
            (repeated, new) = new.split_at((printed.length - read.length).min(new.len() as u64) as usize);
            read.add(repeated);
            if !repeated.is_empty()
                && read.length == printed.length
                && read.hasher.finalize() != printed.hasher.finalize()
            {
                return Ok(Err(Diverged));
            }
            if !new.is_empty() {
                read.add(new);
                printed.clone_from(read);
            }
        }
        self.ends_in_mid_line = new.last().map_or(self.ends_in_mid_line, |last| *last != b'\n');
        self.out.write_all(new).map(Ok)
    }

    /// Call this after the last piece of the member's last attempt.
    pub fn finish(&mut self) -> Result<(), Diverged> {
        self.partial.take_if(|partial| partial.read.length == partial.printed.length);
        if self.partial.is_none() { Ok(()) } else { Err(Diverged) }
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
