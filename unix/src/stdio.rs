//! The standard streams, as a parent may hand them down: non-blocking, closed, or on a full disk.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};

/// Prints a line on stderr. Unlike `eprintln!`, it does not panic if that fails: there is nobody left to tell.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::stdio::write_line(format_args!($($argument)*))
    };
}

/// What [`say!`] calls. One write, so that lines from several threads do not mix.
pub fn write_line(line: std::fmt::Arguments) {
    _ = stderr().write_all(crate::os_text::readable(&format!("{line}\n")).as_bytes());
}

/// An unbuffered stream that waits for its other end, even if its descriptor is non-blocking.
///
/// The descriptor is shared with the parent, so its flags are not ours to change.
pub struct Blocking<S>(S);

pub fn stdin() -> Blocking<io::Stdin> {
    Blocking(io::stdin())
}

pub fn stdout() -> Blocking<io::Stdout> {
    Blocking(io::stdout())
}

pub fn stderr() -> Blocking<io::Stderr> {
    Blocking(io::stderr())
}

impl<S: AsFd> Blocking<S> {
    fn when_ready(&self, event: PollFlags, mut call: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
        loop {
            match retry_on_intr(&mut call) {
                Err(Errno::AGAIN) => retry_on_intr(|| poll(&mut [PollFd::new(&self.0, event)], None))?,
                done => return Ok(done?),
            };
        }
    }
}

impl<S: io::IsTerminal> Blocking<S> {
    pub fn is_terminal(&self) -> bool {
        self.0.is_terminal()
    }
}

impl<S: AsFd> AsFd for Blocking<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl<S: AsFd> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, || rustix::io::read(&self.0, &mut *buffer))
    }
}

impl<S: AsFd> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, || rustix::io::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
