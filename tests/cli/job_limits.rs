//! `-j`, `--halt` and `--delay`.

use serde_json::json;

use crate::support::{Folder, Server, await_that, list};

/// Fails if another member runs at the same time.
const ALONE: &str = "sh -c 'mkdir @HERE/lock && sleep 0.05 && rmdir @HERE/lock'";

#[test]
fn a_run_takes_more_members_at_once_than_there_are_cpus() {
    let folder = Folder::new();
    let meeting = "sh -c 'touch {}.here; until [ $(ls *.here | wc -l) = 40 ]; do sleep 0.1; done'";
    for at_once in [40, 0] {
        folder.run(&format!("run -j {at_once} --timeout 60 --array 1-40 -- {meeting}")).ok();
        folder.sh("rm *.here");
    }
    folder.run(&format!("run -j 1 --array 1-8 -- {ALONE}")).ok();
}

#[test]
fn a_limit_holds_across_hosts_and_a_restart() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _workers = [server.worker(&folder, "--capacity 2"), server.worker(&folder, "--capacity 2")];
    let gated = "sh -c 'mkdir lock && until [ -e go ]; do sleep 0.02; done && rmdir lock'";
    folder.run(&format!("submit --here -j 1 --array 1-6 -- {gated}")).ok();
    await_that("the first runs", || folder.path("lock").exists());
    let port = server.port().to_string();
    drop(server);
    let _server = Server::start_as(&folder, &format!("serve --capacity 2 --port {port}"));
    folder.run("submit --wait -- true").ok();
    assert!(folder.run("show 1").out.contains("its own limit of 1 at once"));
    folder.write("go", "");
    folder.run("wait 1").exits(0, "6 succeeded");
}

#[test]
fn a_halt_starts_nothing_more_and_the_rest_can_be_resumed() {
    let folder = Folder::new();
    let job = "-j 1 --halt 2 --array 1-300 -- sh -c 'echo {} >>ran; [ $(( {} % 100 )) != 0 ] || [ -e mended ]'";
    folder.run(&format!("run {job}")).exits(1, "198 succeeded, 2 failed, 100 cancelled");
    assert_eq!(folder.read("ran").lines().last(), Some("200"));
    folder.write("mended", "");
    folder.run(&format!("run --resume {job}")).exits(0, "102 succeeded, 0 failed, 198 reused");
}

#[test]
fn a_halt_lets_running_members_finish_unless_it_is_for_now() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 2");
    let command = "--array 1-3 -- sh -c '[ {} != 1 ] && until [ -e go ]; do sleep 0.02; done'";
    let states =
        || Vec::from_iter(list(&folder.ask("show last")["members"]).iter().map(|member| member["state"].clone()));
    folder.run(&format!("submit --wait --halt now,fail=1 {command}")).exits(1, "1 failed, 2 cancelled");
    folder.run(&format!("submit --halt 1 {command}")).ok();
    await_that("the first has failed", || states()[0] == "failed");
    folder.write("go", "");
    folder.run("wait last").exits(1, "");
    assert_eq!(states(), [json!("failed"), json!("succeeded"), json!("cancelled")]);
    assert_eq!(folder.ask("show last")["state"], "failed");
}

#[test]
fn a_job_file_sets_limits_and_bad_ones_are_refused() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("job.yml", "command: ['true']\narray: 1-2\nmax_running: 1\nhalt: 3\ndelay: 1h\n");
    folder.run("submit --file job.yml").ok();
    await_that("the first is done", || folder.ask("show 1")["counts"]["succeeded"] == 1);
    let job = folder.ask("show 1");
    assert_eq!([&job["max_running"], &job["halt"], &job["delay"]], [&json!(1), &json!("soon,fail=3"), &json!(3600.0)]);
    assert_eq!(job["waiting"], "waiting for its delay between two starts to end");
    folder.run("run --halt 0 -- true").exits(2, "number of failures from 1");
    folder.run("run --delay soon -- true").exits(2, "delay: \"soon\" is not a duration");
}
