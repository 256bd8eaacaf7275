//! The `anagrammer` command. This crate alone wires the scheduler to the executors.

mod allocator;
mod arguments;
mod batch;
mod commands;
mod dry_run;
mod failure;
mod foreground;
mod help;
mod interrupt;
mod job_file;
mod job_hints;
mod job_options;
mod kinds;
mod logging;
mod outcome;
mod results_file;
mod shorthand;
mod target;
mod terminal;
mod timing;
mod wiring;

use std::ffi::OsString;
use std::process::ExitCode;

use anagrammer_unix::inherited;
use clap::{CommandFactory, FromArgMatches};

use crate::commands::{Command, CommandLine, parallel};
use crate::failure::Failure;
use crate::logging::Role;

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
    interrupt::die_if_interrupted();
    status
}

fn run() -> Result<(), Failure> {
    let mut words = arguments::as_text();
    let is_link = words.first().is_some_and(parallel::is_link);
    if is_link {
        words.splice(..1, ["anagrammer".into(), parallel::NAME.into()]);
    }
    // What comes next goes by the first word, so the log's options step aside if they are in front of it.
    let start = words.len().min(1);
    let count = logging::count_leading_options(&words[start..]);
    let log_options: Vec<_> = words.drain(start..start + count).collect();
    let words = anagrammer_compat::cthulhu::translate_arguments(words).map_err(Failure::Input)?;
    let quick = log_options.is_empty().then(|| CommandLine::parse_quickly(&words)).flatten();
    let parsed = match quick {
        Some(parsed) => Some(parsed),
        None => parse(words, log_options, is_link)?,
    };
    let Some(CommandLine { command, log }) = parsed else { return Ok(()) };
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

/// Gives `None` if the words asked for help, which has been printed. `log_options` were in front of the first word.
fn parse(words: Vec<OsString>, log_options: Vec<OsString>, is_link: bool) -> Result<Option<CommandLine>, Failure> {
    let program = arguments::decoding_paths(help::with_headings(CommandLine::command()));
    let mut words = if is_link { words } else { shorthand::expand(words, &program) };
    let is_parallel = words.get(1).is_some_and(|command| command == parallel::NAME);
    if is_parallel {
        let translated = parallel::translate(&words[2..], &program)?;
        words.splice(2.., translated);
    }
    let start = words.len().min(1);
    words.splice(start..start, log_options);
    let parsed =
        program.try_get_matches_from(words).and_then(|mut found| CommandLine::from_arg_matches_mut(&mut found));
    match parsed {
        Ok(arguments) => Ok(Some(arguments)),
        Err(mistake) if mistake.use_stderr() && is_parallel => Err(parallel::refuse(&mistake)),
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => Ok(arguments::print_help(&help).map(|()| None)?),
    }
}
