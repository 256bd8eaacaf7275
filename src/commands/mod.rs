//! One file for each command.

use std::path::PathBuf;

use anagrammer_client::{Client, JobView, Locator};

use crate::failure::Failure;

macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident: $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant(Box<$module::Arguments>),)*
        }

        impl Command {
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
mod executor;
mod fetch;
mod job_kinds;
mod jobs;
mod logs;
mod man;
mod mapreduce;
mod phrases;
mod pipeline;
mod queue;
mod retry;
mod run;
mod run_kind;
mod scale;
mod serve;
mod show;
mod submit;
mod teardown;
mod ui;
mod video;
mod wait;
mod worker;

commands! {
    Crawl: crawl,
    Phrases: phrases,
    Run: run,
    Mapreduce: mapreduce,
    Video: video,
    Dita: dita,
    Pipeline: pipeline,
    Serve: serve,
    Worker: worker,
    Submit: submit,
    Jobs: jobs,
    Show: show,
    Logs: logs,
    Fetch: fetch,
    Wait: wait,
    Cancel: cancel,
    Retry: retry,
    Scale: scale,
    #[command(alias = "queues")]
    Queue: queue,
    #[command(alias = "workers")]
    Agents: agents,
    Ui: ui,
    JobKinds: job_kinds,
    Teardown: teardown,
    Completions: completions,
    Man: man,
    #[command(hide = true)]
    Executor: executor,
    #[command(hide = true)]
    RunKind: run_kind,
}

#[derive(clap::Args)]
pub struct StateOption {
    /// The server's state folder [default: $ANAGRAMMER_STATE, or ~/.local/state/anagrammer/server]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl StateOption {
    fn locator(&self) -> Locator {
        Locator { state: self.state.clone(), ..Locator::default() }
    }

    pub fn client(&self) -> Result<Client, Failure> {
        Ok(Client::new(self.locator())?.knowing(crate::kinds::infos()))
    }
}

#[derive(clap::Args)]
pub struct NamedJobs {
    /// Ids, names or `last`
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
}

impl NamedJobs {
    /// All at once, so that a mistyped one leaves the others untouched.
    fn look_up(&self, client: &Client) -> Result<Vec<JobView>, Failure> {
        let jobs = self.jobs.iter().map(|job| Ok(client.job(job)?.job)).collect::<Result<Vec<_>, Failure>>()?;
        client.hold(&Vec::from_iter(jobs.iter().map(|job| job.id)));
        Ok(jobs)
    }
}
