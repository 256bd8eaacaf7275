//! Owners, weights, and changing, holding and removing jobs.

use serde_json::{Value, json};

use crate::support::{Folder, Server, await_that, list};

fn column(jobs: &Value, field: &str) -> Value {
    list(jobs).iter().map(|job| job[field].clone()).collect()
}

#[test]
fn a_job_has_an_owner_and_last_is_your_own() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let ask_as = |owner: &str, command: &str| -> Value {
        serde_json::from_str(&folder.sh(&format!("ANAGRAMMER_OWNER='{owner}' anagrammer {command} --json"))).unwrap()
    };
    folder.sh("ANAGRAMMER_OWNER='a/n n' anagrammer submit -- true; anagrammer submit -- true");
    server.call("POST /api/v1/jobs", r#"[{"command": ["true"]}, {"command": ["true"], "owner": "bob"}]"#);
    folder.sh("ANAGRAMMER_OWNER='a/n n' anagrammer submit --after last -- true");
    let login = folder.sh("id -un").trim().to_string();
    assert_eq!(column(&folder.ask("jobs"), "owner"), json!(["a/n n", login, login, "bob", "a/n n"]));
    assert_eq!(column(&ask_as("a/n n", "jobs --mine"), "id"), json!([1, 5]));
    assert_eq!(column(&folder.ask("jobs --owner bob"), "id"), json!([4]));
    assert_eq!(ask_as("a/n n", "show last")["after"], json!([1]));
    assert_eq!(ask_as("", "show last")["id"], 3);
    assert_eq!(server.call("GET /api/v1/jobs/last=bob", "").1["id"], 4);
    folder.start_shell("ANAGRAMMER_OWNER=cy anagrammer cancel last").finish().exits(2, "none is owned by cy");
    assert_eq!(server.call("POST /api/v1/jobs", r#"{"command": ["true"], "owner": "a\nb"}"#).0, 400);

    folder.sh("ANAGRAMMER_OWNER=di anagrammer crawl listen --submit");
    let owners = column(&folder.ask("jobs"), "owner");
    assert_eq!(list(&owners)[5..], [json!("di"), json!("di"), json!("di")]);
}

#[test]
fn a_name_means_your_own_job_before_anyone_elses() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.sh("for who in ann bob; do ANAGRAMMER_OWNER=$who anagrammer submit --wait --name train -- echo $who; done");
    assert_eq!(
        folder.sh("for who in ann bob cy; do ANAGRAMMER_OWNER=$who anagrammer logs train; done"),
        "ann\nbob\nbob\n"
    );
    folder.sh("ANAGRAMMER_OWNER=ann anagrammer submit --after train -- true");
    assert_eq!(folder.ask("show 3")["after"], json!([1]));
    folder.run("show nothing").exits(2, "there is no job \"nothing\"");
}

#[test]
fn a_request_cannot_be_raised_above_the_jobs_hard_limit() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait --max-mem 200M -- false").exits(1, "");
    folder.run("retry 1 --mem 600M").exits(2, "is less than mem");
    folder.run("queue default --pause").ok();
    folder.run("retry 1 --mem 600M --max-mem 1G").ok();
    folder.run("update 1 --mem 2G").exits(2, "is less than mem");
}

#[test]
fn updates_holds_and_weights_survive_a_kill() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 1");
    folder.run("queue default --pause").ok();
    folder.run("queue heavy --pause --weight 2.5").ok();
    for name in ["a", "b", "c", "d"] {
        folder.run(&format!("submit --mem 1000G -- sh -c 'echo {name} >>log'")).ok();
    }
    folder.run("update 1 2 3 4 --mem 64M").ok();
    folder.run("update 3 --priority -1 -j 2").ok();
    folder.run("update 4 --queue heavy").ok();
    folder.run("hold 1").exits(0, "Job 1 is held");
    folder.run("hold 1").exits(0, "already held");
    drop(server);

    let _server = Server::start(&folder, "--capacity 1");
    let jobs = folder.ask("jobs");
    assert_eq!(column(&jobs, "held"), json!([true, false, false, false]));
    assert_eq!([&jobs[2]["priority"], &jobs[2]["max_running"], &jobs[2]["mem"]], [&json!(-1), &json!(2), &json!(64.0)]);
    assert_eq!(column(&folder.ask("jobs --queue heavy"), "id"), json!([4]));
    assert_eq!(folder.ask("queue heavy")[0]["weight"], 2.5);
    folder.run("queue default --resume").ok();
    folder.run("wait 2 3").ok();
    assert!(folder.run("show 1").ok().out.contains("waiting for `anagrammer release 1`, as it is held"));
    folder.run("release 1").exits(0, "released");
    folder.run("wait 1").ok();
    assert_eq!(folder.read("log"), "c\nb\na\n");
}

#[test]
fn a_change_that_cannot_be_made_says_why_and_changes_nothing() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --wait -- true").ok();
    folder.run("queue slow --pause").ok();
    folder.run("queue small --backlog 1").ok();
    folder.run("submit --queue slow --array 1-2 -- true").ok();
    for command in ["update 2 1 --priority 0", "hold 2 1", "release 2 1"] {
        folder.run(command).exits(2, "job 1 is over: succeeded");
    }
    folder.run("hold 2 9").exits(2, "there is no job");
    folder.run("update 2").exits(2, "--priority");
    folder.run("update 2 --priority 0 --mem lots").exits(2, "mem:");
    folder.run("update 2 --queue small").exits(1, "is full");
    folder.run("queue slow --weight 0").exits(2, "weight:");
    folder.run("cancel --queue slwo").exits(2, "there is no queue");
    assert_eq!(server.call("PATCH /api/v1/jobs/2", "{}").0, 400);
    assert_eq!(server.call("PATCH /api/v1/jobs/1", r#"{"priority": 0}"#).0, 409);
    assert_eq!(server.call("POST /api/v1/jobs/1/hold", "").0, 409);
    let job = folder.ask("show 2");
    assert_eq!([&job["priority"], &job["held"], &job["queue"]], [&json!(2), &json!(false), &json!("slow")]);

    folder.sh("ANAGRAMMER_OWNER=bob anagrammer submit --queue slow -- true");
    folder.run("hold 2").ok();
    folder.run("cancel --queue slow --mine").exits(0, "Cancelled 1 job");
    folder.run("wait 2").exits(1, "cancelled");
    folder.run("retry 2").ok();
    assert_eq!(column(&folder.ask("jobs --status queued"), "held"), json!([false, false]));
}

#[test]
fn a_workloads_steps_are_changed_held_and_removed_with_it() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue finder --pause --create").ok();
    server.call("POST /api/v1/jobs", r#"{"kind": "crawl", "spec": {"word": "listen"}}"#);
    await_that("the steps are open", || list(&folder.ask("jobs")).len() == 3);
    folder.run("hold 2").exits(2, "is a step of job 1");
    folder.run("update 1 -j 1").exits(2, "not for a kind");
    folder.run("hold 1").ok();
    folder.run("update 1 --priority 7").ok();
    folder.run("queue finder --resume").ok();
    let jobs = folder.ask("jobs");
    assert_eq!([column(&jobs, "held"), column(&jobs, "priority")], [json!([true, true, true]), json!([7, 7, 7])]);
    folder.run("release 1").ok();
    folder.run("wait 1 2 3").ok();
    folder.run("rm 2").exits(2, "is a step of job 1");
    assert_eq!(server.call("DELETE /api/v1/jobs/1", "").1, json!([1, 2, 3]));
}

#[test]
fn rm_takes_only_what_no_other_job_needs() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit --fresh --wait --out made -- sh -c 'seq 5000; echo it >made'").ok();
    folder.run("submit --fresh --wait -- true").ok();
    folder.run("queue default --pause").ok();
    folder.run("submit --fresh --after 1 --in made -- sh -c 'cat made; test -e @HERE/mended'").ok();
    folder.run("rm 2 3").exits(2, "job 3 is not over");
    folder.run("rm 2 1").exits(2, "job 1 is kept, as job 3 comes after it");
    folder.run("queue default --resume").ok();
    folder.run("wait 3").exits(1, "");
    folder.run("rm 1").exits(2, "job 1 is kept");
    folder.write("mended", "");
    folder.run("retry 3 --wait").ok();
    assert!(folder.state().join("jobs/1").exists());
    folder.run("rm 1 2").ok();
    drop(server);

    let _server = Server::start(&folder, "");
    assert_eq!(column(&folder.ask("jobs"), "id"), json!([3]));
    assert_eq!(folder.run("logs 3").ok().out, "it\n");
    folder.run("rm 1").exits(2, "there is no job");
    await_that("its output is gone", || !folder.state().join("jobs/1").exists());
}
