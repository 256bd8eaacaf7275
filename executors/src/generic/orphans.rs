//! Tells whether a member may have left a process behind.
//!
//! Process ids are handed out in order. So whatever a member has started, even in a session of its own, has an id
//! between the member's and the newest.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anagrammer_unix::folders::entries;
use anagrammer_unix::processes::peek;
use rustix::io::Errno;
use rustix::process::{Pid, RawPid, WaitIdOptions, child_subreaper, getpid, test_kill_process};

/// In this time the ids cannot have gone all the way round.
const LONGEST_RUN: Duration = Duration::from_millis(100);
/// Looking at more would cost about as much as a new folder.
const MOST_IDS: RawPid = 64;

/// If so, an orphan would look like one of our own children.
static ADOPTS_ORPHANS: LazyLock<bool> = LazyLock::new(|| getpid().is_init() || child_subreaper() != Ok(None));

/// Whether a process of a member that has been reaped may still run. It takes a few system calls, and in doubt says yes.
pub fn may_exist(member: Pid, ran_for: Duration) -> bool {
    if ran_for > LONGEST_RUN || *ADOPTS_ORPHANS {
        return true;
    }
    let first = member.as_raw_pid();
    let mut checked = first;
    // An orphan may fork and end while we look, so we go on until no new id has appeared.
    while let Some(newest) = newest_id().filter(|newest| (checked..first + MOST_IDS).contains(newest)) {
        if newest == checked {
            return false;
        }
        if !(checked + 1..=newest).filter_map(Pid::from_raw).all(is_ours_or_gone) {
            return true;
        }
        checked = newest;
    }
    true
}

/// Tells the processes that were there before a member started from those that may be its own.
pub struct Watermark {
    newest: Option<RawPid>,
    taken: Instant,
}

impl Watermark {
    pub fn now() -> Watermark {
        Watermark { newest: newest_id(), taken: Instant::now() }
    }

    /// Whether a later process works in the folder, or has something open there. It could still write there after
    /// the folder has moved.
    pub fn is_held(&self, folder: &Path) -> bool {
        let Ok(folder) = folder.canonicalize() else { return true };
        let is_in_order = self.taken.elapsed() < LONGEST_RUN && newest_id() >= self.newest;
        let last_earlier = self.newest.filter(|_| is_in_order).unwrap_or(0);
        let is_later = |name: &str| name.parse().is_ok_and(|id: RawPid| id > last_earlier);
        let later = entries(Path::new("/proc")).filter(|entry| entry.file_name().to_str().is_some_and(is_later));
        let handles = |process: PathBuf| entries(&process.join("fd")).map(|fd| fd.path()).chain([process.join("cwd")]);
        let mut handles = later.flat_map(|entry| handles(entry.path()));
        handles.any(|handle| handle.read_link().is_ok_and(|held| held.starts_with(&folder)))
    }
}

fn newest_id() -> Option<RawPid> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// Our own children are the other slots' members.
fn is_ours_or_gone(id: Pid) -> bool {
    peek(id, WaitIdOptions::EXITED).is_ok() || test_kill_process(id) == Err(Errno::SRCH)
}
