//! An executor as a child process, with lines of JSON on its stdin and stdout.
//!
//! It kills its jobs when its stdin closes. So however its parent dies, no job outlives it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use anagrammer_proto::lease::FromExecutor;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde::Serialize;

use crate::host::{Downlink, Uplink};
use crate::{Executor, Runner};

/// The child's side.
pub fn serve(runner: Arc<dyn Runner>) -> anyhow::Result<()> {
    // Out of reach of the terminal's Ctrl-C, and a mark by which our jobs can be found if we are killed.
    rustix::process::setsid()?;
    let reports = write_lines::<FromExecutor>(std::io::stdout());
    let executor = Executor::start(runner, move |message| drop(reports.send(message)));
    for line in std::io::stdin().lines() {
        executor.deliver(serde_json::from_str(&line?)?);
    }
    Ok(())
}

/// The parent's side. `command` must end up in [`serve`].
pub fn spawn(command: &mut Command, uplink: Uplink, after_crash: fn()) -> std::io::Result<Downlink> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else { unreachable!("both are piped") };
    thread::spawn(move || {
        let lines = BufReader::new(stdout).lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok()).for_each(|message| uplink.send(message));
        // It is reaped only after the sweep, so that its id cannot have passed to a stranger.
        let id = Pid::from_child(&child);
        let ended = waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        if ended.ok().flatten().and_then(|status| status.exit_status()) != Some(0) {
            kill_session(id);
            after_crash();
        }
        uplink.exited(
            child.wait().map_or_else(|error| error.to_string(), |status| format!("its executor ended ({status})")),
        );
    });
    let orders = write_lines(stdin);
    Ok(Box::new(move |message| drop(orders.send(message))))
}

fn kill_session(session: Pid) {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)) {
        // After the name in brackets come the state, the parent, the group and the session.
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        if stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(3)) == Some(&session.to_string()) {
            _ = kill_process(process, Signal::KILL);
        }
    }
}

/// On a thread of its own, so that a full pipe blocks nobody.
fn write_lines<T: Serialize + Send + 'static>(mut out: impl Write + Send + 'static) -> mpsc::Sender<T> {
    let (sender, messages) = mpsc::channel::<T>();
    thread::spawn(move || {
        messages.iter().try_for_each(|message| {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            out.write_all(&line)
        })
    });
    sender
}
