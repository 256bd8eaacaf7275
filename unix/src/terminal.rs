//! The controlling terminal, and which process group may read it.

use std::fs::File;
use std::os::fd::AsRawFd;

use rustix::process::Pid;

use crate::signals;

/// This process's controlling terminal.
pub struct Terminal(File);

impl Terminal {
    /// Opens it, or gives `None` if there is none.
    pub fn open() -> Option<Terminal> {
        File::open("/dev/tty").ok().map(Terminal)
    }

    /// The group that may read it, and that gets the signals of its keys.
    pub fn foreground(&self) -> Option<Pid> {
        // SAFETY: the descriptor is open.
        Pid::from_raw(unsafe { libc::tcgetpgrp(self.0.as_raw_fd()) }.max(0))
    }

    /// Makes this group the foreground, even if this process is in the background. Returns whether that worked.
    pub fn set_foreground(&self, group: Pid) -> bool {
        // SAFETY: the descriptor is open.
        let set = || unsafe { libc::tcsetpgrp(self.0.as_raw_fd(), group.as_raw_pid()) };
        signals::while_blocked(libc::SIGTTOU, set) == 0
    }
}
