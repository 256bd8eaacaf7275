//! cthulhu's command lines, properties and jobs.

use crate::support::{Folder, Server, list};

#[test]
fn a_coordinator_and_a_worker_run_a_bash_job() {
    let folder = Folder::new();
    folder.write("ui/page.txt", "hello");
    folder.write(
        "cthulhu.properties",
        "\u{feff}# Flags win.\r\nport = 1\r\nhostAddress: 127.0.0.1\r\nworkspace=scratch \r\ndispatchDelay=10\r\n",
    );
    let server = Server::start_as(&folder, "-C -a 127.0.0.1 -p 0 -sf ui");
    let mut worker = folder.start(&format!("-W -hp {} -p 8083 -c 3", server.port()));
    worker.await_line("connected to the server");

    let job = r#"{"type": "BashJob", "name": "first", "priority": "1", "action": "pwd", "status": "WAITING"}"#;
    assert_eq!(server.call("POST /cthulhu/jobs", job).0, 200);
    folder.write("job.json", job.replace("first", "second"));
    folder.run("submit --wait --file job.json").ok();
    folder.run("wait first").ok();
    let (_, shown) = server.call("GET /cthulhu/jobs/first", "");
    assert!(shown["status"] == "SUCCEEDED" && shown["stdOut"].as_str().unwrap().contains("/scratch/"), "{shown}");
    assert_eq!(list(&server.call("GET /cthulhu/jobs", "").1).len(), 2);
    assert_eq!(folder.ask("agents")[0]["cpus"], 3.0);
    assert_eq!(server.text("GET /static/page.txt", ""), (200, "hello".into()));
}

#[test]
fn restore_takes_our_state_and_refuses_theirs() {
    let folder = Folder::new();
    drop(Server::start(&folder, ""));
    Server::start_as(&folder, &format!("-C -a 127.0.0.1 -p 0 -r {}", folder.state().display()));
    folder.write(".cthulhuStatus.json", "{}");
    folder.run("-C -a 127.0.0.1 -r .cthulhuStatus.json").exits(2, "cannot be imported");
}

#[test]
fn a_job_that_cannot_be_translated_is_named_and_nothing_is_submitted() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let jobs = r#"[{"command": ["true"]}, {"type": "BashJob", "action": "true", "priority": "high"}]"#;
    folder.write("jobs.json", jobs);
    folder.run("submit --file jobs.json").exits(2, "job 2: priority");
    let (status, reply) = server.call("POST /api/v1/jobs", jobs);
    assert!(status == 400 && reply["error"].as_str().unwrap().starts_with("job 2: priority"), "{reply}");
    assert!(list(&folder.ask("jobs")).is_empty());
}
