//! How jobs are started and ended, and how the program behaves as a Unix program.

mod folders;
mod limits;
mod programs;
mod signals;
mod terminal;

use crate::support::{Folder, await_that};

/// Runs until there is a file `go` in the current folder.
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// The process whose id a job has written to this file.
fn process_in(folder: &Folder, name: &str) -> rustix::process::Pid {
    folder.await_file(name);
    rustix::process::Pid::from_raw(folder.read(name).trim().parse().unwrap()).unwrap()
}

fn await_stopped(process: rustix::process::Pid, is_stopped: bool) {
    await_that(&format!("process {process} has stopped or gone on"), || {
        std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap().contains(") T") == is_stopped
    });
}

/// Puts a copy of the program where any user can run it, and gives the words that run a command without root's rights.
fn as_ordinary_user(folder: &Folder) -> &'static str {
    folder.sh("mkdir tmp bin; ln $(command -v anagrammer) bin || cp $(command -v anagrammer) bin; chmod -R a+rwX tmp; chmod 777 .");
    let is_real_root = folder.sh("setpriv --reuid 54321 true && echo yes || true") == "yes\n";
    if is_real_root {
        "TMPDIR=$PWD/tmp XDG_STATE_HOME=$PWD/state setpriv --reuid 54321 --regid 54321 --clear-groups"
    } else {
        "TMPDIR=$PWD/tmp XDG_STATE_HOME=$PWD/state setpriv --bounding-set -all --inh-caps -all"
    }
}
