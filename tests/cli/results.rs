//! The stream of a job's results, as a client other than ours sees it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Folder, Server};

/// Member 0 waits for the file `go`, and member 2 fails until there is a file `mended`.
const GATED: &str = "submit --array 0-2 -- sh -c \
    'case $ANAGRAMMER_ITEM in 0) until [ -e go ]; do sleep 0.02; done;; 2) [ -e mended ];; esac'";

/// The lines as they arrive. HTTP/1.0 has no chunks to decode.
fn stream(server: &Server, query: &str) -> impl Iterator<Item = Value> + use<> {
    let mut socket = TcpStream::connect(&server.address).unwrap();
    let token = &server.token;
    write!(socket, "GET /api/v1/jobs/1/results?{query} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    lines.skip_while(|line| !line.is_empty()).skip(1).map(|line| serde_json::from_str(&line).unwrap())
}

/// Reads to the end, and gives one field of each line of one type, and then the job's last state.
fn read_all(lines: impl Iterator<Item = Value>, line_type: &str, field: &str) -> (Vec<Value>, Value) {
    let lines = Vec::from_iter(lines);
    let values = lines.iter().filter_map(|line| line.get(line_type)).map(|line| line[field].clone());
    (values.collect(), lines.last().unwrap()["end"]["state"].clone())
}

#[test]
fn results_come_as_they_are_stored_and_a_cursor_outlasts_a_restart_and_a_retry() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 3");
    folder.run(GATED).ok();
    // With so little progress, only a change of the job can wake the stream.
    let mut lines = stream(&server, "progress=60");
    assert_eq!(lines.next().unwrap()["progress"]["id"], 1);
    let early = Vec::from_iter(lines.by_ref().take(2).map(|line| line["result"].clone()));
    let failed = early.iter().find(|result| result["index"] == 2).unwrap();
    assert_eq!([&failed["item"], &failed["attempt"], &failed["succeeded"]], [&json!("2"), &json!(1), &json!(false)]);
    assert_eq!(failed["report"]["exit_code"], 1);
    folder.write("go", "");
    let last = lines.next().unwrap()["result"].clone();
    assert_eq!(last["index"], 0);
    assert_eq!(read_all(lines, "result", "index"), (vec![], json!("failed")));

    drop(server);
    let server = Server::start(&folder, "");
    let after = |result: &Value| stream(&server, &format!("after={}", result["cursor"]));
    assert_eq!(read_all(after(&early[1]), "result", "index").0, [0]);
    folder.write("mended", "");
    folder.run("retry 1").ok();
    assert_eq!(read_all(after(&last), "result", "index"), (vec![json!(2)], json!("succeeded")));
    assert_eq!(read_all(stream(&server, ""), "result", "succeeded").0, [true; 3]);
}

#[test]
fn in_index_order_a_member_waits_for_those_before_it() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 3");
    folder.run(GATED).ok();
    let mut lines = stream(&server, "from=0&progress=0.05");
    let are_others_over = |job: &Value| job["counts"]["succeeded"] == 1 && job["counts"]["failed"] == 1;
    while !are_others_over(lines.next().unwrap().get("progress").expect("a member came too early")) {}
    folder.write("go", "");
    assert_eq!(read_all(lines, "member", "index").0, [0, 1, 2]);
    assert_eq!(read_all(stream(&server, "from=2"), "member", "state"), (vec![json!("failed")], json!("failed")));
}

#[test]
fn many_pages_come_whole_and_members_that_never_ran_are_left_out() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 2");
    folder.run("submit --array 1-9000000 -- true").ok();
    let mut lines = stream(&server, "").filter(|line| line.get("progress").is_none());
    let first = lines.by_ref().take(1200).count();
    folder.run("cancel 1").ok();
    let (rest, state) = read_all(lines, "result", "index");
    assert_eq!(state, "cancelled");
    let counts = &server.call("GET /api/v1/jobs/1", "").1["counts"];
    assert_eq!((first + rest.len()) as u64, counts["succeeded"].as_u64().unwrap() + counts["failed"].as_u64().unwrap());
    let (states, _) = read_all(stream(&server, "from=0"), "member", "state");
    assert_eq!(counts["succeeded"], states.iter().filter(|state| *state == "succeeded").count());
    assert!(states.len() < 100_000);
}

#[test]
fn a_query_that_makes_no_sense_is_refused() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("submit -- true").ok();
    for query in ["after=0&from=0", "progress=0", "progress=NaN", "progress=1e99", "after=-1", "cursor=1"] {
        assert_eq!(server.call(&format!("GET /api/v1/jobs/1/results?{query}"), "").1["code"], "bad_request", "{query}");
    }
    assert_eq!(server.call("GET /api/v1/jobs/2/results", "").1["code"], "not_found");
}
