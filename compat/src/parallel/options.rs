//! The options of GNU parallel that we have, under the names that it gives them.

use std::time::Duration;

use super::amounts::{Jobs, count, duration};
use super::halt::Halt;

/// The options, the command and the sources of arguments.
#[derive(Default, clap::Args)]
#[group(id = "gnu")]
pub struct Options {
    #[command(flatten)]
    pub(super) input: Input,
    /// How the commands run.
    #[command(flatten)]
    pub control: Control,
    /// How their output is printed.
    #[command(flatten)]
    pub output: Output,
    /// Quote the command, so that the shell takes each of its words as it is
    #[arg(short, long, help_heading = "The command")]
    pub(super) quote: bool,
    /// Use TEXT in place of {}
    #[arg(short = 'I', value_name = "TEXT", help_heading = "The command")]
    pub(super) placeholder: Option<String>,
    /// Accepted, and has no effect
    #[arg(long, aliases = ["willcite", "no-notice", "nonotice", "nn", "gnu"], hide = true)]
    will_cite: bool,
    /// The command, and then any of ::: ARGUMENTS, :::: FILES, :::+ ARGUMENTS and ::::+ FILES
    #[arg(value_name = "COMMAND", trailing_var_arg = true, help_heading = "Arguments")]
    pub(super) words: Vec<String>,
}

#[derive(Default, clap::Args)]
#[group(id = "gnu-input")]
#[command(next_help_heading = "Input")]
pub(super) struct Input {
    /// Read arguments from FILE (- for stdin); several sources give every combination
    #[arg(short, long, alias = "argfile", value_name = "FILE")]
    pub arg_file: Vec<String>,
    /// Take one argument from each source in turn, and start the shorter ones again
    #[arg(long, alias = "xapply")]
    pub link: bool,
    /// Arguments end with NUL, not with a newline
    #[arg(short = '0', long)]
    pub null: bool,
    /// Arguments end with TEXT, which may hold escapes such as \t and \012
    #[arg(short, long, value_name = "TEXT")]
    pub delimiter: Option<String>,
    /// Split each line into the columns {1}, {2} and so on
    #[arg(short = 'C', long, alias = "col-sep", value_name = "REGEX")]
    pub colsep: Option<String>,
    /// With ":", each source's first line names its columns, for {NAME}; with --pipe, it starts every block
    #[arg(long, value_name = ":")]
    pub header: Option<String>,
    /// Give each command up to N arguments
    #[arg(short = 'n', long, alias = "maxargs", value_name = "N", value_parser = count)]
    pub max_args: Option<usize>,
    /// The same, and repeat the word around {} for each; with --pipe, N lines make a block
    #[arg(short = 'N', long, alias = "maxreplaceargs", value_name = "N", value_parser = count)]
    pub max_replace_args: Option<usize>,
    /// Give each command as many arguments as fit, spread over the slots
    #[arg(short = 'm')]
    pub many: bool,
    /// The same, and repeat the word around {} for each
    #[arg(short = 'X')]
    pub many_in_context: bool,
    /// Cut stdin into blocks of whole lines, and give each command one on its stdin
    #[arg(long, alias = "spreadstdin")]
    pub pipe: bool,
    /// The size of a block for --pipe [default: 1M]
    #[arg(long, aliases = ["block-size", "blocksize"], value_name = "SIZE", value_parser = count)]
    pub block: Option<usize>,
}

impl Input {
    /// How many records, or with `--pipe` lines, a command gets, if `-N` or `-n` says so.
    pub fn per_command(&self) -> Option<usize> {
        self.max_replace_args.or(self.max_args)
    }
}

/// The options that say how the commands run.
#[derive(Default, clap::Args)]
#[group(id = "gnu-control")]
#[command(next_help_heading = "Control")]
pub struct Control {
    /// How many commands run at once: N, 0 for as many as can, or by this machine's cpus: +N, -N or N% [default: one a cpu]
    #[arg(short, long, short_alias = 'P', aliases = ["max-procs", "maxprocs"], value_name = "N")]
    pub(super) jobs: Option<Jobs>,
    /// When to give up: now or soon, a comma, and fail, success or done with =N or =N%
    #[arg(long, aliases = ["halt-on-error", "haltonerror"], value_name = "WHEN,WHY", value_parser = Halt::parse)]
    pub(super) halt: Option<Halt>,
    /// Try a failing command up to N times in all; 0 is for ever
    #[arg(long, value_name = "N")]
    pub(super) retries: Option<u32>,
    /// Stop a command that has run for this long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) timeout: Option<Duration>,
    /// Wait this long between two starts
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(super) delay: Option<Duration>,
    /// Write a line to FILE for each command that ends; +FILE adds to it
    #[arg(long, alias = "jl", value_name = "FILE")]
    pub(super) joblog: Option<String>,
    /// Skip the commands that are in the --joblog
    #[arg(long)]
    pub(super) resume: bool,
    /// Skip the commands that have succeeded in the --joblog
    #[arg(long, alias = "resumefailed")]
    pub(super) resume_failed: bool,
    /// Print the commands, and run none
    #[arg(long, aliases = ["dryrun", "dry", "dr"])]
    pub dry_run: bool,
}

/// The options that say how output is printed.
#[derive(Default, clap::Args)]
#[group(id = "gnu-output")]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print in the order of the input, and not as the commands end
    #[arg(short, long, aliases = ["keeporder", "keep"])]
    pub keep_order: bool,
    /// Start each line with the command's arguments and a tab
    #[arg(long)]
    pub(super) tag: bool,
    /// Start each line with TEXT and a tab; takes the same replacement strings as the command
    #[arg(long, alias = "tag-string", value_name = "TEXT")]
    pub(super) tagstring: Option<String>,
    /// Print whole lines as they come
    #[arg(long, aliases = ["lb", "linebuffer", "line-buffered", "linebuffered"], conflicts_with = "ungroup")]
    pub line_buffer: bool,
    /// Print output as it comes, without tags
    #[arg(short, long)]
    pub ungroup: bool,
    /// Show a progress bar on stderr
    #[arg(long)]
    pub bar: bool,
    /// Show the time that is left; the same as --bar
    #[arg(long)]
    pub eta: bool,
}
