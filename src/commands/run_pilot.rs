//! `anagrammer run-pilot`: the worker that a server starts in a Slurm allocation, or over ssh.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anagrammer_executors::eviction::Notice;
use anagrammer_executors::host::Host;
use anagrammer_executors::worker;
use anagrammer_pilots::COMMAND;
use anagrammer_pilots::slurm::Allocation;
use anagrammer_pilots::ssh::{self, Gateway};
use anagrammer_proto::host::{Eviction, Hello, PILOT_ATTRIBUTE};
use anagrammer_spec::units::parse_duration;

use super::worker::read_token;
use crate::failure::Failure;
use crate::wiring::{block_on, host};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    /// A worker that offers its allocation to the server at one of the URLs
    Slurm {
        #[arg(long)]
        token_file: PathBuf,
        /// How long to wait for a server that is away
        #[arg(long, value_parser = parse_duration)]
        patience: Duration,
        urls: Vec<String>,
    },
    /// What ssh runs: it joins the connection to the worker
    Ssh { socket_name: String },
    /// That worker
    SshWorker,
}

pub fn run(Arguments { part }: Arguments) -> Result<(), Failure> {
    Ok(match part {
        Part::Slurm { token_file, patience, urls } => block_on(work_in_allocation(&token_file, patience, urls)),
        Part::Ssh { socket_name } => {
            let mut worker = Command::new("/proc/self/exe");
            worker.arg0("anagrammer").args([COMMAND, "ssh-worker"]);
            ssh::relay(&socket_name, worker)
        }
        Part::SshWorker => block_on(work_over_ssh()),
    }?)
}

async fn work_in_allocation(token_file: &Path, patience: Duration, urls: Vec<String>) -> anyhow::Result<()> {
    let token = read_token(token_file)?;
    let allocation = Allocation::current().await?;
    let url = worker::find_server(urls, &token, patience).await?;
    let machine = host::Options::for_allocation(&allocation);
    let describe = |hello| Hello { instance: allocation.pilot.replace(':', "-"), shares_folders: true, ..hello };
    let mut host = new_host(&machine, &url, &allocation.pilot, describe)?;
    host.ends = allocation.ends;
    let time_limit = sleep_until(allocation.ends);
    work(host, &url, &token, patience, time_limit, Eviction::TimeUp).await
}

async fn work_over_ssh() -> anyhow::Result<()> {
    let (gateway, briefing) = Gateway::open().await?;
    let url = gateway.url()?;
    let host = new_host(&host::Options::for_briefing(&briefing), &url, &briefing.pilot, |hello| hello)?;
    // The gateway lasts until the end, as the server waits for its connection to close.
    let dismissal = gateway.dismissal();
    tokio::spawn(gateway.run());
    work(host, &url, &briefing.token, briefing.patience, dismissal, Eviction::Terminated).await
}

fn new_host(
    machine: &host::Options,
    url: &str,
    pilot: &str,
    describe: impl FnOnce(Hello) -> Hello,
) -> anyhow::Result<Host> {
    machine.find_gpus()?;
    let mut hello = describe(machine.hello(url)?);
    hello.attributes.insert(PILOT_ATTRIBUTE.into(), pilot.into());
    let mut host = Host::new(hello, machine.executors(None, None, false)?);
    host.notice = Notice::on_term()?;
    Ok(host)
}

/// Serves until the server is gone for good. When `end` comes, the host is evicted for that `reason`.
async fn work(
    host: Host,
    url: &str,
    token: &str,
    patience: Duration,
    end: impl Future<Output = ()> + Send + 'static,
    reason: Eviction,
) -> anyhow::Result<()> {
    let notice = host.notice.clone();
    tokio::spawn(async move {
        end.await;
        notice.give(reason);
    });
    worker::serve(host, url, token, Some(patience)).await
}

async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}
