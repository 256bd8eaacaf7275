//! A job is not pruned under a command that waits for it or reads it.

use crate::support::{Folder, Server, await_that};

/// Runs a job that nobody pins and waits until it is gone. All that ended before it is then due as well.
fn await_pruning(folder: &Folder) {
    let id = folder.run("submit -- true").ok().out;
    await_that("a later job is pruned", || folder.run(&format!("show {id}")).status == 2);
}

#[test]
fn wait_keeps_a_job_that_ends_before_its_turn() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    folder.run("queue slow --pause").ok();
    folder.run("queue quick --pause").ok();
    folder.run("submit --queue slow -- true").ok();
    folder.run("submit --queue quick -- true").ok();
    let mut wait = folder.start("wait 1 2");
    wait.await_line("Job 1 is waiting");
    folder.run("queue quick --resume").ok();
    await_that("the second job is over", || folder.ask("show 2")["state"] == "succeeded");
    await_pruning(&folder);
    folder.run("queue slow --resume").ok();
    wait.finish().exits(0, "2 succeeded");
    await_that("both are pruned", || folder.run("jobs --json").out.trim() == "[]");
}

#[test]
fn a_slow_reader_gets_all_of_the_output() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    let mut run = folder.start("run --submit --array 1-3 -- seq 100000");
    assert_eq!(run.read_stdout_line(), "1\n");
    await_that("the job is over", || folder.ask("show 1")["state"] == "succeeded");
    let mut logs = folder.start("logs 1");
    assert_eq!(logs.read_stdout_line(), "1\n");
    for reader in [run, logs] {
        await_pruning(&folder);
        assert_eq!(reader.finish().ok().out.lines().count(), 299_999);
    }
}
