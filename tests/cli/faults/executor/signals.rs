//! Signals that the parent sends or hands down.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{AWAIT_GO, await_stopped, process_in};
use crate::support::{Folder, Running, Server, await_that};

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn after_ctrl_c_it_dies_by_sigint_even_if_all_succeeded() {
    let folder = Folder::new();
    let mut run = folder.command(&format!("run -- sh -c 'echo >up; {AWAIT_GO}; echo done'"));
    let run = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    folder.await_file("up");
    send(&run, Signal::INT);
    folder.write("go", "");
    let ran = run.wait_with_output().unwrap();
    assert_eq!(ran.status.signal(), Some(libc::SIGINT));
    assert_eq!(ran.stdout, b"done\n");
}

#[test]
fn term_and_hup_end_the_run_and_let_its_jobs_clean_up() {
    for signal in [Signal::TERM, Signal::HUP] {
        let folder = Folder::new();
        folder.write("job", format!("trap 'echo >cleaned; exit' TERM; echo $$ >>pid; {AWAIT_GO}"));
        let mut run = folder.command("run -- sh job").stderr(Stdio::null()).spawn().unwrap();
        folder.await_file("pid");
        send(&run, signal);
        assert_eq!(run.wait().unwrap().signal(), Some(signal.as_raw()));
        folder.await_file("cleaned");
        assert_eq!(folder.read("pid").lines().count(), 1);
        folder.await_death("pid");
    }
}

#[test]
fn a_server_dies_by_the_signal_that_stopped_it() {
    let folder = Folder::new();
    let mut server = folder.command("serve --port 0").stderr(Stdio::null()).spawn().unwrap();
    await_that("it listens", || folder.state().join("address").exists());
    send(&server, Signal::TERM);
    assert_eq!(server.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn ignored_signals_stay_ignored() {
    let folder = Folder::new();
    let job = "until [ -s run ]; do sleep 0.02; done; kill -HUP $(cat run); kill -INT $(cat run); echo {}";
    let script = format!("nohup anagrammer run --capacity 1 --array 1-3 -- sh -c '{job}' & echo $! >run; wait $!");
    assert_eq!(folder.sh(&script), "1\n2\n3\n");
}

#[test]
fn jobs_get_the_signal_state_that_xargs_would_give_them() {
    let folder = Folder::new();
    for state in ["--default-signal", "--ignore-signal=CHLD,HUP,INT,PIPE,TERM", "--block-signal=CHLD,USR1,TERM"] {
        let masks = |runner: &str| {
            let lines = folder.sh(&format!("env {state} {runner} grep -E '^Sig(Blk|Ign)' /proc/self/status"));
            // Above the first 31 are the C library's own.
            Vec::from_iter(lines.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap() & 0x7fff_ffff))
        };
        assert_eq!(masks("anagrammer run --"), masks("xargs"), "{state}");
    }
}

fn start_and_freeze_the_executor(folder: &Folder, command: &str) -> Running {
    let started = folder.start(&format!("{command} -- sh -c 'echo $$ >pid; echo $PPID >executor; {AWAIT_GO}'"));
    let executor = process_in(folder, "executor");
    kill_process(executor, Signal::STOP).unwrap();
    await_stopped(executor, true);
    started
}

#[test]
fn a_frozen_executor_and_its_job_end_with_the_run() {
    let folder = Folder::new();
    let mut run = start_and_freeze_the_executor(&folder, "run");
    run.interrupt();
    run.await_line("Interrupted");
    run.interrupt();
    run.finish().exits(130, "");
    folder.await_death("pid");
    folder.await_death("executor");
}

#[test]
fn a_frozen_executor_and_its_job_end_when_the_server_and_its_state_are_gone() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    start_and_freeze_the_executor(&folder, "submit").finish().ok();
    drop(server);
    std::fs::remove_dir_all(folder.state()).unwrap();
    folder.await_death("pid");
    folder.await_death("executor");
}

#[test]
fn a_worker_logs_its_executors_end_with_the_cause_and_members_only_if_asked() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    for (options, logs_members) in [("", false), ("-v", true)] {
        let mut worker = server.worker(&folder, options);
        let executor = folder.run("run --submit -- sh -c 'echo $PPID'").ok().out;
        kill_process(Pid::from_raw(executor.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
        let line = worker.await_line("executor ended").to_string();
        assert!(line.contains("SIGKILL"), "{line}");
        worker.kill();
        let log = worker.finish().err;
        assert!(log.contains("executor starting"), "{log}");
        assert_eq!(log.contains("member ended"), logs_members, "{log}");
    }
}
