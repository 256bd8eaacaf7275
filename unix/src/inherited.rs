//! What a process inherits from its parent: ignored signals, closed streams and the limit on open files.
//!
//! This process changes them where it could not work with them, and starts jobs with them as they were.

use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::signals;

static PARENT_IGNORES_SIGPIPE: AtomicBool = AtomicBool::new(false);
static CHILDREN_IGNORE_SIGPIPE: AtomicBool = AtomicBool::new(false);
/// The parent's limit on open files, once ours is higher.
static FILE_LIMIT: RwLock<Option<Rlimit>> = RwLock::new(None);

/// Notes and repairs what was inherited. It must run before Rust's runtime, which ignores SIGPIPE and turns closed
/// streams into /dev/null.
pub fn before_main() {
    PARENT_IGNORES_SIGPIPE.store(signals::is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    // While this is ignored, the kernel throws children's exit statuses away.
    signals::set_handler(libc::SIGCHLD, libc::SIG_DFL);
    // A write past `ulimit -f` then fails like any other.
    signals::disarm(libc::SIGXFSZ);
    // A closed stream's number must be taken, but using it must still fail. So each is opened the wrong way round.
    for (stream, access) in [(libc::STDIN_FILENO, OFlags::WRONLY), (libc::STDOUT_FILENO, OFlags::RDONLY)] {
        // SAFETY: it only asks about a descriptor.
        if unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1 {
            _ = rustix::fs::open(c"/dev/null", access, Mode::empty()).map(IntoRawFd::into_raw_fd);
        }
    }
}

/// From now on, children ignore SIGPIPE if the parent did.
///
/// This is not for a service: systemd and Mesos start all with it ignored, and no job expects that.
pub fn hand_down_sigpipe() {
    CHILDREN_IGNORE_SIGPIPE.store(PARENT_IGNORES_SIGPIPE.load(Ordering::Relaxed), Ordering::Relaxed);
}

/// Lets this process open as many files as its hard limit allows. Children get the old limit from [`hand_down`].
pub fn raise_file_limit() {
    let mut original = FILE_LIMIT.write().unwrap_or_else(PoisonError::into_inner);
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit { current: limit.maximum, ..limit };
    if raised != limit && setrlimit(Resource::Nofile, raised).is_ok() {
        *original = Some(limit);
    }
}

/// Makes the command start with what this process was given, and not with what it has made of that.
///
/// Where the two differ, the start takes a `fork`, which is slower than `posix_spawn`.
pub fn hand_down(command: &mut Command) {
    restore(command, *FILE_LIMIT.read().unwrap_or_else(PoisonError::into_inner));
}

/// Starts the command as [`hand_down`] would have it. No other thread can raise the limit in between.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let file_limit = FILE_LIMIT.read().unwrap_or_else(PoisonError::into_inner);
    restore(command, *file_limit);
    command.spawn()
}

fn restore(command: &mut Command, file_limit: Option<Rlimit>) {
    let ignores_sigpipe = CHILDREN_IGNORE_SIGPIPE.load(Ordering::Relaxed);
    if file_limit.is_none() && !ignores_sigpipe {
        return;
    }
    let hook = move || {
        if ignores_sigpipe {
            signals::set_handler(libc::SIGPIPE, libc::SIG_IGN);
        }
        Ok(file_limit.map_or(Ok(()), |limit| setrlimit(Resource::Nofile, limit))?)
    };
    // SAFETY: the hook makes two system calls and allocates nothing.
    unsafe { command.pre_exec(hook) };
}
