//! A server with this machine's executors, and with the clusters that the options name.

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anagrammer_executors::pipe::durable::Sockets;
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::server::{Config, Server};
use axum::Router;

use super::{cluster, host, join_locally};

const DEFAULT_PORT: u16 = 8082;
/// In the state folder.
const SOCKETS_FOLDER: &str = "executors";

/// A server for commands, as `run` has it. `serve` changes what a persistent one needs.
pub fn config(
    state: PathBuf,
    machine: &host::Options,
    cluster: &cluster::Options,
    is_persistent: bool,
) -> anyhow::Result<Config> {
    let mut public = Router::new();
    let cluster::Options { mesos, pilots } = cluster;
    let invalid = |error: anyhow::Error| anagrammer_client::Error::Invalid(format!("{error:#}"));
    let expects_workers = is_persistent && mesos.address.as_deref().is_some_and(|address| !is_loopback(address));
    let executors = [ExecutorKind::Finder, ExecutorKind::Definer, ExecutorKind::Generic].map(|kind| (kind, None));
    Ok(Config {
        state,
        token: None,
        host: whoami::hostname()?,
        address: mesos.address.clone(),
        port: mesos.port.unwrap_or(if is_persistent { DEFAULT_PORT } else { 0 }),
        certificate: None,
        trusts_network: false,
        is_for_this_machine: machine.runs_jobs(cluster) && !cluster.has_any() && !expects_workers,
        shares_folders: pilots.has_slurm(),
        output_limit: None,
        keep: None,
        is_throwaway: false,
        routes: Router::new(),
        kinds: crate::kinds::infos(),
        workspace: anagrammer_unix::folders::current()?,
        translate: Box::new(|_| Err("only `anagrammer serve` takes jobs in other programs' formats".into())),
        planner: crate::commands::plan_tick::command,
        mesos: mesos.config(&mut public, executors.into(), is_persistent)?,
        providers: pilots.providers().map_err(invalid)?,
        public,
    })
}

fn is_loopback(address: &str) -> bool {
    (address, 0).to_socket_addrs().is_ok_and(|mut found| found.all(|found| found.ip().is_loopback()))
}

/// This machine always joins. Without capacity it runs only the drivers of workloads, which ask for none.
pub async fn open(config: Config, machine: &host::Options, cluster: &cluster::Options) -> anyhow::Result<Server> {
    let runs_jobs = machine.runs_jobs(cluster);
    let state = config.state.clone();
    // A command's own executor starts first, so that it is ready when the server is.
    let eager = machine.is_attached.then(|| machine.executors(Some(&state), None, runs_jobs)).transpose()?;
    let is_persistent = config.keep.is_some();
    let server = Server::open(config).await?;
    let mut hello = machine.hello(&server.url)?;
    if !runs_jobs {
        hello.capacity = Resources::NONE;
    }
    // Only now is the state ours.
    let sockets = is_persistent.then(|| open_sockets(&state)).flatten();
    let executors = eager.map_or_else(|| machine.executors(Some(&state), sockets.clone(), false), Ok)?;
    join_locally(&server.acceptor, hello, executors, sockets.as_deref());
    Ok(server)
}

fn open_sockets(state: &Path) -> Option<Arc<Sockets>> {
    let opened = std::path::absolute(state.join(SOCKETS_FOLDER)).and_then(Sockets::open);
    let warn = |error: &std::io::Error| {
        tracing::warn!(cause = %error, "the state folder takes no socket, so jobs on this machine end with the server");
    };
    opened.inspect_err(warn).ok().map(Arc::new)
}
