//! What is called when a job ends.

use std::net::TcpListener;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::json;

use crate::support::{Folder, Server, await_that, web};

const PATIENCE: Duration = Duration::from_secs(90);

#[test]
fn a_webhook_that_has_moved_is_still_posted() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "");
    let (heard, requests) = channel();
    let url = web::serve(move |request| match request.line.split('/').nth(1).unwrap().parse() {
        Ok(status) => web::reply(status, "Location: /new\r\n", ""),
        Err(_) => heard.send(request).map(|()| web::reply(200, "", "")).unwrap(),
    });
    for status in [301, 307, 308] {
        folder.run(&format!("submit --webhook {url}/{status} -- true")).ok();
        let request = requests.recv_timeout(PATIENCE).unwrap();
        assert_eq!(request.line, "POST /new");
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&request.body).unwrap()["state"], "succeeded");
    }
    folder.run(&format!("submit --webhook {url}/302 -- true")).ok();
    server.process.await_line("http status: 302");
}

#[test]
fn dead_webhooks_hold_up_no_other() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let job =
        |number| json!({"command": ["true"], "webhook": format!("http://{}/{number}", silent.local_addr().unwrap())});
    assert!(server.call("POST /api/v1/jobs", &json!(Vec::from_iter((0..40).map(job))).to_string()).0 < 300);
    let _waiting = Vec::from_iter(silent.incoming().take(40));
    let (heard, requests) = channel();
    let url = web::serve(move |_| heard.send(()).map(|()| web::reply(200, "", "")).unwrap());
    folder.run(&format!("submit --webhook {url}/ -- true")).ok();
    requests.recv_timeout(PATIENCE).unwrap();
}

#[test]
fn each_ending_of_a_retried_job_is_told() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let hook = "echo $ANAGRAMMER_JOB_STATE >>@HERE/told; until [ -e @HERE/go ]; do sleep 0.05; done";
    folder.run(&format!("submit --on-end '{hook}' -- test -e @HERE/told")).ok();
    folder.await_file("told");
    folder.run("retry --wait last").ok();
    folder.write("go", "");
    await_that("both endings are told", || folder.read("told") == "failed\nsucceeded\n");
}

#[test]
fn a_hooks_children_die_with_the_server() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "");
    folder.run("submit --on-end 'sleep 600 & echo $! >@HERE/left' -- true").ok();
    folder.run("submit --on-end 'sleep 600 & echo $! >@HERE/awaited; wait' -- true").ok();
    folder.await_file("left");
    folder.await_file("awaited");
    folder.sh("kill -0 $(cat left awaited)");
    server.process.kill();
    folder.await_death("left");
    folder.await_death("awaited");
}
