//! The log: which `tracing` events reach stderr, and in what form.

mod filter;
mod output;
mod text;

use std::sync::OnceLock;

use anagrammer_unix::stdio;
use clap::{ArgAction, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::output::Output;
pub use self::output::flush;
use self::text::Text;

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// The options that every command takes.
#[derive(clap::Args)]
#[group(id = "log")]
#[command(next_help_heading = "Log")]
pub struct Options {
    /// Log each step on stderr; -vv for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
    /// How to write the log [default: text for a server or a worker, and with -v; otherwise plain]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<Format>,
    /// How a parent hands its filter to an executor. A variable would reach the jobs too.
    #[arg(long, global = true, hide = true)]
    log_filter: Option<Targets>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Plain,
    Json,
}

/// What a process is to the people who read its stderr.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A one-off command, which stays quiet.
    Command,
    /// A server or a worker, whose stderr is its log.
    Service,
    /// An executor, whose stderr is its parent's log or a file in a Mesos sandbox.
    Executor,
    /// A member of a built-in kind, whose stderr is the job's output.
    Job,
}

struct Settings {
    format: Format,
    filter: Targets,
}

impl Settings {
    fn new(options: Options, role: Role) -> Settings {
        let usual_level = match role {
            Role::Command | Role::Job => LevelFilter::WARN,
            Role::Service | Role::Executor => LevelFilter::INFO,
        };
        // A job's RUST_LOG is meant for the job's own programs.
        let rust_log = std::env::var("RUST_LOG").ok().filter(|_| role != Role::Job).unwrap_or_default();
        let filter = options.log_filter.unwrap_or_else(|| filter::choose(usual_level, options.verbose, &rust_log));
        let is_quiet = usual_level == LevelFilter::WARN && filter.iter().all(|(_, level)| level <= LevelFilter::WARN);
        let format = options.log_format.unwrap_or(if is_quiet { Format::Plain } else { Format::Text });
        Settings { format, filter }
    }
}

/// Starts the log. Call [`flush`] before the process ends.
pub fn start(options: Options, role: Role) {
    let Settings { format, filter } = SETTINGS.get_or_init(|| Settings::new(options, role));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Output).log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.event_format(Text { has_time: true }).boxed(),
        Format::Plain => lines.event_format(Text { has_time: false }).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    _ = tracing_subscriber::registry().with(filter.clone()).with(lines).try_init();

    if role == Role::Service {
        output::write_in_background();
    }
    if role != Role::Command && is_json() {
        stdio::divert(stdio::Diversion { write_line: |line| tracing::info!("{line}"), includes_children: true });
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(cause = %panic, "panicked");
            flush();
        }));
    } else if role == Role::Service {
        // Through the log's queue, so that lines keep their order.
        let write_line = |line: &str| output::send(format!("{line}\n"));
        stdio::divert(stdio::Diversion { write_line, includes_children: false });
    }
}

/// Whether each line of the log is a JSON object.
pub fn is_json() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.format == Format::Json)
}

/// The options that make an executor log as this process does.
pub fn inherited_options() -> Vec<String> {
    let Some(Settings { format, filter }) = SETTINGS.get() else { return Vec::new() };
    let format = format.to_possible_value().map(|value| format!("--log-format={}", value.get_name()));
    format.into_iter().chain([format!("--log-filter={filter}")]).collect()
}

/// How many of these arguments, from the first on, are the log's options and their values.
pub fn count_leading_options(arguments: &[std::ffi::OsString]) -> usize {
    let is_verbose = |text: &str| text.strip_prefix("-v").is_some_and(|more| more.chars().all(|letter| letter == 'v'));
    let mut count = 0;
    while let Some(text) = arguments.get(count).and_then(|argument| argument.to_str()) {
        count += match text {
            "--log-format" => 2,
            _ if text == "--verbose" || text.starts_with("--log-format=") || is_verbose(text) => 1,
            _ => break,
        };
    }
    count.min(arguments.len())
}
