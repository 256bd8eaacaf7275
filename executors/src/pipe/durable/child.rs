//! The executor's side: it serves one server after another.

use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anagrammer_proto::lease::{FromExecutor, ToExecutor};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::getpid;

use super::Greeting;
use crate::pipe::{read_orders, serve_while, write_lines_from};
use crate::{Executor, Runner};

/// How long to wait for the next server. Mesos keeps a server's framework for as long.
const PATIENCE: Duration = Duration::from_secs(14 * 24 * 3600);
/// How often to see, while no server is there, whether waiting still makes sense.
const CHECK_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Where the executor's messages go.
enum Outlet {
    Server(mpsc::Sender<FromExecutor>),
    /// They are dropped. The next greeting and the stream of reports make up for them.
    Away,
    /// There is no server, and nothing to tell one.
    Finished,
}

impl Outlet {
    fn send(&mut self, message: FromExecutor) {
        match self {
            Outlet::Server(reports) => _ = reports.send(message),
            _ if message == FromExecutor::Forgotten => *self = Outlet::Finished,
            _ => {}
        }
    }
}

/// The socket's file. Another of the same name is not ours.
#[derive(Clone)]
struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl SocketFile {
    /// In doubt it says yes, as an error of the disk must not end the jobs.
    fn is_there(&self) -> bool {
        match self.path.symlink_metadata() {
            Ok(found) => found.ino() == self.inode,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}

/// Runs an executor whose stdin is the listening socket that `path` names.
pub fn serve(runner: Arc<dyn Runner>, path: &Path) -> anyhow::Result<()> {
    // It may have been shut down already.
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let file = SocketFile { path: path.into(), inode: found.ino() };
    let socket = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    let outlet = Arc::new(Mutex::new(Outlet::Away));
    let listener = Listener { socket, file: file.clone(), outlet: outlet.clone() };
    let uplink = move |message| outlet.lock().send(message);
    let served = serve_while(runner, false, uplink, move |executor| listener.serve(executor));
    if file.is_there() {
        _ = std::fs::remove_file(path);
    }
    served
}

struct Listener {
    socket: UnixListener,
    file: SocketFile,
    outlet: Arc<Mutex<Outlet>>,
}

impl Listener {
    fn serve(&self, executor: &Executor) -> anyhow::Result<()> {
        while let Some(connection) = self.await_server()? {
            // However the connection ends, the server is gone.
            _ = self.talk(executor, &connection);
            *self.outlet.lock() = Outlet::Away;
            executor.deliver(ToExecutor::Drain);
        }
        Ok(())
    }

    /// `None` if it is time to end.
    fn await_server(&self) -> io::Result<Option<UnixStream>> {
        let since = Instant::now();
        while self.file.is_there() && !matches!(*self.outlet.lock(), Outlet::Finished) && since.elapsed() < PATIENCE {
            let mut watched = [PollFd::new(&self.socket, PollFlags::IN)];
            if retry_on_intr(|| poll(&mut watched, Some(&CHECK_INTERVAL)))? > 0 {
                return self.socket.accept().map(|(connection, _)| Some(connection));
            }
        }
        Ok(None)
    }

    fn talk(&self, executor: &Executor, mut connection: &UnixStream) -> anyhow::Result<()> {
        // The outlet comes first, so that the server hears of the release of every lease in the greeting.
        let (reports, unsent) = mpsc::channel();
        *self.outlet.lock() = Outlet::Server(reports);
        let greeting = Greeting { process: getpid().as_raw_pid(), leases: executor.leases() };
        writeln!(connection, "{}", serde_json::to_string(&greeting)?)?;
        write_lines_from(unsent, connection.try_clone()?)?;
        read_orders(executor, BufReader::new(connection))
    }
}
