//! Asks a running member to stop.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

/// How long a member has between TERM and KILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);

const TERMINATE: u8 = 1;
const KILL: u8 = 2;

/// Tells a [`Runner`](crate::Runner) to stop its member. A runner checks it, or polls its file descriptor.
pub struct Stop {
    level: AtomicU8,
    /// Readable after a change, so that a runner can wait for this and for its process at once.
    changed: OwnedFd,
}

impl Stop {
    /// One that has not been asked. Fails if no file descriptor is free.
    pub fn new() -> std::io::Result<Stop> {
        Ok(Stop { level: AtomicU8::new(0), changed: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)? })
    }

    /// Asks the member to stop, with time to clean up.
    pub fn terminate(&self) {
        self.raise(TERMINATE);
    }

    /// Asks for the member to be ended at once.
    pub fn kill(&self) {
        self.raise(KILL);
    }

    fn raise(&self, level: u8) {
        self.level.fetch_max(level, Ordering::SeqCst);
        _ = rustix::io::write(&self.changed, &1u64.to_ne_bytes());
    }

    /// Whether the member should stop, in either way.
    pub fn is_asked(&self) -> bool {
        self.level.load(Ordering::SeqCst) >= TERMINATE
    }

    /// Whether the member should be ended at once.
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
