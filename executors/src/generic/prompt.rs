//! Lends the terminal to a member that asks on it, as ssh and sudo do for a password.
//!
//! Each member is a background group, so the kernel stops it when it reads the terminal. It is then made the
//! foreground until it ends, one member at a time, as by a shell's `fg`.

use std::io;
use std::sync::OnceLock;

use anagrammer_unix::processes::Process;
use anagrammer_unix::terminal::Terminal;
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process_group, setpgid, waitid};

struct Lender {
    terminal: Terminal,
    /// The group of the command that the user started.
    owner: Pid,
    turn: Mutex<()>,
}

static LENDER: OnceLock<Lender> = OnceLock::new();

/// Leaves the parent's process group, but not its terminal. Does nothing and returns false if there is none.
pub fn share_terminal() -> io::Result<bool> {
    let Some(terminal) = Terminal::open() else { return Ok(false) };
    // A group that is led from outside our PID namespace has no id here, so the terminal could not go back to it.
    let Some(owner) = Process::read(getpid()).and_then(|own| own.group) else {
        return Ok(false);
    };
    setpgid(None, None)?;
    Ok(LENDER.set(Lender { terminal, owner, turn: Mutex::new(()) }).is_ok())
}

/// One member's use of the terminal.
pub struct Prompt {
    lender: &'static Lender,
    member: Pid,
    turn: Option<MutexGuard<'static, ()>>,
}

impl Prompt {
    /// `None` if members have no terminal.
    pub fn of(member: Pid) -> Option<Prompt> {
        LENDER.get().map(|lender| Prompt { lender, member, turn: None })
    }

    /// Call this now and then, to see whether the member has been stopped. Returns whether Ctrl-Z has done that.
    pub fn attend(&mut self) -> bool {
        let peek = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let stopped = waitid(WaitId::Pid(self.member), peek).ok().flatten();
        match stopped.and_then(|status| Signal::from_named_raw(status.stopping_signal()?)) {
            Some(Signal::TTIN | Signal::TTOU) => self.lend(),
            // Ctrl-Z has reached only the member.
            Some(Signal::TSTP) if self.give_back() => {
                _ = kill_process_group(self.lender.owner, Signal::TSTP);
                return true;
            }
            _ => {}
        }
        false
    }

    /// If Ctrl-C or Ctrl-\ has killed the member, it was meant for the whole command.
    pub fn end(mut self, signal: Option<i32>) {
        let key = signal.and_then(Signal::from_named_raw).filter(|signal| [Signal::INT, Signal::QUIT].contains(signal));
        if let (true, Some(key)) = (self.give_back(), key) {
            _ = kill_process_group(self.lender.owner, key);
        }
    }

    fn lend(&mut self) {
        let Lender { terminal, owner, turn } = self.lender;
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

    /// Whether the member had the terminal.
    fn give_back(&mut self) -> bool {
        let Lender { terminal, owner, .. } = self.lender;
        let turn = self.turn.take();
        turn.is_some() && terminal.foreground() == Some(self.member) && terminal.set_foreground(*owner)
    }
}
