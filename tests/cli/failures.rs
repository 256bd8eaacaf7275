//! Finding out what has failed, and running it again.

use serde_json::{Value, json};

use crate::support::{Folder, Server, await_that, list};

/// Notes each run in the file `runs`, waits while there is a file `hold`, and fails unless there is one named `ok-ITEM`.
const CHECKED: &str = "-- sh -c 'echo {} >>runs; while [ -e hold ]; do sleep 0.02; done; test -e ok-{}'";

/// The first letter of each member's state.
fn states(folder: &Folder) -> String {
    list(&folder.ask("show 1")["members"]).iter().map(|member| &member["state"].as_str().unwrap()[..1]).collect()
}

/// The cells of each line in `show`'s list of members.
fn listed(folder: &Folder, arguments: &str) -> Vec<Vec<String>> {
    let shown = folder.run(&format!("show {arguments}")).ok().out;
    let lines = shown.lines().skip_while(|line| !line.starts_with("MEMBER")).skip(1);
    lines.map(|line| line.split_whitespace().map(String::from).collect()).collect()
}

#[test]
fn show_puts_failures_first_and_times_what_runs() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 2");
    folder.run("submit --array 0-29 -- sh -c 'case {} in 17) kill -SEGV $$;; 25) sleep 60;; esac'").ok();
    await_that("only one member is left", || folder.ask("show 1")["counts"]["succeeded"] == 28);
    let rows = listed(&folder, "1");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &*row[0])), ["17", "0", "1", "2", "3", "4", "5", "6", "7", "25"]);
    assert!(rows[0].join(" ").ends_with("killed by SIGSEGV"));
    let seconds = |rows: &[Vec<String>]| rows[9][4].parse::<f64>().unwrap();
    assert!(seconds(&rows) < 60.0 && seconds(&rows) < seconds(&listed(&folder, "1")));
    let all = listed(&folder, "1 --all");
    assert_eq!((all.len(), &*all[0][0]), (30, "17"));

    folder.run("wait 1 --timeout 0.1").exits(1, "timed out after 100ms: job 1 is not over");
    assert_eq!(folder.ask("show 1")["state"], "running");
    folder.run("jobs --state failed").exits(2, "pass --status failed");
}

#[test]
fn a_skipped_job_names_the_one_that_failed() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 3");
    folder.sh("for program in true 'sleep 60' false; do anagrammer submit -- $program; done");
    folder.run("submit --after 1,2,3 -- true").ok();
    folder.run("wait 4 --timeout 1m").exits(1, "Job 4 was skipped, because job 3 did not succeed.");
    folder.sh("anagrammer cancel 2; ! anagrammer wait 2");
    assert_eq!(folder.ask("show 4")["skipped_for"], 3);
    assert!(folder.run("show 4").ok().out.contains("skipped, because job 3 did not succeed"));
    folder.run("wait 1").ok();
    folder.run("wait 1 --timeout 0").ok();
}

#[test]
fn logs_gives_the_failed_members_with_tags() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --array 1-4 -- sh -c 'printf \"a\\nb\"; echo e >&2; exit $(({} % 2))'").ok();
    for options in ["--follow", ""] {
        let logs = folder.run(&format!("logs 1 --failed --tag {options}")).ok();
        assert_eq!([logs.out, logs.err], ["1\ta\n1\tb\n3\ta\n3\tb\n", "1\te\n3\te\n"]);
    }
    assert_eq!(folder.run("logs 1 --failed").ok().out, "a\nba\nb");
    assert_eq!(folder.run("logs 1 --item 2 --tag").ok().out, "2\ta\n2\tb\n");
}

#[test]
fn a_retry_of_some_items_leaves_the_others_as_they_are() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 1");
    folder
        .sh(&format!("touch ok-1; ! anagrammer submit --wait --array 1-4 {CHECKED}; anagrammer submit --after 1 true"));
    folder.run("retry 1 --item 2 --item 9").exits(2, "job 1 has no item \"9\"");
    folder.run("retry 1 --item 1").exits(2, "has succeeded");
    folder.run("retry 1 --item 2 --mem lots").exits(2, "mem:");
    assert_eq!(server.call("POST /api/v1/jobs/1/retry", r#"{"items": []}"#).0, 400);

    folder.sh("rm runs; touch hold ok-2 ok-3 ok-4");
    folder.run("retry 1 --item 2 --item 4").exits(0, "2 of 4 members");
    folder.await_file("runs");
    folder.run("retry 1 --item 2").exits(2, "is not over");
    drop(server);
    let server = Server::start(&folder, "--capacity 1");
    folder.sh("rm hold");
    folder.run("wait 1 2").exits(1, "3 succeeded, 1 failed, 1 skipped");
    assert_eq!(states(&folder), "ssfs");
    assert!(!folder.read("runs").contains(['1', '3']));

    assert_eq!(server.call("POST /api/v1/jobs/1/retry", r#"{"items": [3]}"#).1["requeued"], 1);
    folder.run("wait 1 2").exits(0, "5 succeeded");
}

#[test]
fn members_that_were_cancelled_stay_so_until_they_are_retried() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    folder
        .sh(&format!("touch ok-1 ok-2 ok-3 ok-4; anagrammer submit --here --array 1-4 {CHECKED}; anagrammer cancel 1"));
    folder.run("retry 1 --item 2").ok();
    folder.run("retry 1 --item 4").ok();
    assert_eq!(states(&folder), "cqcq");
    assert_eq!(folder.ask("show 1")["counts"]["cancelled"], 2);
    drop(server);
    let _server = Server::start(&folder, "--capacity 1");
    folder.run("wait 1").exits(1, "2 succeeded, 0 failed, 2 cancelled");
    assert_eq!([folder.ask("show 1")["state"].clone(), folder.read("runs").into()], ["cancelled", "2\n4\n"]);
    folder.run("retry 1 --wait").exits(0, "4 succeeded");

    folder.run("submit --wait --race --array 1-3 -- echo {}").ok();
    folder.run("retry 2 --item 3").exits(2, "job 2 has succeeded");
}

#[test]
fn a_sweep_is_retried_by_parameter_with_new_limits() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 4");
    let script = "test -e $ANAGRAMMER_PARAM_a && sleep 0.3";
    let job =
        json!({"script": script, "params": {"a": ["x", "y"], "b": [1, 2]}, "timeout": 0.1, "cwd": folder.path("")});
    server.call("POST /api/v1/jobs", &job.to_string());
    folder.sh("! anagrammer wait 1; touch x y");
    folder.run("retry 1 --item b=2 --wait").exits(1, "timed out after 100ms");
    folder.run("retry 1 --item b=2 --timeout 1m --mem 1G --wait").exits(1, "2 succeeded, 2 failed");
    folder.run("retry 1 --item 'a=y b=1' --wait").exits(1, "3 succeeded, 1 failed");
    assert_eq!(states(&folder), "fsss");
    drop(server);
    let _server = Server::start(&folder, "");
    folder.run("retry 1 --mem 200M --wait").ok();
    let job = folder.ask("show 1");
    assert_eq!(Value::from_iter([job["mem"].clone(), job["timeout"].clone()]), json!([200.0, 60.0]));
}

#[test]
fn failures_that_are_not_listed_are_counted_and_a_late_option_draws_a_hint() {
    let folder = Folder::new();
    folder.run("run --array 1-5 -- false").exits(1, "... and 2 more failures.");
    folder.run("run echo {} --array 1-3").exits(0, "--array is passed to echo, as options go before the command");
}
