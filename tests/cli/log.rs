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
