//! An executor as a child process, with lines of JSON on its stdin and stdout.
//!
//! It kills its jobs when its stdin closes. So however its parent dies, no job outlives it.
//!
//! A server's own executor is [`durable`] instead. Its lines go over a socket, at which the next server finds it.

mod children;
pub mod durable;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use anagrammer_proto::lease::{FromExecutor, ToExecutor};
use anagrammer_unix::inherited;
use anagrammer_unix::signals::{self, SIGHUP, SIGTERM};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use serde::Serialize;

use self::children::ExecutorProcess;
pub use self::children::{end_all, terminate_all};
use crate::host::{Downlink, Link, Uplink};
use crate::{Executor, Runner, generic};

/// Runs an executor on this process's stdin and stdout: the child's side. It returns when stdin closes, or on TERM or
/// HUP, which give its jobs time to clean up.
///
/// If it `is_attached`, its jobs stop while the parent is stopped, and may use the parent's terminal.
pub fn serve(runner: Arc<dyn Runner>, is_attached: bool) -> anyhow::Result<()> {
    let reports = write_lines::<FromExecutor>(io::stdout())?;
    let uplink = move |message| drop(reports.send(message));
    serve_while(runner, is_attached, uplink, |executor| read_orders(executor, io::stdin().lock()))
}

/// Runs an executor until TERM or HUP, or until `listen` returns. That gives it its orders, on a thread of its own.
fn serve_while(
    runner: Arc<dyn Runner>,
    is_attached: bool,
    uplink: impl Fn(FromExecutor) + Send + Sync + 'static,
    listen: impl FnOnce(&Executor) -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    // Either way it leaves its parent's group, and so is out of reach of Ctrl-C.
    if !(is_attached && generic::attach()?) {
        rustix::process::setsid()?;
    }
    // If it were suspended when its parent died, it would never see its stdin close.
    rustix::process::set_parent_process_death_signal(Some(Signal::CONT))?;
    inherited::hand_down_sigpipe();
    let mut caught = signals::catch(&[SIGTERM, SIGHUP])?;
    let executor = Arc::new(Executor::start(runner, uplink)?);
    let recipient = executor.clone();
    let signals = caught.handle();
    let reader = thread::Builder::new().spawn(move || {
        let read = listen(&recipient);
        signals.close();
        read
    })?;
    if caught.forever().next().or_else(|| caught.pending().next()).is_some() {
        executor.terminate();
        return Ok(());
    }
    executor.abort();
    reader.join().unwrap_or(Ok(()))
}

fn read_orders(executor: &Executor, mut orders: impl BufRead) -> anyhow::Result<()> {
    let mut line = Vec::new();
    // A parent that dies may leave half a line.
    while orders.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        executor.deliver(serde_json::from_slice(&line)?);
        line.clear();
    }
    Ok(())
}

/// An executor that has been started as a child, and has yet to be connected: the parent's side.
///
/// It ends by itself if this is dropped.
pub struct Started {
    child: Child,
    orders: mpsc::Sender<ToExecutor>,
    to_supervisor: mpsc::Sender<Supervision>,
}

/// What the thread that looks after a child needs.
struct Supervision {
    child: Child,
    process: Arc<ExecutorProcess>,
    uplink: Uplink,
    after_crash: Box<dyn FnOnce() + Send>,
}

/// Starts an executor as a child. `command` must end up in [`serve`].
pub fn spawn(command: &mut Command) -> io::Result<Started> {
    // The threads come first, so that no child is left without one to reap it.
    let (stdin, to_stdin) = io::pipe()?;
    let orders = write_lines::<ToExecutor>(to_stdin)?;
    let (to_supervisor, supervision) = mpsc::channel();
    thread::Builder::new().spawn(move || supervision.recv().map(supervise))?;
    let child = inherited::spawn(command.stdin(stdin).stdout(Stdio::piped()))?;
    Ok(Started { child, orders, to_supervisor })
}

impl Started {
    /// Dropping the downlink ends the executor, by force if need be. `after_crash` is called if it ends badly.
    pub fn connect(self, uplink: Uplink, after_crash: impl FnOnce() + Send + 'static) -> Downlink {
        if children::is_terminating() {
            // The scheduler is about to close. Until then it must not run again what was just stopped.
            return Box::new(drop::<ToExecutor>);
        }
        let Started { child, orders, to_supervisor } = self;
        let process = ExecutorProcess::register(Pid::from_child(&child));
        _ = to_supervisor.send(Supervision {
            child,
            process: process.clone(),
            uplink,
            after_crash: Box::new(after_crash),
        });
        Box::new(Pipe { orders, process })
    }
}

/// The parent's end of the pipe. Dropping it closes the child's stdin.
struct Pipe {
    orders: mpsc::Sender<ToExecutor>,
    process: Arc<ExecutorProcess>,
}

impl Link for Pipe {
    fn send(&mut self, message: ToExecutor) {
        _ = self.orders.send(message);
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.process.ensure_exit();
    }
}

/// Passes on what the executor says, until it has ended.
fn supervise(Supervision { mut child, process, uplink, after_crash }: Supervision) {
    if let Some(stdout) = child.stdout.take() {
        relay(BufReader::new(stdout), &uplink);
    }
    uplink.exited(reap(child, &process, after_crash));
}

fn relay(reports: BufReader<impl Read>, uplink: &Uplink) {
    for line in reports.lines().map_while(Result::ok) {
        if let Ok(message) = serde_json::from_str(&line) {
            uplink.send(message);
        }
    }
}

/// Waits for the executor's end, and says how it came.
fn reap(mut child: Child, process: &Arc<ExecutorProcess>, after_crash: impl FnOnce()) -> String {
    // It is reaped only after its jobs are killed, so that its id cannot have passed to a stranger.
    let id = Pid::from_child(&child);
    let ended = retry_on_intr(|| waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    if ended.ok().flatten().and_then(|status| status.exit_status()) != Some(0) {
        process.kill();
        after_crash();
    }
    process.unregister();
    match child.wait() {
        Ok(status) => format!("its executor ended ({status})"),
        Err(error) => error.to_string(),
    }
}

/// Writes what is sent to the channel as lines of JSON, on a thread of its own, so that a full pipe blocks nobody.
fn write_lines<T: Serialize + Send + 'static>(out: impl Write + Send + 'static) -> io::Result<mpsc::Sender<T>> {
    let (sender, messages) = mpsc::channel();
    write_lines_from(messages, out).map(|()| sender)
}

fn write_lines_from<T: Serialize + Send + 'static>(
    messages: mpsc::Receiver<T>,
    mut out: impl Write + Send + 'static,
) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        messages.iter().try_for_each(|message| {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            out.write_all(&line)
        })
    })?;
    Ok(())
}
