//! The `anagrammer` command. This crate alone wires the scheduler to the executors.

mod cluster;
mod commands;
mod failure;
mod graph_file;
mod interrupt;
mod shorthand;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::Failure;

/// Runs jobs on this machine or on Mesos.
///
/// `anagrammer WORD [MASTER] [LIMIT]` is short for `anagrammer crawl WORD [MASTER] [LIMIT]`.
#[derive(Parser)]
#[command(version, after_help = "Try: anagrammer listen\n     anagrammer word 42 --find step -o words.svg")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Crawl(Box<commands::crawl::Arguments>),
    #[command(hide = true)]
    Executor(commands::executor::Arguments),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ran =
        match Arguments::parse_from(shorthand::expand(std::env::args_os().collect(), &Arguments::command())).command {
            Command::Crawl(arguments) => commands::crawl::run(*arguments).await,
            Command::Executor(arguments) => commands::executor::run(arguments).await,
        };
    ran.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
