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
mod executor;
mod fetch;
mod jobs;
mod logs;
mod man;
mod queue;
mod retry;
mod run;
mod serve;
mod show;
mod submit;
mod teardown;
mod wait;
mod worker;

commands! {
    Crawl: crawl,
    Run: run,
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
    #[command(alias = "queues")]
    Queue: queue,
    #[command(alias = "workers")]
    Agents: agents,
    Teardown: teardown,
    Completions: completions,
    Man: man,
    #[command(hide = true)]
    Executor: executor,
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

    fn client(&self) -> Result<Client, Failure> {
        Ok(Client::new(self.locator())?)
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
        self.jobs.iter().map(|job| Ok(client.job(job)?.job)).collect()
    }
}
