//! `anagrammer completions`.

use std::io::Write;

use clap::CommandFactory;

use crate::failure::Failure;

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct Arguments {
    shell: clap_complete::Shell,
}

pub fn run(Arguments { shell }: Arguments) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::CommandLine::command(), "anagrammer", &mut script);
    Ok(anagrammer_unix::stdio::stdout().write_all(&script)?)
}
