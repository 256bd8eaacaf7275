//! What a server knows after a restart, and that it can start at all.

use crate::support::{Folder, Server, await_that, list};

#[test]
fn a_job_that_takes_the_server_down_is_given_up() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue default --pause").ok();
    folder.run("submit -- sh -c 'echo >>ran; kill -9 $(cat server.pid); sleep 1000'").ok();
    folder.run("queue default --resume").ok();
    drop(server);
    let serve = "echo $$ >server.pid; exec anagrammer serve --port 0";
    let _supervisor = folder.start_shell(&format!("for _ in $(seq 12); do sh -c '{serve}' 2>/dev/null || true; done"));
    await_that("the job has failed", || folder.run("show 1 --json").out.contains(r#""state": "failed""#));
    let job = folder.ask("show 1");
    let attempts = list(&job["members"][0]["attempts"]);
    assert!(attempts.len() == 10 && attempts[9]["error"].as_str().unwrap().contains("killed or crashed"));
    folder.sh("kill $(cat server.pid)");
}

#[test]
fn stopping_the_server_costs_a_member_nothing() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit -- sh -c 'echo >>ran; until [ -e go ]; do sleep 0.02; done'").ok();
    folder.await_file("ran");
    server.process.interrupt();
    server.process.finish();
    folder.write("go", "");
    let _server = Server::start(&folder, "");
    folder.run("wait 1").ok();
    let attempts = &folder.ask("show 1")["members"][0]["attempts"];
    assert_eq!(attempts[0]["error"], "lost: the server was stopped");
    assert_eq!(attempts[1]["outcome"], "succeeded");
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
