//! Asks a running member to stop.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

/// Between TERM and KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

const TERMINATE: u8 = 1;
const KILL: u8 = 2;

pub struct Stop {
    level: AtomicU8,
    /// Readable after a change, so that a runner can wait for this and for its process at once.
    changed: OwnedFd,
}

impl Stop {
    /// Fails if no file descriptor is free.
    pub fn new() -> std::io::Result<Stop> {
        Ok(Stop { level: AtomicU8::new(0), changed: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)? })
    }

    /// Stop, with time to clean up.
    pub fn terminate(&self) {
        self.raise(TERMINATE);
    }

    pub fn kill(&self) {
        self.raise(KILL);
    }

    fn raise(&self, level: u8) {
        self.level.fetch_max(level, Ordering::SeqCst);
        _ = rustix::io::write(&self.changed, &1u64.to_ne_bytes());
    }

    pub fn is_asked(&self) -> bool {
        self.level.load(Ordering::SeqCst) >= TERMINATE
    }

    pub fn is_urgent(&self) -> bool {
        self.level.load(Ordering::SeqCst) >= KILL
    }

    /// Makes the descriptor wait for the next change.
    pub fn acknowledge(&self) {
        _ = rustix::io::read(&self.changed, &mut [0; 8]);
    }

    pub(crate) fn reset(&self) {
        if self.level.swap(0, Ordering::SeqCst) > 0 {
            self.acknowledge();
        }
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changed.as_fd()
    }
}
