//! The built-in kinds of job and their files, on this machine. `conformance` has them on every source.

mod dita;
mod files;
mod kuhnuri;
mod mapreduce;
mod video;

use crate::support::{Folder, Server, await_that, web};

#[test]
fn the_docs_show_the_kinds_as_they_are() {
    assert_eq!(
        Folder::new().run("job-kinds").ok().out,
        include_str!("../../../docs/fields.md"),
        "run: anagrammer job-kinds >docs/fields.md"
    );
    assert!(include_str!("../../../docs/kinds.md").contains(include_str!("../../../kinds/src/sort.rs")));
}

#[test]
fn a_bad_spec_is_refused_by_name() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    for (job, saying) in [
        (r#"{"kind": "sorts", "spec": {}}"#, "is none of crawl, phrases, mapreduce, video, dita"),
        (r#"{"kind": "sort", "spec": {"input": "a", "uniq": true}}"#, "unknown field `uniq`"),
        (r#"{"kind": "sort", "spec": {"input": "absent"}}"#, "workspace/absent"),
        (r#"{"kind": "sort", "spec": {"input": "ftp://127.0.0.1/a"}}"#, "the scheme ftp:"),
        (r#"{"kind": "sort", "command": ["true"]}"#, "command does not go with a kind"),
    ] {
        let (status, reply) = server.text("POST /api/v1/jobs", job);
        assert!(status == 400 && reply.contains(saying), "{reply}");
    }
}

#[test]
fn clean_up_and_work_folders_outlast_no_crash() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--work-dir work --capacity 1");
    let url = web::serve(|_| {
        loop {
            std::thread::park();
        }
    });
    folder.write(
        "job.yml",
        format!("kind: sort\nspec: {{input: '{url}/never', spill: {}}}\n", folder.path("spill").display()),
    );
    folder.run("submit --file job.yml").ok();
    let list = |name| folder.sh(&format!("mkdir -p {name}; ls -A {name}"));
    await_that("the job has begun", || !list("spill").is_empty());
    folder.run("queue default --pause").ok();
    folder.sh(&format!("kill -9 $(cat /proc/{}/task/*/children)", server.process.id()));
    await_that("all is cleared away", || list("spill").is_empty() && list("work").is_empty());
}

#[test]
fn a_won_race_stays_won_and_a_full_queue_refuses() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 1");
    folder.run("submit --wait --race --array 1-9 -- sh -c '[ {} = 3 ] && echo 3 | tee $ANAGRAMMER_RESULT'").ok();
    folder.run("queue small --pause --backlog 2").ok();
    drop(server);
    let server = Server::start(&folder, "");
    folder.run("retry 1").ok();
    let job = folder.ask("show 1");
    assert!(
        job["state"] == "succeeded" && job["winner"] == 2 && job["value"] == 3 && job["counts"]["succeeded"] == 1,
        "{job}"
    );
    assert_eq!(folder.run("logs 1").ok().out, "3\n");
    folder.run("submit --queue small --array 1-2 -- true").ok();
    assert_eq!(server.call("POST /api/v1/jobs", r#"{"command": ["true"], "queue": "small"}"#).0, 429);
    folder.example("race.sh", "--submit").ok();
}
