//! Makes members part of the shell job that started them, though each has a process group of its own.
//!
//! They stop while the command is stopped, as by Ctrl-Z. The executor polls the command's state for that: a command
//! that caught the signal to pass it on could miss an `fg` that came before it had stopped itself.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anagrammer_unix::processes::Process;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getppid, kill_process_group};

use super::terminal::{self, TerminalUser};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Set once the executor is attached. All slots share one reading.
static PARENT: OnceLock<Mutex<ParentState>> = OnceLock::new();

struct ParentState {
    read_at: Instant,
    is_stopped: bool,
}

/// From now on members follow this process's parent. Returns whether they share its terminal, and so its session.
pub fn attach() -> io::Result<bool> {
    PARENT.get_or_init(|| Mutex::new(ParentState { read_at: Instant::now(), is_stopped: false }));
    terminal::share()
}

fn is_parent_stopped() -> bool {
    let Some(mut parent) = PARENT.get().map(Mutex::lock) else { return false };
    if parent.read_at.elapsed() > POLL_INTERVAL / 4 {
        parent.read_at = Instant::now();
        parent.is_stopped = getppid().and_then(Process::read).is_some_and(|process| process.is_stopped);
    }
    parent.is_stopped
}

/// Suspends and resumes one member with the command.
pub struct JobControl {
    member: Pid,
    pub terminal: Option<TerminalUser>,
    is_suspended: bool,
    time_suspended: Duration,
    last_tick: Instant,
}

impl JobControl {
    /// `None` unless the executor is attached.
    pub fn of(member: Pid) -> Option<JobControl> {
        PARENT.get().map(|_| JobControl {
            member,
            terminal: TerminalUser::of(member),
            is_suspended: false,
            time_suspended: Duration::ZERO,
            last_tick: Instant::now(),
        })
    }

    /// When [`Self::tick`] next has something to do.
    pub fn deadline(&self) -> Instant {
        self.last_tick + POLL_INTERVAL
    }

    /// Suspends the member, resumes it, or lends it the terminal.
    pub fn tick(&mut self, now: Instant) {
        if now < self.deadline() {
            return;
        }
        let was_suspended = self.is_suspended;
        if was_suspended {
            self.time_suspended += now - self.last_tick;
        }
        self.last_tick = now;
        self.is_suspended = is_parent_stopped();
        match (was_suspended, self.is_suspended) {
            (false, true) => _ = kill_process_group(self.member, Signal::TSTP),
            (true, false) => _ = kill_process_group(self.member, Signal::CONT),
            (false, false) => self.is_suspended = self.terminal.as_mut().is_some_and(TerminalUser::poll),
            (true, true) => {}
        }
    }

    /// Moves the member's timeout, since time spent suspended does not count. `None` while it is suspended.
    pub fn postpone(&self, timeout: Instant) -> Option<Instant> {
        timeout.checked_add(self.time_suspended).filter(|_| !self.is_suspended)
    }
}
