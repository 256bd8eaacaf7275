//! The two [providers](anagrammer_scheduler::pilots::Provider) of pilots: Slurm and ssh.
//!
//! Each has a part that runs beside the server, and a part that runs on the host, in `anagrammer run-pilot`.

#![warn(missing_docs)]

pub mod slurm;
pub mod ssh;
mod subprocess;

use std::time::Duration;

use anagrammer_scheduler::pilots::Rendezvous;

/// How long a pilot waits for a server that may be restarted. With the 15 s in which a silent connection is noticed,
/// it is gone within two minutes.
const PATIENCE: Duration = Duration::from_secs(80);
/// How long it waits for a command's own server. It must be gone before `--resume` runs its members again, 30 s after that
/// has started, even if the 15 s come first.
const COMMAND_PATIENCE: Duration = Duration::from_secs(12);
/// The hidden command that a pilot runs.
pub const COMMAND: &str = "run-pilot";

fn patience(rendezvous: &Rendezvous) -> Duration {
    if rendezvous.is_persistent { PATIENCE } else { COMMAND_PATIENCE }
}
