//! `show`, `queue` and the names of jobs: nothing is left out, and nothing is made up.

use serde_json::json;

use crate::support::{Folder, Server, list};

#[test]
fn json_has_every_member_and_every_value() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    // The values of this many come to more than one page holds.
    let value = "x".repeat(1 << 20);
    folder.write("value", json!(value).to_string());
    folder.run("submit --wait --array 1-20 -- sh -c 'cp @HERE/value $ANAGRAMMER_RESULT'").ok();
    let shown = folder.ask("show 1");
    assert_eq!(list(&shown["members"]).len(), 20);
    assert!(list(&shown["members"]).iter().all(|member| member["attempts"][0]["value"] == value));

    let (_, page) = server.call("GET /api/v1/jobs/1/members", "");
    assert!(page["members"][0]["attempts"][0]["value"] == value);
    assert_eq!(page["next"], list(&page["members"]).len());
}

#[test]
fn a_cancelled_array_of_a_hundred_million_is_not_walked() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let mut run = folder.start("run --submit --array 1-100000000 -- sh -c 'echo {}; [ {} = 1 ] || sleep 1000'");
    assert_eq!(run.read_stdout_line(), "1\n");
    run.interrupt();
    assert!(run.finish().err.contains("cancelled"));
    for command in ["logs 1", "logs -f 1"] {
        assert!(folder.run(command).ok().out.starts_with("1\n"));
    }
    assert_eq!(folder.run("logs 1 --item 1").ok().out, "1\n");
    assert_eq!(folder.run("logs 1 --item 99999999").ok().out, "");
    folder.run("logs 1 --item 100000001").exits(2, "no such item");
    folder.run("fetch 1").ok();
    folder.run("show 1").ok();
    assert!(folder.run("show 1 --json").exits(0, "--all").out.contains(r#""total": 100000000"#));
}

#[test]
fn a_line_is_found_wherever_it_is_in_the_list() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.write("lines", String::from_iter((0..3000).map(|number| format!("a {}\n", number % 1100))));
    folder.run("queue default --pause").ok();
    folder.run("submit --each-line lines -- echo").ok();
    let (_, page) = server.call("GET /api/v1/jobs/1/members?item=a%2030&from=31", "");
    assert_eq!(Vec::from_iter(list(&page["members"]).iter().map(|member| &member["index"])), [1130, 2230]);
}

#[test]
fn a_mistyped_queue_is_refused_and_a_new_one_is_announced() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue defualt --pause").exits(2, "did you mean \"default\"");
    assert_eq!(server.call("PATCH /api/v1/queues/Default", r#"{"paused": true}"#).0, 404);
    folder.run("queue nightly").exits(2, "no queue");
    folder.run("queue nightly --resume").exits(2, "no queue");
    assert_eq!(list(&folder.ask("queue")).len(), 1);

    for arguments in ["gpu1 --cap 1", "gpu2 --pause", "defaults --create --cap 2"] {
        folder.run(&format!("queue {arguments}")).exits(0, "Made the queue");
    }
    assert_eq!(folder.run("queue gpu2 --resume").ok().err, "");
}

#[test]
fn a_name_that_looks_like_an_id_can_be_reached() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    // A job is named after its program.
    for program in ["last", "1", "2027", "true"] {
        std::os::unix::fs::symlink("/bin/true", folder.path(program)).unwrap();
        folder.run(&format!("submit -- ./{program}")).ok();
    }
    let ids =
        ["name=last", "name=1", "2027", "last", "1"].map(|name| folder.ask(&format!("show {name}"))["id"].clone());
    assert_eq!(ids, [1, 2, 3, 4, 1]);
}
