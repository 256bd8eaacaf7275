//! Makes members part of the shell job that started them, though each has a process group of its own.
//!
//! They stop while the command is stopped, as by Ctrl-Z. The executor looks at the command's state for that: a command
//! that caught the signal to pass it on could miss an `fg` that came before it had stopped itself.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anagrammer_unix::processes::Process;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, getppid, kill_process_group};

use super::prompt::{self, Prompt};

/// How often [`JobControl::attend`] should be called.
pub const INTERVAL: Duration = Duration::from_millis(100);

/// When the parent's state was last read, and whether it was stopped. All slots share one reading.
static PARENT: OnceLock<Mutex<(Instant, bool)>> = OnceLock::new();

/// From now on members follow this process's parent. Returns whether they share its terminal, and so its session.
pub fn attach() -> io::Result<bool> {
    PARENT.get_or_init(|| Mutex::new((Instant::now(), false)));
    prompt::share_terminal()
}

fn is_parent_stopped() -> bool {
    let Some(mut reading) = PARENT.get().map(Mutex::lock) else { return false };
    if reading.0.elapsed() > INTERVAL / 4 {
        *reading = (Instant::now(), getppid().and_then(Process::read).is_some_and(|parent| parent.is_stopped));
    }
    reading.1
}

/// One member's part in that.
pub struct JobControl {
    member: Pid,
    prompt: Option<Prompt>,
    is_suspended: bool,
}

impl JobControl {
    /// `None` unless the executor is attached.
    pub fn of(member: Pid) -> Option<JobControl> {
        PARENT.get().map(|_| JobControl { member, prompt: Prompt::of(member), is_suspended: false })
    }

    /// Stops the member, lets it go on, or lends it the terminal. Returns whether it has been suspended until now.
    pub fn attend(&mut self) -> bool {
        let was_suspended = self.is_suspended;
        self.is_suspended = is_parent_stopped();
        match (was_suspended, self.is_suspended) {
            (false, true) => _ = kill_process_group(self.member, Signal::TSTP),
            (true, false) => _ = kill_process_group(self.member, Signal::CONT),
            (false, false) => self.is_suspended = self.prompt.as_mut().is_some_and(Prompt::attend),
            (true, true) => {}
        }
        was_suspended
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    /// `signal` is the one that has killed the member, if any.
    pub fn end(self, signal: Option<i32>) {
        if let Some(prompt) = self.prompt {
            prompt.end(signal);
        }
    }
}
