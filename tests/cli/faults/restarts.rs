//! What a server knows after a restart, and that it can start at all.

use crate::support::{Folder, Server, await_that, list};

/// Notes its start, its executor and itself, prints much before and after it waits for `go`, and notes its end.
const GATED: &str = "sh -c 'echo >>ran; echo $PPID >executor; echo $$ >pid; seq 5000; \
                     until [ -e go ]; do sleep 0.02; done; seq 5001 9000; echo >done'";

fn start_gated(folder: &Folder) -> Server {
    let server = Server::start(folder, "--capacity 1");
    folder.run(&format!("submit -- {GATED}")).ok();
    folder.await_file("pid");
    server
}

#[test]
fn a_member_on_the_servers_machine_outlives_any_number_of_restarts_and_keeps_its_slot() {
    let folder = Folder::new();
    let mut server = start_gated(&folder);
    folder.run("submit -- test -e done").ok();
    server.process.interrupt();
    server.process.finish().exits(130, "running jobs carry on");
    for _ in 0..6 {
        drop(Server::start(&folder, "--capacity 1"));
    }
    server = Server::start(&folder, "--capacity 1");
    await_that("the second job waits for the slot", || {
        folder.ask("show 2")["waiting"].as_str().is_some_and(|why| why.contains("its turn"))
    });
    folder.write("go", "");
    folder.run("wait 1 2").ok();
    assert_eq!(folder.read("ran"), "\n");
    assert_eq!(list(&folder.ask("show 1")["members"][0]["attempts"]).len(), 1);
    assert_eq!(folder.run("logs 1").ok().out, folder.sh("seq 9000"));
    folder.await_death("executor");
    drop(server);
}

#[test]
fn a_server_that_is_stopped_just_after_its_last_job_leaves_no_executor() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --wait -- sh -c 'echo $PPID >executor'").ok();
    server.process.interrupt();
    server.process.finish().exits(130, "");
    folder.await_death("executor");
}

#[test]
fn a_job_that_kills_the_server_runs_once() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue default --pause").ok();
    folder.run(&format!("submit -- sh -c 'echo >>ran; kill -9 {}'", server.process.id())).ok();
    folder.run("queue default --resume");
    server.process.finish().exits(137, "");
    let _server = Server::start(&folder, "");
    folder.run("wait 1").ok();
    assert_eq!(folder.read("ran"), "\n");
}

#[test]
fn an_adopted_member_can_be_cancelled() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    let _server = Server::start(&folder, "");
    folder.run("cancel 1").ok();
    folder.run("wait 1").exits(1, "cancelled");
    folder.await_death("pid");
}

#[test]
fn an_adopted_executor_that_is_killed_takes_its_member_along() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    let _server = Server::start(&folder, "");
    folder.sh("cp pid first; kill -9 $(cat executor)");
    folder.await_death("first");
    folder.write("go", "");
    folder.run("wait 1").ok();
    assert_eq!(folder.read("ran"), "\n\n");
}

#[test]
fn a_member_whose_executor_died_with_no_server_there_does_not_run_beside_its_rerun() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    folder.sh("cp pid first; kill -9 $(cat executor)");
    folder.await_death("executor");
    let _server = Server::start(&folder, "");
    folder.await_death("first");
    folder.write("go", "");
    folder.run("wait 1").ok();
}

#[test]
fn a_server_waits_for_one_that_is_stopping() {
    let folder = Folder::new();
    let stopping = start_gated(&folder);
    stopping.process.interrupt();
    let _server = Server::start(&folder, "");
    folder.write("go", "");
    folder.run("wait 1").ok();
}

#[test]
fn a_restart_with_less_capacity_counts_only_that() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    let _server = Server::start(&folder, "--capacity 0.5");
    await_that("the host has offered", || !list(&folder.ask("agents")).is_empty());
    assert_eq!(folder.ask("agents")[0]["cpus"], 0.5);
}

#[test]
fn a_member_that_died_with_the_machine_runs_again() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    folder.sh("kill -9 $(cat executor pid)");
    folder.await_death("executor");
    folder.write("go", "");
    let _server = Server::start(&folder, "");
    folder.run("wait 1").ok();
    assert_eq!(folder.ask("show 1")["members"][0]["attempts"][0]["error"], "lost: its executor is gone");
}

#[test]
fn a_workload_outlasts_more_restarts_than_a_member_may_be_lost() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "");
    folder.run("queue finder --pause --create").ok();
    folder.write("job.yml", "{kind: phrases, spec: {text: art}}");
    folder.run("submit --file job.yml").ok();
    let driver = || folder.ask("show 1")["members"][0].clone();
    // A restart that comes before the driver has really begun costs it no attempt.
    while list(&driver()["attempts"]).len() < 6 {
        await_that("the driver runs", || driver()["state"] == "running");
        drop(server);
        server = Server::start(&folder, "");
    }
    folder.run("queue finder --resume").ok();
    folder.run("wait 1").ok();
}

#[test]
fn a_wait_before_a_retry_outlasts_a_restart() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --retries 1 --backoff 1h -- false").ok();
    let is_backing_off = || folder.ask("show 1")["waiting"].as_str().is_some_and(|why| why.contains("before a retry"));
    await_that("it has failed once", is_backing_off);
    drop(server);
    let _server = Server::start(&folder, "");
    folder.run("submit --wait -- true").ok();
    assert!(is_backing_off());
}

#[test]
fn a_server_starts_on_a_full_disk_and_makes_room() {
    let folder = Folder::new();
    folder.sh("mkdir $ANAGRAMMER_STATE && mount -t tmpfs -o size=24m none $ANAGRAMMER_STATE");
    let server = Server::start(&folder, "");
    folder.run("submit --wait -- head -c 12000000 /dev/zero").ok();
    server.process.interrupt();
    server.process.finish();
    folder.sh("cat /dev/zero >$ANAGRAMMER_STATE/filler 2>/dev/null || true");

    let server = Server::start(&folder, "--keep 1s");
    await_that("the old job is gone", || !folder.state().join("jobs/1").exists());
    folder.run("submit --wait -- head -c 5000000 /dev/zero").ok();
    drop(server);
    folder.sh("umount -l $ANAGRAMMER_STATE");
}

#[test]
fn a_run_whose_state_cannot_be_written_ends() {
    let folder = Folder::new();
    folder.sh("mkdir small && mount -t tmpfs -o size=2m none small");
    let mut run = folder.command("run --array 1-1000 -- sh -c 'cat /dev/zero >>small/filler; true'");
    let ran = crate::support::Running::start(run.env("XDG_STATE_HOME", folder.path("small"))).finish();
    folder.sh("umount -l small");
    ran.exits(1, "cannot write in");
}
