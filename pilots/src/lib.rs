//! The two [providers](anagrammer_scheduler::pilots::Provider) of pilots: Slurm and ssh.
//!
//! Each has a part that runs beside the server, and a part that runs on the host, in `anagrammer run-pilot`.

#![warn(missing_docs)]

pub mod slurm;
pub mod ssh;
mod subprocess;

use std::time::Duration;

/// How long a pilot waits for a server that may be restarted. With the 15 s in which a silent connection is noticed,
/// it is gone within two minutes.
pub const PATIENCE: Duration = Duration::from_secs(80);
/// The hidden command that a pilot runs.
pub const COMMAND: &str = "run-pilot";
