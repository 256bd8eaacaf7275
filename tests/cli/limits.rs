//! Each stated limit, from just below and just above, with every process held to 1 GiB of heap and a minute of cpu.

use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;

use crate::support::{Folder, Ran, Running};

fn capped(folder: &Folder, arguments: &str) -> Running {
    let cap = |resource, most| setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    let mut command = folder.command(arguments);
    // SAFETY: the hook makes two system calls and allocates nothing.
    Running::start(unsafe { command.pre_exec(move || Ok(cap(Resource::Data, 1 << 30).and(cap(Resource::Cpu, 60))?)) })
}

fn run(folder: &Folder, arguments: &str) -> Ran {
    capped(folder, arguments).finish()
}

fn serve(folder: &Folder, options: &str) -> Running {
    let mut server = capped(folder, &format!("serve --port 0 {options}"));
    server.await_line("Listening");
    server
}

#[test]
fn submissions() {
    let folder = Folder::new();
    let _server = serve(&folder, "");
    run(&folder, "queue default --pause").ok();
    run(&folder, "submit --array 1-100000000 --in http://127.0.0.1:1/{} -- true").ok();
    run(&folder, "submit --array 1-100000000 --in {} -- true").exits(2, "at most 10000000 members");
    run(&folder, "submit --array 1-100000000 -- true").ok();
    run(&folder, "submit --array 0-100000000 -- true").exits(2, "more than 100000000");

    let job = |script_bytes: usize, argument_bytes: usize| json!({"script": "#".repeat(script_bytes), "command": ["a".repeat(argument_bytes)]});
    for (jobs, status, saying) in [
        (json!(vec![job(1, 1); 100_000]), 0, ""),
        (json!(vec![job(1, 1); 100_001]), 2, "100000 jobs"),
        (job(900_000, 130_000), 0, ""),
        (job(1 << 20, 1), 2, "over 1 MiB"),
        (job(1, 128 << 10), 2, "128 KiB"),
    ] {
        folder.write("jobs.json", jobs.to_string());
        run(&folder, "submit --file jobs.json").exits(status, saying);
    }
    for name in ["deep.json", "deep.yml"] {
        folder.write(name, "[".repeat(1_000_000));
        run(&folder, &format!("submit --file {name}")).exits(2, name);
    }
}

#[test]
fn lines() {
    let folder = Folder::new();
    let _server = serve(&folder, "");
    run(&folder, "queue default --pause").ok();
    // As JSON, this is more than a request can hold.
    folder.write("lines", format!("{}\n", "a".repeat(99)).repeat((128 << 20) / 100));
    run(&folder, "submit --each-line lines -- true").ok();
    folder.write("lines", format!("{}\n", "a".repeat(99)).repeat((128 << 20) / 100 + 1));
    run(&folder, "submit --each-line lines -- true").exits(2, "128 MiB");
    run(&folder, "listen --words /dev/zero").exits(2, "256 MiB");
}

#[test]
fn results() {
    let folder = Folder::new();
    let _server = serve(&folder, "");
    let value =
        |bytes: usize| format!(r#"submit --wait -- sh -c 'head -c {bytes} /dev/zero | tr "\0" 1 >$ANAGRAMMER_RESULT'"#);
    run(&folder, &value(16 << 20)).ok();
    run(&folder, &value((16 << 20) + 1)).exits(1, "over 16 MiB");
    let files = |count: usize| format!("submit --wait --include /bin/sh -- sh -c 'seq {count} | xargs touch'");
    run(&folder, &files(10_000)).ok();
    run(&folder, &files(10_001)).exits(1, "more than 10000 files");
}

#[test]
fn a_long_chain_of_skipped_jobs_is_retried() {
    let folder = Folder::new();
    let _server = serve(&folder, "");
    let link =
        |number: u32| json!({"command": ["true"], "name": format!("j{number}"), "after": [format!("j{}", number - 1)]});
    let first = json!({"command": ["false"], "name": "j0"});
    folder.write("jobs.json", json!(Vec::from_iter([first].into_iter().chain((1..=20_000).map(link)))).to_string());
    run(&folder, "submit --file jobs.json").ok();
    run(&folder, "wait last").exits(1, "1 skipped");
    run(&folder, "retry 1").exits(0, "20000 jobs skipped because of it");
}

#[test]
fn work_goes_on_beside_many_shapes_that_wait() {
    let folder = Folder::new();
    let _server = serve(&folder, "");
    let shaped = |number: u32| json!({"command": ["true"], "mem": number + 1, "queue": format!("q{number}"), "priority": 9, "gpus": 1});
    folder.write("jobs.json", json!(Vec::from_iter((0..30_000).map(shaped))).to_string());
    run(&folder, "submit --file jobs.json").ok();
    run(&folder, "submit --wait --array 1-1000 -- sleep 0.001").ok();
}
