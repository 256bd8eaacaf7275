//! A umask for one thread and what it starts. `posix_spawn` cannot set a child's, and `fork` is slow.

use std::cell::Cell;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::Mode;
use rustix::process::umask;
use rustix::thread::{UnshareFlags, unshare_unsafe};

#[derive(Clone, Copy)]
enum State {
    Shared,
    /// A container's system call filter may forbid a thread its own.
    Refused,
    Own {
        original: Mode,
        current: Mode,
    },
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Shared) };
}

/// Gives this thread the mask, or with `None` the process's again. The owner's own rights are never masked.
pub fn set_for_thread(mask: Option<u32>) {
    let wanted = mask.map(|mask| Mode::from_raw_mode(mask & 0o077));
    let state = match (STATE.get(), wanted) {
        // SAFETY: the descriptor table stays shared. Only the umask, the root and the current folder are copied.
        (State::Shared, Some(wanted)) => match unsafe { unshare_unsafe(UnshareFlags::FS) } {
            Ok(()) => State::Own { original: umask(wanted), current: wanted },
            Err(_) => State::Refused,
        },
        (State::Own { original, current }, _) if wanted.unwrap_or(original) != current => {
            let current = wanted.unwrap_or(original);
            umask(current);
            State::Own { original, current }
        }
        (unchanged, _) => unchanged,
    };
    STATE.set(state);
}

/// Makes the command start with the mask. That is free if this thread has it already.
pub fn set_for_command(command: &mut Command, mask: u32) {
    static OF_PROCESS: std::sync::OnceLock<Option<u32>> = std::sync::OnceLock::new();
    let wanted = Mode::from_raw_mode(mask & 0o777);
    let inherited = match STATE.get() {
        State::Own { current, .. } => Some(current),
        State::Shared | State::Refused => OF_PROCESS.get_or_init(current).map(Mode::from_raw_mode),
    };
    if inherited != Some(wanted) {
        let hook = move || {
            umask(wanted);
            Ok(())
        };
        // SAFETY: the hook makes one system call and allocates nothing.
        unsafe { command.pre_exec(hook) };
    }
}

/// This process's umask, which Linux shows from 4.7 on. The system call cannot read it without changing it.
pub fn current() -> Option<u32> {
    // The process's name is in there, and need not be UTF-8.
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let digits = status.lines().find_map(|line| line.strip_prefix("Umask:"))?;
    u32::from_str_radix(digits.trim(), 8).ok()
}
