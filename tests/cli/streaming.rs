//! Lists that are run while they are still being written, and `--pipe`.

use std::fs::File;
use std::io::Write;

use crate::support::{Cluster, Folder, Running, Server, await_that};

/// Starts a command whose stdin is a pipe, and gives the pipe's other end.
fn start_on_pipe(folder: &Folder, arguments: &str) -> (Running, std::io::PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    (Running::start(folder.command(arguments).stdin(reader)), writer)
}

/// Each line is answered before the next is written.
fn converse(folder: &Folder, options: &str) {
    let (mut run, mut stdin) = start_on_pipe(folder, &format!("run {options} --each-line - -- echo got"));
    for (line, answer) in [("a\n", "got a\n"), ("\r\nb c\r\n", "got b c\n")] {
        stdin.write_all(line.as_bytes()).unwrap();
        assert_eq!(run.read_stdout_line(), answer);
    }
    stdin.write_all(b"last").unwrap();
    drop(stdin);
    assert_eq!(run.finish().exits(0, "3 succeeded").out, "got last\n");
}

/// The blocks come back in order, and together they are the input.
fn pipe_through_cat(folder: &Folder, options: &str) {
    folder
        .sh(&format!("seq 200000 >in; cat in | anagrammer run {options} --pipe --block 100k -- cat >out; cmp in out"));
}

#[test]
fn a_run_starts_on_the_first_line_wherever_it_runs() {
    let folder = Folder::new();
    converse(&folder, "");
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    converse(&folder, "--submit");
    pipe_through_cat(&folder, "--submit");
}

#[test]
fn lines_and_blocks_stream_to_mesos() {
    let folder = Folder::new();
    let cluster = Cluster::start("");
    converse(&folder, &format!("--master {}", cluster.master));
    pipe_through_cat(&folder, &format!("--master {}", cluster.master));
}

#[test]
fn a_streamed_list_is_laid_out_and_resumed_as_a_whole_one_is() {
    let folder = Folder::new();
    let job = "--each-line - --batch 2 --param n=1,2 -- echo {n} {}";
    let (mut run, mut stdin) = start_on_pipe(&folder, &format!("run {job}"));
    stdin.write_all(b"a\nb\n").unwrap();
    assert_eq!(run.read_stdout_line(), "1 a b\n");
    stdin.write_all(b"c\n").unwrap();
    drop(stdin);
    assert_eq!(run.finish().ok().out, "2 a b\n1 c\n2 c\n");
    let resumed = folder.start_shell(&format!("printf 'a\\nb\\nc\\n' | anagrammer run --resume {job}")).finish();
    assert_eq!(resumed.exits(0, "0 succeeded, 0 failed, 4 reused").out, "1 a b\n2 a b\n1 c\n2 c\n");
}

#[test]
fn a_bad_line_ends_the_list_after_those_before_it_and_the_job_does_not_succeed() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let (mut run, mut stdin) = start_on_pipe(&folder, "run --submit --each-line - -- echo");
    stdin.write_all(b"a\n").unwrap();
    assert_eq!(run.read_stdout_line(), "a\n");
    stdin.write_all(b"b\nc\0d\ne\n").unwrap();
    assert_eq!(run.finish().exits(2, "line 3 is not text").out, "b\n");
    assert_eq!(folder.ask("show last")["state"], "cancelled");
}

#[test]
fn a_line_that_a_shell_could_read_as_code_is_refused_when_it_comes() {
    let folder = Folder::new();
    let (mut run, mut stdin) = start_on_pipe(&folder, "run --each-line - -- sh -c 'echo $(( {} + 1 ))'");
    stdin.write_all(b"1\n").unwrap();
    assert_eq!(run.read_stdout_line(), "2\n");
    stdin.write_all(b"$(touch oops)\n").unwrap();
    run.finish().exits(2, "cannot be quoted safely");
    assert!(!folder.path("oops").exists());
}

#[test]
fn an_endless_list_is_read_only_so_far_ahead_and_ends_at_a_halt_or_ctrl_c() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let script = "yes | anagrammer run --submit -j 1 --halt 1 --each-line - -- sh -c 'until [ -e go ]; do sleep 0.02; done; false'";
    let run = folder.start_shell(script);
    let total =
        || folder.run("show last").status == 0 && folder.ask("jobs")[0]["counts"]["total"].as_u64() >= Some(40_000);
    await_that("the list is ahead", total);
    folder.write("go", "");
    run.finish().exits(1, "0 succeeded, 1 failed");
    assert!(folder.ask("jobs")[0]["counts"]["total"].as_u64() <= Some(60_000));

    let (mut run, mut stdin) = start_on_pipe(&folder, "run --each-line - -- echo");
    stdin.write_all(b"a\n").unwrap();
    run.read_stdout_line();
    run.interrupt();
    run.finish().exits(130, "1 succeeded");
}

#[test]
fn a_streamed_list_outlasts_a_restart_and_waits_for_room_in_its_queue() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.run("queue default --backlog 3").ok();
    let (mut run, mut stdin) = start_on_pipe(&folder, "run --submit --each-line - -- echo");
    stdin.write_all(b"0\n").unwrap();
    assert_eq!(run.read_stdout_line(), "0\n");
    drop(server);
    let lines = String::from_iter((1..=20).map(|number| format!("{number}\n")));
    stdin.write_all(lines.as_bytes()).unwrap();
    drop(stdin);
    let _server = Server::start(&folder, "");
    assert_eq!(run.finish().exits(0, "21 succeeded").out, lines);
}

#[test]
fn items_may_end_in_nul() {
    let folder = Folder::new();
    folder.write("list", "a\nb\0 \0c");
    assert_eq!(folder.run("run -0 --each-line list -- printf [%s]").ok().out, "[a\nb][ ][c]");
    folder.run("run --each-line list -- true").exits(2, "add -0");
}

#[test]
fn blocks_are_reused_only_for_the_same_bytes_and_none_is_left_on_disk() {
    let folder = Folder::new();
    pipe_through_cat(&folder, "");
    let run = |input: &str, resume: &str| {
        folder.write("in", input);
        let mut command = folder.command(&format!("run {resume} --pipe --block 4 -- tr a-z A-Z"));
        Running::start(command.stdin(File::open(folder.path("in")).unwrap())).finish()
    };
    assert_eq!(run("a\nb\nc\nd\ne", "").exits(0, "3 succeeded").out, "A\nB\nC\nD\nE");
    assert_eq!(run("a\nb\nc\nx\ne", "--resume").exits(0, "1 succeeded, 0 failed, 2 reused").out, "A\nB\nC\nX\nE");
    assert_eq!(folder.sh("find $XDG_STATE_HOME -path '*/stdin*'"), "");
}

#[test]
fn a_member_need_not_read_all_of_its_block() {
    assert_eq!(Folder::new().sh("seq 150000 | anagrammer run --pipe -- head -n 1"), "1\n");
}

#[test]
fn a_server_keeps_a_block_until_its_member_has_succeeded() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.sh("seq 4 | anagrammer submit --pipe --block 4 -- sh -c 'cat; [ {} = 1 ] || [ -e mended ]'");
    folder.run("wait 1").exits(1, "1 succeeded, 1 failed");
    await_that("the first block is gone", || !folder.state().join("jobs/1/stdin/0").exists());
    drop(server);
    let _server = Server::start(&folder, "");
    folder.write("mended", "");
    folder.run("retry --wait 1").ok();
    assert_eq!(folder.run("logs 1").ok().out, "1\n2\n3\n4\n");
}

#[test]
fn the_api_takes_each_item_once_and_none_out_of_turn() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    server.call("POST /api/v1/jobs", r#"{"command": ["echo"], "open_ended": true}"#);
    let post = |body| server.call("POST /api/v1/jobs/1/items", body).0;
    assert_eq!(post(r#"{"first": 0, "items": ["a", "b"]}"#), 200);
    assert_eq!(post(r#"{"first": 3, "items": ["d"]}"#), 409);
    assert_eq!(post(r#"{"first": 2, "items": ["nul\u0000"]}"#), 400);
    await_that("it waits for items", || folder.run("show 1").out.contains("waiting for more items"));
    for _ in 0..2 {
        assert_eq!(post(r#"{"first": 1, "items": ["b", "c"], "last": true}"#), 200);
    }
    folder.run("wait 1").ok();
    assert_eq!(post(r#"{"first": 3, "items": ["d"]}"#), 409);
    assert_eq!(folder.run("logs 1").ok().out, "a\nb\nc\n");

    assert_eq!(server.call("POST /api/v1/jobs", r#"{"command": ["cat"], "pipe": true}"#).0, 400);
    server.call("POST /api/v1/jobs", r#"{"command": ["cat"], "pipe": true, "open_ended": true}"#);
    assert_eq!(server.call("POST /api/v1/jobs/2/items", r#"{"first": 0, "items": [1]}"#).0, 400);
}
