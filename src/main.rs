//! The `anagrammer` command. This crate alone wires the scheduler to the executors.

mod allocator;
mod arguments;
mod batch;
mod commands;
mod failure;
mod graph_file;
mod interrupt;
mod job_file;
mod job_options;
mod kinds;
mod kuhnuri;
mod outcome;
mod shorthand;
mod target;
mod terminal;
mod wiring;

use std::process::ExitCode;

use anagrammer_unix::inherited;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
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
    command: Command,
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    inherited::before_main();
    allocator::fit_address_space();
}

fn main() -> ExitCode {
    let status = run().map_or_else(Failure::report, |()| ExitCode::SUCCESS);
    interrupt::die_if_heard();
    status
}

fn run() -> Result<(), Failure> {
    let words = anagrammer_compat::cthulhu::translate_arguments(arguments::as_text()).map_err(Failure::Input)?;
    let program = arguments::decoding_paths(Arguments::command());
    let words = shorthand::expand(words, &program);
    let parsed = program.try_get_matches_from(words).and_then(|mut found| Arguments::from_arg_matches_mut(&mut found));
    let command = match parsed {
        Ok(arguments) => arguments.command,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => return Ok(arguments::print_help(&help)?),
    };
    // These two start jobs' programs, which is quickest while the limit is the one that those must get.
    if !matches!(command, Command::Executor(_) | Command::RunKind(_)) {
        inherited::raise_file_limit();
    }
    command.run()
}
