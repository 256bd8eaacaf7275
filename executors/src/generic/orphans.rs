//! Tells, in a few system calls, whether a short member may have left a process behind.
//!
//! Process ids are handed out in order. So whatever a member has started, even in a session of its own, has an id
//! between the member's and the newest.

use std::sync::LazyLock;
use std::time::Duration;

use anagrammer_unix::processes::peek;
use rustix::io::Errno;
use rustix::process::{Pid, RawPid, WaitIdOptions, child_subreaper, getpid, test_kill_process};

/// In this time the ids cannot have gone all the way round.
const LONGEST_RUN: Duration = Duration::from_millis(100);
/// Looking at more would cost about as much as a new folder.
const MOST_IDS: RawPid = 64;

/// If so, an orphan would look like one of our own children.
static ADOPTS_ORPHANS: LazyLock<bool> = LazyLock::new(|| getpid().is_init() || child_subreaper() != Ok(None));

/// Whether a process of a member that has been reaped may still run. In doubt, it says yes.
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

fn newest_id() -> Option<RawPid> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// Our own children are the other slots' members.
fn is_ours_or_gone(id: Pid) -> bool {
    peek(id, WaitIdOptions::EXITED).is_ok() || test_kill_process(id) == Err(Errno::SRCH)
}
