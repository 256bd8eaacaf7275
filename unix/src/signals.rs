//! Signal handling that a shell expects: an ignored signal stays ignored, and a fatal one shows in the exit status.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, mem, ptr};

pub use libc::{SIGCONT, SIGHUP, SIGINT, SIGTERM};
pub use signal_hook::iterator::Signals;

/// Catches these signals, but for those that are ignored, as under `nohup` or after a script's `&`.
pub fn catch(signals: &[c_int]) -> io::Result<Signals> {
    Signals::new(signals.iter().filter(|signal| !is_ignored(**signal)))
}

/// Makes each of these signals set the flag.
pub fn flag(signals: &[c_int], flag: &Arc<AtomicBool>) -> io::Result<()> {
    signals.iter().try_for_each(|signal| signal_hook::flag::register(*signal, flag.clone()).map(drop))
}

/// Whether this process ignores the signal.
pub fn is_ignored(signal: c_int) -> bool {
    swap_action(signal, None).sa_sigaction == libc::SIG_IGN
}

/// Ends this process by the signal. Only that tells a shell to stop its script too; an exit status does not.
pub fn die_by(signal: c_int) -> ! {
    set_handler(signal, libc::SIG_DFL);
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(signal) };
    // A container's first process cannot signal itself to death.
    std::process::exit(128 + signal)
}

/// Makes a signal harmless to this process. Unlike ignoring it, this does not pass to the programs that it starts.
pub(crate) fn disarm(signal: c_int) {
    extern "C" fn nothing(_: c_int) {}
    if !is_ignored(signal) {
        set_handler(signal, nothing as *const () as libc::sighandler_t);
    }
}

/// Runs `work` with the signal blocked in this thread.
pub(crate) fn while_blocked<T>(signal: c_int, work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is the empty set, and every pointer is to a live set.
    unsafe {
        let mut blocked = mem::zeroed();
        let mut before = mem::zeroed();
        libc::sigaddset(&mut blocked, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let done = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        done
    }
}

/// Safe between fork and exec.
pub(crate) fn set_handler(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: all zeros is a valid action.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = libc::SA_RESTART;
    swap_action(signal, Some(&action));
}

fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and each pointer is null or to a live one.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}
