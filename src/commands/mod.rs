//! One file for each command.

use std::ffi::OsString;

use anagrammer_client::{Client, JobView};
use anyhow::anyhow;
use clap::{Args, FromArgMatches};

use crate::arguments::decoding_paths;
use crate::failure::Failure;
use crate::logging;
use crate::target::StateOption;

/// Runs jobs on this machine, on Slurm, over ssh, on workers or on Mesos.
///
/// `anagrammer WORD [MASTER] [LIMIT]` is short for `anagrammer crawl WORD [MASTER] [LIMIT]`.
#[derive(clap::Parser)]
#[command(
    version,
    args_override_self = true,
    after_help = "Try: anagrammer run --array 1-5 -- echo job {}\n     anagrammer listen"
)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub log: logging::Options,
}

impl CommandLine {
    /// Parses a command and its options without defining all the other commands, which takes over a millisecond.
    /// `None` for anything else, such as a mistake or `--help`.
    pub fn parse_quickly(words: &[OsString]) -> Option<CommandLine> {
        let [_, name, first, ..] = words else { return None };
        // Before anything but an option, the name may be a word to crawl. And `parallel` has rules of its own.
        let name =
            name.to_str().filter(|name| first.as_encoded_bytes().starts_with(b"-") && *name != parallel::NAME)?;
        let command = Command::definition(name)?;
        let program = logging::Options::augment_args(clap::Command::new("anagrammer").args_override_self(true));
        let mut found = decoding_paths(program.subcommand(command)).try_get_matches_from(words).ok()?;
        CommandLine::from_arg_matches_mut(&mut found).ok()
    }
}

macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident: $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant(Box<$module::Arguments>),)*
        }

        impl Command {
            /// The arguments of the command that has this name, which must be one word.
            fn definition(name: &str) -> Option<clap::Command> {
                let mut definitions = [$((stringify!($module), $module::Arguments::augment_args as fn(_) -> _),)*].into_iter();
                let (name, add_arguments) = definitions.find(|(module, _)| *module == name && !name.contains('_'))?;
                Some(add_arguments(clap::Command::new(name)))
            }

            pub fn run(self) -> Result<(), Failure> {
                match self {
                    $(Command::$variant(arguments) => $module::run(*arguments),)*
                }
            }
        }
    };
}

mod agents;
mod cancel;
mod completions;
mod crawl;
mod dita;
mod drain;
mod executor;
mod fetch;
mod hold;
mod job_kinds;
mod jobs;
mod logs;
mod man;
mod mapreduce;
pub mod parallel;
mod phrases;
mod pipeline;
pub mod plan_tick;
mod queue;
mod release;
mod results;
mod retry;
mod rm;
mod run;
mod run_kind;
mod run_pilot;
mod scale;
mod schedules;
mod serve;
mod serve_pool;
mod show;
mod submit;
mod teardown;
mod token;
mod ui;
mod update;
mod video;
mod wait;
mod worker;
mod workload;

// In the order of `--help`, whose headings are in help.rs.
commands! {
    Run: run,
    Submit: submit,
    Parallel: parallel,

    Jobs: jobs,
    Show: show,
    Logs: logs,
    Results: results,
    Fetch: fetch,
    Wait: wait,
    Update: update,
    Hold: hold,
    Release: release,
    Cancel: cancel,
    Retry: retry,
    Rm: rm,
    #[command(alias = "queues")]
    Queue: queue,
    Schedules: schedules,
    Ui: ui,

    Serve: serve,
    Worker: worker,
    #[command(alias = "workers")]
    Agents: agents,
    #[command(alias = "tokens")]
    Token: token,
    Drain: drain,
    Teardown: teardown,

    Mapreduce: mapreduce,
    Video: video,
    Dita: dita,
    Pipeline: pipeline,
    Scale: scale,
    JobKinds: job_kinds,

    Crawl: crawl,
    Phrases: phrases,

    Completions: completions,
    Man: man,
    #[command(hide = true)]
    Executor: executor,
    #[command(hide = true)]
    RunKind: run_kind,
    #[command(hide = true)]
    RunPilot: run_pilot,
    #[command(hide = true)]
    PlanTick: plan_tick,
    #[command(hide = true)]
    ServePool: serve_pool,
}

#[derive(clap::Args)]
pub struct NamedJobs {
    /// Ids, names or `last`
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
}

impl NamedJobs {
    /// Finds and pins the jobs. All are found first, so that a mistyped one leaves the others untouched.
    fn look_up(&self, client: &Client) -> Result<Vec<JobView>, Failure> {
        let jobs = self.jobs.iter().map(|job| Ok(client.job(job)?.job)).collect::<Result<Vec<_>, Failure>>()?;
        client.pin(&Vec::from_iter(jobs.iter().map(|job| job.id)));
        Ok(jobs)
    }

    /// The same for jobs that are to be changed, so none may be over.
    fn look_up_open(&self, client: &Client) -> Result<Vec<JobView>, Failure> {
        let jobs = self.look_up(client)?;
        match jobs.iter().find(|job| job.state.is_over()) {
            Some(job) => Err(Failure::Input(anyhow!("job {} is over: {}", job.id, job.state))),
            None => Ok(jobs),
        }
    }
}
