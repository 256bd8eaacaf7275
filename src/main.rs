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
mod logging;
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
use crate::logging::Role;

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
    #[command(flatten)]
    log: logging::Options,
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
    logging::flush();
    interrupt::die_if_heard();
    status
}

fn run() -> Result<(), Failure> {
    let mut words = arguments::as_text();
    // What comes next goes by the first word, so the log's options step aside if they are in front of it.
    let start = words.len().min(1);
    let count = logging::count_leading_options(&words[start..]);
    let log_options: Vec<_> = words.drain(start..start + count).collect();
    let words = anagrammer_compat::cthulhu::translate_arguments(words).map_err(Failure::Input)?;
    let program = arguments::decoding_paths(Arguments::command());
    let mut words = shorthand::expand(words, &program);
    words.splice(start..start, log_options);
    let parsed = program.try_get_matches_from(words).and_then(|mut found| Arguments::from_arg_matches_mut(&mut found));
    let Arguments { command, log } = match parsed {
        Ok(arguments) => arguments,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => return Ok(arguments::print_help(&help)?),
    };
    let role = match command {
        Command::Serve(_) | Command::Worker(_) => Role::Service,
        Command::Executor(_) => Role::Executor,
        Command::RunKind(_) => Role::Job,
        _ => Role::Command,
    };
    logging::start(log, role);
    // The others start jobs' programs, which is quickest while the limit is the one that those must get.
    if matches!(role, Role::Command | Role::Service) {
        inherited::raise_file_limit();
    }
    command.run()
}
