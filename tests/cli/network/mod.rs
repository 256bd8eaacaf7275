//! TLS beyond loopback, tokens that allow less than the server's, and the check of an executor's binary.

mod mesos;
mod tls;
mod tokens;

use crate::support::Folder;

/// Runs `script` after `helpers.sh`, under a `wrapper` that gives it a network and processes of its own.
#[track_caller]
fn run_script(folder: &Folder, wrapper: &str, script: &str) -> String {
    folder.write("script", format!("{}\n{script}", include_str!("helpers.sh")));
    folder.sh(&format!("timeout -s KILL 200 {wrapper} bash -eu script || {{ tail -n 20 *.log >&2; exit 1; }}"))
}
