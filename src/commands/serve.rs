//! `anagrammer serve`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::TOKEN_VARIABLE;
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::units::{parse_duration, parse_mebibytes};
use anagrammer_scheduler::server::{Config, Server};
use axum::Router;

use super::StateOption;
use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::terminal::printable;
use crate::wiring::{block_on, host, join_locally, mesos};

const DEFAULT_PORT: u16 = 8082;
/// Lets short jobs on this machine finish, so that the next start does not run them again.
const STOPPING_TIME: Duration = Duration::from_secs(2);

/// Keep a durable queue of jobs, with a REST API
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    state: StateOption,
    /// A properties file with port, address, capacity, workspace or staticfiles; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long to keep a job and its output after it has ended
    #[arg(long, value_name = "DURATION", default_value = "30days", value_parser = parse_duration)]
    keep: Duration,
    /// How much to keep of each stdout and stderr, half from the start and half from the end; 0 for all
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = parse_mebibytes)]
    output_limit: f64,
    /// A folder to serve under /static, to those who have the token
    #[arg(long, value_name = "DIR")]
    static_files: Option<PathBuf>,
    #[command(flatten)]
    machine: host::Options,
    #[command(flatten)]
    mesos: mesos::Options,
}

/// A server for commands, as `run` has it. `serve` changes what a lasting one needs.
pub fn config(
    state: PathBuf,
    machine: &host::Options,
    mesos: &mesos::Options,
    lasting: bool,
) -> anyhow::Result<Config> {
    let mut public = Router::new();
    Ok(Config {
        state,
        token: None,
        host: whoami::hostname()?,
        address: mesos.address.clone(),
        port: mesos.port.unwrap_or(if lasting { DEFAULT_PORT } else { 0 }),
        has_capacity: machine.runs_jobs(mesos.masters().is_some()),
        output_limit: None,
        keep: None,
        static_files: None,
        mesos: mesos.config(&mut public, [(ExecutorKind::Generic, None)].into(), lasting)?,
        public,
        notify: Arc::new(|line| eprintln!("{}", printable(line))),
    })
}

pub async fn open(config: Config, machine: &host::Options) -> anyhow::Result<Server> {
    let has_capacity = config.has_capacity;
    let server = Server::open(config).await?;
    if has_capacity {
        join_locally(&server.door, machine.hello(&server.url)?, machine.processes()?);
    }
    Ok(server)
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let (state, mut interrupts) = (arguments.state.locator().state_folder(), Interrupts::listen(2)?);
    let config = Config {
        token: std::env::var(TOKEN_VARIABLE)
            .ok()
            .map(|token| token.trim().into())
            .filter(|token: &String| !token.is_empty()),
        output_limit: Some((arguments.output_limit * f64::from(1 << 20)) as u64).filter(|limit| *limit > 0),
        keep: Some(arguments.keep),
        static_files: arguments.static_files,
        ..config(state.clone(), &arguments.machine, &arguments.mesos, true)?
    };
    block_on(async {
        let mut server = open(config, &arguments.machine).await?;
        server.start();
        eprintln!("Listening on {} with the state and the token in {}", server.url, state.display());
        tokio::select! {
            error = server.failure() => return Err(error.into()),
            () = interrupts.first() => eprintln!("Stopping. Jobs on agents and workers carry on; those on this machine run again at the next start."),
        }
        Ok(server.close(STOPPING_TIME).await?)
    })
}
