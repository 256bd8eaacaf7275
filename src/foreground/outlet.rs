//! The run's stdout or stderr, which all members share.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use rustix::fs::{FileType, SeekFrom, fstat, ftruncate, seek};

/// A pipe that has taken this much is made to hold as much, so that we and its reader wait for each other less often.
const LARGE_PIPE_BYTES: usize = 1 << 20;

/// A buffered stream that knows how much it has taken, and can take its last bytes back if it is a file.
pub struct Outlet<W: Write> {
    out: BufWriter<W>,
    is_terminal: bool,
    ends_in_mid_line: bool,
    written: u64,
}

impl<W: Write + AsFd> Outlet<W> {
    pub fn new(out: W) -> Outlet<W> {
        let is_terminal = out.as_fd().is_terminal();
        Outlet { out: BufWriter::with_capacity(1 << 16, out), is_terminal, ends_in_mid_line: false, written: 0 }
    }

    /// Whether a progress bar would be drawn into a line of output.
    pub fn is_in_mid_line(&self) -> bool {
        self.is_terminal && self.ends_in_mid_line
    }

    /// How many bytes have been written in all.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// `None` unless it is a file.
    pub fn file_length(&mut self) -> io::Result<Option<u64>> {
        self.out.flush()?;
        let stat = fstat(self.out.get_ref()).ok();
        Ok(stat.filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file()).map(|stat| stat.st_size as u64))
    }

    /// Erases the `count` bytes from `start` on, and says whether it could. That takes a file which ends with them.
    pub fn take_back(&mut self, start: u64, count: u64) -> io::Result<bool> {
        if self.file_length()? != Some(start + count) {
            return Ok(false);
        }
        let file = self.out.get_ref();
        Ok(ftruncate(file, start).and_then(|()| seek(file, SeekFrom::Start(start))).is_ok())
    }
}

impl<W: Write + AsFd> Write for Outlet<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.written..self.written + bytes.len() as u64).contains(&(LARGE_PIPE_BYTES as u64)) {
            _ = rustix::pipe::fcntl_setpipe_size(self.out.get_ref(), LARGE_PIPE_BYTES);
        }
        self.out.write_all(bytes)?;
        self.written += bytes.len() as u64;
        self.ends_in_mid_line = bytes.last().map_or(self.ends_in_mid_line, |last| *last != b'\n');
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
