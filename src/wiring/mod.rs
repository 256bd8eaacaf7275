//! Joins the scheduler to executors: on this machine, through Mesos, and on Slurm or over ssh.

pub mod cluster;
pub mod engine;
pub mod host;
pub mod mesos;
pub mod pilots;
pub mod server;

use anagrammer_executors::host::{Host, Start};
use anagrammer_executors::pipe::durable::Sockets;
use anagrammer_proto::host::Hello;
use anagrammer_proto::lease::LeaseId;
use anagrammer_scheduler::hosts::{Acceptor, LOCAL, LOCAL_ATTRIBUTE};

/// The scheduler's own machine comes in by the same acceptor as a worker, with the executors that it finds at `sockets`.
pub fn join_locally(acceptor: &Acceptor, mut hello: Hello, start: Start, sockets: Option<&Sockets>) {
    hello.instance = LOCAL.into();
    hello.attributes.insert(LOCAL_ATTRIBUTE.0.into(), LOCAL_ATTRIBUTE.1.into());
    // Any grant of an earlier server may have arrived.
    hello.last_grant = Some(LeaseId(u64::MAX));
    let mut host = Host::new(hello, start);
    if let Some(sockets) = sockets {
        sockets.adopt_all(&mut host);
    }
    let (orders, reports) = acceptor.connect();
    tokio::spawn(async move { host.serve(orders, reports).await });
}

/// Runs a command's work on a runtime of one thread.
pub fn block_on<T, E: From<std::io::Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A webhook that is waiting to try again must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
