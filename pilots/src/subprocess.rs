//! Starts the system's programs, such as `sbatch` and `ssh`.

use anagrammer_spec::access::SECRET_VARIABLES;
use tokio::process::Command;

/// How many of a log's last lines a message has.
const LINES_SHOWN: usize = 5;

/// A command that gets none of our secrets, and ends when it is dropped.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // Out of reach of Ctrl-C, after which there is still cleaning up to do.
    command.process_group(0).kill_on_drop(true);
    SECRET_VARIABLES.iter().for_each(|secret| _ = command.env_remove(secret));
    command
}

/// The end of what a program has printed, on one line.
pub fn last_words(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(printed);
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    lines[lines.len().saturating_sub(LINES_SHOWN)..].join("; ")
}
