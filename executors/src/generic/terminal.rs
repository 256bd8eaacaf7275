//! Lends the terminal to a member that asks on it, as ssh and sudo do for a password.
//!
//! Each member is a background group, so the kernel stops it when it reads the terminal. It is then made the
//! foreground until it ends, one member at a time, as by a shell's `fg`.

use std::io;
use std::sync::OnceLock;

use anagrammer_unix::processes::{Process, peek};
use anagrammer_unix::terminal::Terminal;
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, WaitIdOptions, getpid, kill_process_group, setpgid};

struct SharedTerminal {
    terminal: Terminal,
    /// The group of the command that the user started.
    owner: Pid,
    /// Held for the member that is in the foreground.
    turn: Mutex<()>,
}

static SHARED: OnceLock<SharedTerminal> = OnceLock::new();

/// Leaves the parent's process group, but not its terminal. Does nothing and returns false if there is none.
pub fn share() -> io::Result<bool> {
    let Some(terminal) = Terminal::open() else { return Ok(false) };
    // A group that is led from outside our PID namespace has no id here, so the terminal could not go back to it.
    let Some(owner) = Process::read(getpid()).and_then(|own| own.group) else {
        return Ok(false);
    };
    setpgid(None, None)?;
    Ok(SHARED.set(SharedTerminal { terminal, owner, turn: Mutex::new(()) }).is_ok())
}

/// One member's use of the terminal.
pub struct TerminalUser {
    shared: &'static SharedTerminal,
    member: Pid,
    turn: Option<MutexGuard<'static, ()>>,
}

impl TerminalUser {
    /// `None` if members have no terminal.
    pub fn of(member: Pid) -> Option<TerminalUser> {
        SHARED.get().map(|shared| TerminalUser { shared, member, turn: None })
    }

    /// Lends the terminal if the member has been stopped for reading it. Returns whether Ctrl-Z has stopped the member.
    pub fn poll(&mut self) -> bool {
        let stopped = peek(self.member, WaitIdOptions::STOPPED).ok().flatten();
        match stopped.and_then(|status| Signal::from_named_raw(status.stopping_signal()?)) {
            Some(Signal::TTIN | Signal::TTOU) => self.lend(),
            // Ctrl-Z has reached only the member.
            Some(Signal::TSTP) if self.give_back() => {
                _ = kill_process_group(self.shared.owner, Signal::TSTP);
                return true;
            }
            _ => {}
        }
        false
    }

    /// Takes the terminal back. If Ctrl-C or Ctrl-\ has killed the member, it was meant for the whole command.
    pub fn end(mut self, signal: Option<i32>) {
        let key = signal.and_then(Signal::from_named_raw).filter(|signal| [Signal::INT, Signal::QUIT].contains(signal));
        if self.give_back()
            && let Some(key) = key
        {
            _ = kill_process_group(self.shared.owner, key);
        }
    }

    fn lend(&mut self) {
        let SharedTerminal { terminal, owner, turn } = self.shared;
        let Some(turn) = self.turn.take().or_else(|| turn.try_lock()) else { return };
        match terminal.foreground() {
            Some(group) if group == *owner && terminal.set_foreground(self.member) => self.turn = Some(turn),
            // The command is in the background. Stopping it makes the shell say that it wants the terminal.
            Some(group) if group != self.member => {
                _ = kill_process_group(*owner, Signal::TTIN);
                return;
            }
            _ => self.turn = Some(turn),
        }
        _ = kill_process_group(self.member, Signal::CONT);
    }

    /// Makes the command the foreground again. Returns whether the member had the terminal.
    fn give_back(&mut self) -> bool {
        let SharedTerminal { terminal, owner, .. } = self.shared;
        let turn = self.turn.take();
        turn.is_some() && terminal.foreground() == Some(self.member) && terminal.set_foreground(*owner)
    }
}
