//! The server's side: it starts durable executors, and finds those of earlier servers.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anagrammer_proto::lease::{ExecutorId, LeaseId, ToExecutor};
use anagrammer_unix::processes::Process;
use anagrammer_unix::{folders, inherited, stdio};
use anyhow::Context;
use rustix::process::Pid;
use tracing::info;

use super::Greeting;
use crate::host::{Downlink, Host, Link, Uplink};
use crate::pipe::children::{ExecutorProcess, kill_orphans};
use crate::pipe::{reap, relay, write_lines};

/// An executor that has not greeted a new server after this long is frozen.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

/// The folder with the sockets of one state's executors. Only the server that has locked the state may use it.
pub struct Sockets {
    path: PathBuf,
    folder: File,
}

impl Sockets {
    /// Makes the folder if need be. Fails if its file system cannot hold a socket.
    pub fn open(path: PathBuf) -> io::Result<Sockets> {
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let sockets = Sockets { folder: File::open(&path)?, path };
        let trial = sockets.address("trial");
        _ = fs::remove_file(&trial);
        UnixListener::bind(&trial)?;
        fs::remove_file(&trial).map(|()| sockets)
    }

    /// A socket's address holds only about 100 bytes, and the folder's path may be longer.
    fn address(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.folder.as_raw_fd()).into()
    }

    fn file(&self, executor: ExecutorId) -> PathBuf {
        self.path.join(executor.0.to_string())
    }

    /// Holds the executor's process id, for a server that finds it dead.
    fn pid_file(&self, executor: ExecutorId) -> PathBuf {
        self.file(executor).with_extension("pid")
    }

    /// Starts an executor as a child. `command` is given its socket's path, and must end up in [`super::serve`].
    /// `after_crash` is called if it ends badly.
    pub fn spawn(
        &self,
        command: impl FnOnce(&Path) -> Command,
        uplink: Uplink,
        after_crash: impl FnOnce() + Send + 'static,
    ) -> io::Result<Downlink> {
        let address = self.address(uplink.executor().0);
        let listener = UnixListener::bind(&address)?;
        let connection = UnixStream::connect(&address)?;
        // If it shared our stderr, whoever reads that would go on waiting when we have ended.
        let (log, to_log) = io::pipe()?;
        let mut lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
        let write_line = |line: Vec<u8>| stdio::stderr().write_all(&[&line[..], b"\n"].concat());
        thread::Builder::new().spawn(move || lines.try_for_each(write_line))?;

        // The threads come first, so that no child is left without one to reap it.
        let orders = write_lines(connection.try_clone()?)?;
        let reports = BufReader::new(connection.try_clone()?);
        let file = self.file(uplink.executor());
        let pid_file = self.pid_file(uplink.executor());
        let left_over = pid_file.clone();
        let (to_supervisor, started) = mpsc::channel::<(Child, Arc<ExecutorProcess>)>();
        thread::Builder::new().spawn(move || {
            let Ok((child, process)) = started.recv() else { return };
            relay(reports, &uplink);
            uplink.exited(reap(child, &process, after_crash));
            _ = fs::remove_file(left_over);
        })?;
        let mut command = command(&file);
        let child = inherited::spawn(command.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).stderr(to_log))?;
        // On a full disk it runs without one.
        _ = fs::write(pid_file, child.id().to_string());
        let process = ExecutorProcess::register(Pid::from_child(&child));
        _ = to_supervisor.send((child, process.clone()));
        Ok(Box::new(Socket { file, connection, orders, process }))
    }

    /// Gives the host the executors that earlier servers have left running. Call this before the host connects.
    pub fn adopt_all(&self, host: &mut Host) {
        for entry in folders::entries(&self.path) {
            let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            match self.adopt(ExecutorId(id), host) {
                Ok(()) => info!(executor = id, "executor adopted"),
                Err(_) => self.give_up(ExecutorId(id)),
            }
        }
        let files = folders::entries(&self.path).map(|entry| entry.path());
        files.filter(|file| !file.with_extension("").exists()).for_each(|file| _ = fs::remove_file(file));
    }

    /// Its members are about to run again, so none may be left.
    fn give_up(&self, executor: ExecutorId) {
        let stored = fs::read_to_string(self.pid_file(executor)).unwrap_or_default();
        if let Some(pid) = stored.parse().ok().and_then(Pid::from_raw) {
            kill_orphans(pid);
        }
        // If it is still there, this ends it.
        _ = fs::remove_file(self.file(executor));
    }

    fn adopt(&self, executor: ExecutorId, host: &mut Host) -> anyhow::Result<()> {
        let connection = UnixStream::connect(self.address(executor.0))?;
        let mut reports = BufReader::new(connection.try_clone()?);
        let (pid, leases) = read_greeting(&mut reports)?;
        let orders = write_lines(connection.try_clone()?)?;
        let file = self.file(executor);
        let process = ExecutorProcess::register(pid);
        let socket = Socket { file: file.clone(), connection, orders, process: process.clone() };
        let uplink = host.adopt(executor, &leases, Box::new(socket));
        let supervise = move || {
            relay(reports, &uplink);
            // One that ends in order has removed its socket.
            if file.exists() {
                process.kill();
            }
            process.unregister();
            uplink.exited("its executor ended".into());
        };
        thread::Builder::new().spawn(supervise)?;
        Ok(())
    }
}

fn read_greeting(reports: &mut BufReader<UnixStream>) -> anyhow::Result<(Pid, Vec<LeaseId>)> {
    let mut line = String::new();
    reports.get_ref().set_read_timeout(Some(GREETING_TIMEOUT))?;
    reports.read_line(&mut line)?;
    reports.get_ref().set_read_timeout(None)?;
    let Greeting { process, leases } = serde_json::from_str(&line)?;
    // In another PID namespace, the id would be a stranger's or nobody's.
    let process = Pid::from_raw(process).and_then(Process::read).filter(|found| found.session == Some(found.id));
    Ok((process.context("the executor's process is out of reach")?.id, leases))
}

/// The server's end of the connection. Dropping it leaves the executor running.
struct Socket {
    file: PathBuf,
    connection: UnixStream,
    orders: mpsc::Sender<ToExecutor>,
    process: Arc<ExecutorProcess>,
}

impl Link for Socket {
    fn send(&mut self, message: ToExecutor) {
        _ = self.orders.send(message);
    }

    fn shut_down(self: Box<Self>) {
        _ = fs::remove_file(&self.file);
        _ = self.connection.shutdown(Shutdown::Write);
        self.process.ensure_exit();
    }
}
