//! The log: what it shows by default, and how it is asked for more.

use serde_json::Value;

use crate::support::{Folder, Running, Server};

#[test]
fn the_logs_options_go_anywhere_but_into_a_job() {
    let folder = Folder::new();
    for line in ["-v listen local 3", "listen local 3 -vv", "--log-format json listen -v local 3"] {
        assert!(folder.run(line).ok().out.contains("Wrote 3 words"), "{line}");
    }
    assert!(folder.run("-v --version").ok().out.starts_with("anagrammer "));
    folder.run("-v status").exits(2, "Did you mean `anagrammer jobs`?");
    assert_eq!(folder.run("run -- printf '%s ' -v --log-format").ok().out, "-v --log-format ");
    assert_eq!(folder.run("run printf '%s ' -v --log-format").ok().out, "-v --log-format ");

    let environment = |options| folder.sh(&format!("anagrammer run {options} --fresh -- env | cut -d= -f1 | sort"));
    assert_eq!(environment("-vv --log-format json"), environment(""));
}

#[test]
fn a_command_is_quiet_whatever_rust_log_says_of_other_programs() {
    let folder = Folder::new();
    for rust_log in ["myapp=debug", "=[{,==", "hyper_util=trace"] {
        let mut command = folder.command("run -- printenv RUST_LOG");
        let ran = Running::start(command.env("RUST_LOG", rust_log)).finish().ok();
        assert_eq!(ran.out.trim(), rust_log);
        assert_eq!(ran.err.lines().count(), 1, "{}", ran.err);
    }
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "-vv --log-format json");
    folder.run(r#"submit --on-end 'printf "a\033[2J\302\233\n" >&2; echo hook ended' -- true"#).ok();
    server.process.await_line("hook ended");
    let second = folder.run("serve --port 0 --log-format json").exits(1, r#""level":"ERROR""#);
    server.process.interrupt();
    let log = server.process.finish().err + &second.err;
    assert!(log.contains(r"a\u001b[2J\u009b"), "{log}");
    assert!(log.contains("member started"), "the executor has not inherited -vv: {log}");
    for line in log.lines() {
        let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        assert!(["timestamp", "level", "message"].iter().all(|field| event[field].is_string()), "{line}");
    }
}

#[test]
fn a_server_works_while_its_log_cannot_be_written() {
    let folder = Folder::new();
    let _server = folder.start_shell("exec anagrammer serve -vv --port 0 2>/dev/full");
    crate::support::await_that("the server answers", || folder.run("jobs").status == 0);
    assert_eq!(folder.run("run --submit -- echo well").ok().out, "well\n");
}

#[test]
fn a_server_works_while_nobody_reads_its_log() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--capacity 0");
    // Their lines fill a pipe several times over.
    folder.write("jobs.json", serde_json::json!(vec![serde_json::json!({"command": ["true"]}); 3000]).to_string());
    folder.run("submit --file jobs.json").ok();
    folder.run("cancel 3000").ok();
    assert_eq!(server.process.await_line("job cancelled").matches("job submitted").count(), 3000);
}

/// Submits, runs and cancels jobs, loses an executor and a worker, and gives the server's log and the worker's.
fn logs_of_a_busy_day(options: &str) -> [String; 2] {
    let folder = Folder::new();
    let mut command = folder.command(&format!("serve --port 0 --capacity 0 {options}"));
    command.env("ANAGRAMMER_TOKEN", "secret-token").env("RUST_LOG", "myapp=debug,=[");
    let mut server = Running::start(&mut command);
    server.await_line("Listening on");
    let url = std::fs::read_to_string(folder.state().join("address")).unwrap();
    let mut worker = folder.start(&format!("worker {} --hostname helper {options}", url.trim()));
    worker.await_line("connected to the server");

    let secrets = "--env KEY=secret-value --webhook http://me:secret-password@127.0.0.1:1/secret-path";
    folder.run(&format!("submit --wait --name first {secrets} -- echo secret-argument")).ok();
    folder
        .run("submit --wait -- sh -c '[ -e @HERE/lost ] || { touch @HERE/lost; kill -9 $PPID; }; exit 3'")
        .exits(1, "");
    folder.run("submit -- sh -c 'echo >@HERE/running; exec sleep 1000'").ok();
    folder.await_file("running");
    folder.run("cancel 3").ok();
    folder.run("wait 3").exits(1, "1 cancelled");
    folder.write("lines", "a\n");
    folder.run("mapreduce --submit --map 'false secret-mapper' --reduce cat -o out lines").exits(1, "secret-mapper");
    worker.kill();
    server.await_line("host disconnected");
    server.interrupt();
    [server.finish().err, worker.finish().err]
}

#[test]
fn a_server_logs_what_happens_and_why_but_no_secret() {
    let [log, worker_log] = logs_of_a_busy_day("");
    let expected: [&[&str]; 10] = [
        &["host connected", "host=helper"],
        &["job submitted", "job=1", "name=first"],
        &["executor starting", "host=helper", "cause="],
        &["job ended", "job=1", "state=succeeded"],
        &["executor lost", "host=helper", "cause=", "SIGKILL"],
        &["job ended", "job=2", "state=failed", "exit code"],
        &["job cancelled", "job=3", "a user asked"],
        &["job ended", "job=3", "state=cancelled"],
        &["host disconnected", "host=helper", "cause="],
        &["stopping"],
    ];
    let event = regex::Regex::new(r"^\d{4}-\d\d-\d\dT[\d:.]+Z  INFO ").unwrap();
    for parts in expected {
        let is_logged = log.lines().any(|line| event.is_match(line) && parts.iter().all(|part| line.contains(part)));
        assert!(is_logged, "no line has {parts:?}:\n{log}");
    }
    assert!(!log.contains("DEBUG"), "{log}");

    let verbose = logs_of_a_busy_day("-vv").concat();
    assert!(verbose.contains("DEBUG"), "{verbose}");
    for log in [log, worker_log, verbose] {
        assert!(!log.contains("secret-"), "{log}");
    }
}

#[test]
fn a_name_cannot_forge_a_line_or_a_field() {
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--capacity 0");
    let hostname = "a\" job=9\nERROR forged\u{1b}[2J";
    let _worker =
        Running::start(folder.command(&format!("worker http://{}", server.address)).args(["--hostname", hostname]));
    let log = server.process.await_line("forged");
    assert!(log.contains(r#"host="a\" job=9\nERROR forged\u001b[2J""#), "{log}");
}
