//! `--here` and `--fresh`: a job's folder and environment depend on how the server was started, not on who is there.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Folder, Running, Server, await_that, list};

const SHOW: &str = "sh -c 'echo $MINE:$PWD'";

/// Gives what the job saw, and what `submit` said.
fn submit(folder: &Folder, options: &str) -> (String, String) {
    let mut submit = folder.command(&format!("submit --wait {options} -- {SHOW}"));
    let said = Running::start(submit.env("MINE", "mine")).finish().ok().err;
    (folder.run("logs last").ok().out, said)
}

fn assert_here(folder: &Folder, options: &str) {
    let (seen, said) = submit(folder, options);
    assert_eq!(seen.trim(), format!("mine:{}", folder.path("").components().as_path().display()));
    assert!(!said.contains("fresh"), "{said}");
}

fn assert_fresh(folder: &Folder, options: &str) {
    let (seen, said) = submit(folder, options);
    assert!(seen.starts_with(":/") && std::path::Path::new(seen[1..].trim()) != folder.path(""), "{seen}");
    assert!(said.contains("fresh folder") && said.contains("anagrammer fetch"), "{said}");
}

/// The same user, under another host name.
fn on_another_machine(folder: &Folder, arguments: &str) -> Running {
    folder.start_shell(&format!("exec unshare --uts sh -c 'hostname elsewhere; exec anagrammer {arguments}'"))
}

#[test]
fn a_worker_that_comes_and_goes_changes_no_jobs_meaning() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    assert_here(&folder, "");
    assert_eq!(folder.run("submit --key k -- true").ok().out, "2\n");
    let _stranger = on_another_machine(&folder, &format!("worker http://{}", server.address));
    await_that("the worker has offered", || list(&folder.ask("agents")).len() == 2);
    assert_here(&folder, "");
    assert_fresh(&folder, "--fresh");
    assert_eq!(folder.run("submit --key k -- true").ok().out, "2\n");
}

#[test]
fn a_job_that_is_here_uses_the_workers_that_share_its_folder() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 1");
    folder.run("submit --array 1-4 -- sh -c 'echo >up{}; until [ -e go ]; do sleep 0.02; done'").ok();
    let worker = |options| on_another_machine(&folder, &format!("worker http://{} {options}", server.address));
    let _stranger = worker("--capacity 1 --hostname stranger");
    await_that("the stranger has offered", || list(&folder.ask("agents")).len() == 2);
    let _own = server.worker(&folder, "--capacity 1 --hostname own");
    let _sharing = worker("--capacity 1 --hostname sharing --shared-folders");
    folder.await_file("up3");

    let members = folder.ask("show 1")["members"].clone();
    let hosts = Vec::from_iter(list(&members).iter().filter_map(|member| member["host"].as_str()));
    assert!(hosts.len() == 3 && hosts.contains(&"own") && hosts.contains(&"sharing"), "{hosts:?}");
    folder.run("submit --constraint hostname=stranger -- true").ok();
    assert!(folder.ask("show 2")["waiting"].as_str().unwrap().contains("--shared-folders"));
    assert_here(&folder, "--here --constraint hostname=stranger");
}

#[test]
fn a_server_that_is_started_for_other_hosts_makes_jobs_fresh() {
    for options in ["--address 0.0.0.0", "--capacity 0"] {
        let folder = Folder::new();
        let server = Server::start(&folder, options);
        let _worker = (options == "--capacity 0").then(|| server.worker(&folder, ""));
        assert_fresh(&folder, "");
        assert_here(&folder, "--here");
    }
}

#[test]
fn another_user_sends_neither_folder_nor_environment() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    std::fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    folder.write("private/in.txt", "old\n");
    folder.write("private/job.sh", "grep new in.txt\n");
    // In a user namespace this process is somebody else, and can still reach the program.
    let as_other = |arguments: &str| {
        let server = format!("ANAGRAMMER_URL=http://{} ANAGRAMMER_TOKEN={}", server.address, server.token);
        let script = format!("cd private; {server} MINE=hunter2 unshare --map-user 1234 anagrammer {arguments}");
        folder.start_shell(&script).finish()
    };
    as_other("submit --wait --in in.txt --script job.sh").exits(1, "fresh folder");
    assert_eq!(folder.ask("show 1")["here"], false);
    assert_eq!(folder.sh("cat $ANAGRAMMER_STATE/state.db* | grep -ac hunter2 || true"), "0\n");

    folder.write("private/in.txt", "new\n");
    as_other("retry --wait 1").ok();
}

#[test]
fn the_api_gives_a_fresh_folder_and_run_the_current_one() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    assert_eq!(server.call("POST /api/v1/jobs", r#"{"command": ["touch", "made"]}"#).0, 200);
    folder.run("wait 1").ok();
    assert!(!folder.path("made").exists());
    assert_eq!(server.call("POST /api/v1/jobs", r#"{"command": ["true"], "here": true}"#).0, 400);

    folder.write("unnamed", "");
    assert_eq!(folder.run("run -- ls").ok().out, "unnamed\n");
    assert_eq!(folder.run("run --fresh -- ls").ok().out, "");
}

#[test]
fn a_named_output_means_the_same_in_either_folder() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    for (at, how) in ["run", "run --fresh", "run --submit", "run --submit --fresh"].into_iter().enumerate() {
        folder.run(&format!("{how} --out new{at}/x -- sh -c 'echo made >new{at}/x'")).ok();
        assert_eq!(folder.read(&format!("new{at}/x")), "made\n");
        folder.run(&format!("{how} --out missing -- true")).exits(1, "left no file missing");
    }
}

#[test]
fn a_key_is_recognised_when_the_backlog_is_full() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("queue default --pause --backlog 1").ok();
    assert_eq!([(); 2].map(|()| folder.run("submit --key k -- true").ok().out), ["1\n", "1\n"]);
    folder.run("submit --key other -- true").exits(1, "is full");
    folder.run("submit --key k --env A=1 -- true").exits(2, "which is different");
}

#[test]
fn an_environment_is_stored_once_and_goes_with_its_last_job() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--keep 1s");
    folder.run("queue default --pause").ok();
    folder.write(
        "jobs.json",
        serde_json::json!(vec![serde_json::json!({"script": "[ ${#BULK} = 100000 ]"}); 300]).to_string(),
    );
    Running::start(folder.command("submit --file jobs.json").env("BULK", "x".repeat(100_000))).finish().ok();
    let size = |name| folder.state().join(name).metadata().unwrap().len();
    assert!(size("state.db") + size("state.db-wal") < 3 << 20);

    let mut waiter = folder.start(&format!("wait {}", Vec::from_iter((1..=300).map(|id| id.to_string())).join(" ")));
    waiter.await_line("paused");
    folder.run("queue default --resume").ok();
    waiter.finish().exits(0, "300 succeeded");
    let count = "sqlite3 -readonly -cmd '.timeout 5000' $ANAGRAMMER_STATE/state.db 'SELECT count(*) FROM environments'";
    await_that("the environment is gone", || folder.sh(count) == "0\n");
}

#[test]
fn members_that_share_an_output_in_the_submitters_folder_do_not_disturb_each_other() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 4");
    folder.sh("mkdir res; for n in $(seq 40); do echo old >res/$n; done");
    let script = "echo new >res/{}.tmp; sleep 0.01; mv res/{}.tmp res/{}";
    folder.run(&format!("run --submit --array 1-40 --out res -- sh -c '{script}'")).ok();
    assert_eq!(folder.sh("cat res/* | uniq -c | xargs"), "40 new\n");
}
