//! The `anagrammer` command. This crate alone wires the scheduler to the executors.

mod allocator;
mod batch;
mod commands;
mod cthulhu;
mod failure;
mod graph_file;
mod interrupt;
mod job_file;
mod job_options;
mod kinds;
mod kuhnuri;
mod outcome;
mod shorthand;
mod terminal;
mod venue;
mod wiring;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::failure::Failure;

/// Runs jobs on this machine, on workers or on Mesos.
///
/// `anagrammer WORD [MASTER] [LIMIT]` is short for `anagrammer crawl WORD [MASTER] [LIMIT]`.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    after_help = "Try: anagrammer listen\n     anagrammer run --array 1-5 -- echo job {}"
)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let run = || {
        let arguments = cthulhu::translate(std::env::args_os().collect()).map_err(Failure::Input)?;
        Arguments::parse_from(shorthand::expand(arguments, &Arguments::command())).command.run()
    };
    run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
