//! The standard streams, as a parent may hand them down: non-blocking, closed, or on a full disk.

use std::io::{self, BufRead, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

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
    let line = line.to_string();
    let line = crate::os_text::readable(&line);
    match DIVERSION.get() {
        Some(diversion) => (diversion.write_line)(&line),
        None => _ = stderr().write_all(format!("{line}\n").as_bytes()),
    }
}

static DIVERSION: OnceLock<Diversion> = OnceLock::new();

/// Where lines go that are meant for stderr, in a process whose stderr is a log.
pub struct Diversion {
    /// Takes each line of [`say!`], without its newline.
    pub write_line: fn(&str),
    /// Whether it also takes what children write to [`stderr_for_child`].
    pub includes_children: bool,
}

/// Diverts lines for the rest of the process's life. Only the first call counts.
pub fn divert(diversion: Diversion) {
    _ = DIVERSION.set(diversion);
}

/// A stream for a child whose output belongs on this process's stderr.
pub fn stderr_for_child() -> io::Result<OwnedFd> {
    const MAX_LINE_BYTES: u64 = 64 << 10;
    if !DIVERSION.get().is_some_and(|diversion| diversion.includes_children) {
        return io::stderr().as_fd().try_clone_to_owned();
    }
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        let mut reader = io::BufReader::new(reader);
        let mut line = Vec::new();
        while let Ok(1..) = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            say!("{}", String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
    })?;
    Ok(writer.into())
}

/// An unbuffered stream that waits for its other end, even if its descriptor is non-blocking.
///
/// The descriptor is shared with the parent, so its flags are not ours to change.
pub struct Blocking<S>(S);

/// Standard input.
pub fn stdin() -> Blocking<io::Stdin> {
    Blocking(io::stdin())
}

/// Standard output.
pub fn stdout() -> Blocking<io::Stdout> {
    Blocking(io::stdout())
}

/// Standard error.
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
    /// Whether the stream is a terminal.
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
