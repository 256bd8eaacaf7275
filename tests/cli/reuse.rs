//! With `--resume`, only what has changed runs again: in workflows, on servers, and in a dry run's forecast.

use std::io::Write;
use std::process::Stdio;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Folder, Running, Server, await_that};

/// Each member adds a line to `ran`. A text with `BAD` in it fails halfway.
const FLOW: &str = r#"
- name: clean
  each: raw/*.txt
  in: ["{}"]
  out: ["clean/{/}"]
  command: [sh, -c, "echo clean-{/.} >>@HERE/ran; tr a-z A-Z <{} >>clean/{/}; ! grep -q BAD {}"]
- name: count
  each: clean/*.txt
  in: ["{}"]
  out: ["count/{/.}.n"]
  command: [sh, -c, "echo count-{/.} >>@HERE/ran; wc -w <{} >count/{/.}.n"]
- name: total
  in: ["count/*.n"]
  out: [total.txt]
  command: [sh, -c, "echo total >>@HERE/ran; cat {in} >total.txt"]
"#;

fn write_flow(folder: &Folder, flow: &str) {
    folder.write("flow.yml", flow.replace("@HERE", folder.sh("pwd").trim()));
}

fn with_flow() -> Folder {
    let folder = Folder::new();
    write_flow(&folder, FLOW);
    folder.write("raw/a.txt", "one\n");
    folder.write("raw/b.txt", "one two\n");
    folder
}

/// The members that have run since the last call, in order of name.
fn take_runs(folder: &Folder) -> String {
    folder.sh("touch ran; sort ran | xargs; rm ran").trim().into()
}

/// The comments of a dry run's lines.
fn reasons(folder: &Folder, command: &str) -> String {
    let lines = folder.run(&format!("{command} --dry-run")).ok().out;
    lines.lines().map(|line| format!("{}\n", line.rsplit("# ").next().unwrap())).collect()
}

#[test]
fn what_follows_a_step_that_gives_the_same_bytes_is_reused() {
    for command in ["run", "run --fresh", "run --submit", "submit --wait", "submit --wait --fresh"] {
        let folder = with_flow();
        let _server = command.contains("submit").then(|| Server::start(&folder, ""));
        let resume = || {
            folder.run(&format!("{command} --resume --file flow.yml")).ok();
            take_runs(&folder)
        };
        folder.run(&format!("{command} --file flow.yml")).ok();
        take_runs(&folder);
        assert_eq!(resume(), "", "{command}");
        folder.write("raw/a.txt", "One\n");
        assert_eq!(resume(), "clean-a", "{command}");
        folder.write("raw/a.txt", "uno\n");
        assert_eq!(resume(), "clean-a count-a", "{command}");
        folder.write("raw/c.txt", "x y z\n");
        assert_eq!(resume(), "clean-c count-c total", "{command}");
        write_flow(&folder, &FLOW.replace("name: clean", "name: wash\n  mem: 64").replace("wc -w", "wc  -w"));
        assert_eq!(resume(), "count-a count-b count-c", "{command}");
        if command == "submit --wait --fresh" {
            folder.run("fetch total").ok();
        }
        assert_eq!(folder.read("total.txt"), "1\n2\n3\n", "{command}");
    }
}

#[test]
fn a_resumed_workflow_leaves_the_files_that_a_first_run_would() {
    for (seed, placement) in [(1, "--here"), (2, "--fresh")] {
        let mut random = StdRng::seed_from_u64(seed);
        let folder = with_flow();
        for _ in 0..12 {
            let name = ["b", "c", "d"][random.random_range(0..3)];
            let text = ["one", "One", "one two"][random.random_range(0..3)];
            let change = match random.random_range(0..6) {
                0 => format!("rm -f raw/{name}.txt"),
                1 => format!("rm -f clean/{name}.txt total.txt"),
                2 => "[ ! -e count/a.n ] || echo 99 >count/a.n".into(),
                _ => format!("echo {text} >raw/{name}.txt"),
            };
            folder.sh(&change);
            folder.run(&format!("run {placement} --resume --file flow.yml")).ok();
            let expected =
                folder.sh("cat raw/*.txt | tr a-z A-Z; for _ in 1 2; do for f in raw/*; do wc -w <$f; done; done");
            assert_eq!(folder.sh("cat clean/*.txt count/*.n total.txt"), expected, "{placement}: {change}");
        }
    }
}

#[test]
fn going_back_to_an_earlier_input_brings_its_files_back_from_the_store() {
    let folder = with_flow();
    for text in ["one\n", "a b c\n", "one\n"] {
        take_runs(&folder);
        folder.write("raw/a.txt", text);
        folder.run("run --fresh --resume --file flow.yml").ok();
    }
    assert_eq!(take_runs(&folder), "");
    assert_eq!(folder.sh("cat clean/a.txt total.txt"), "ONE\n1\n2\n");
}

#[test]
fn a_runs_state_does_not_grow_with_each_change() {
    let folder = with_flow();
    folder.write("raw/c.txt", "three\n");
    let jobs_after = |changes: std::ops::Range<usize>| {
        for words in changes {
            folder.write("raw/a.txt", "word ".repeat(words));
            folder.run("run --resume --file flow.yml").ok();
        }
        folder.sh("sqlite3 $XDG_STATE_HOME/anagrammer/runs/*/state/state.db 'SELECT count(*) FROM jobs'")
    };
    assert_eq!(jobs_after(0..5), jobs_after(5..7));
}

#[test]
fn what_a_failed_member_has_written_is_moved_aside() {
    for placement in ["--here", "--fresh"] {
        let folder = with_flow();
        let run = format!("run {placement} --resume --file flow.yml");
        folder.write("raw/a.txt", "BAD\n");
        folder.run(&run).exits(1, "1 failed");
        assert_eq!(folder.sh("ls clean; cat .anagrammer-aside/clean/a.txt*"), "b.txt\nBAD\n", "{placement}");
        take_runs(&folder);
        assert!(reasons(&folder, &run).starts_with("clean: it failed last time\n"));
        folder.write("raw/a.txt", "good\n");
        folder.run(&run).ok();
        assert_eq!(take_runs(&folder), "clean-a count-a total");
        assert_eq!(folder.read("clean/a.txt"), "GOOD\n");
    }
}

#[test]
fn what_a_killed_member_has_written_is_not_its_output() {
    let folder = Folder::new();
    let flow = r#"
- name: split
  out: [whole, "parts/*"]
  command: [sh, -c, "[ ! -e idle ] || exit 0; echo x | tee -a whole parts/1 >>parts/$$; [ -e go ] || { echo $$ >up; sleep 600; }"]
- {name: join, in: [whole, "parts/*"], out: [all], command: [sh, -c, "cat whole parts/[0-9]* >all"]}
"#;
    write_flow(&folder, flow);
    folder.write("parts/mine", "the user's\n");
    let written = std::time::SystemTime::now();
    await_that("the file is older than the run", || written.elapsed().unwrap().as_millis() > 30);
    let run = folder.start("run --file flow.yml");
    folder.await_file("up");
    drop(run);
    folder.await_death("up");
    folder.write("idle", "");
    folder.run("run --resume --file flow.yml").exits(1, "the job left no file whole");
    folder.sh("mv idle go");
    folder.run("run --resume --file flow.yml").ok();
    assert_eq!(folder.sh("cat all parts/mine"), "x\nx\nx\nthe user's\n");
}

#[test]
fn a_fed_step_is_resumed_and_loses_the_members_of_files_that_are_no_longer_made() {
    let folder = Folder::new();
    let flow = r#"
- {name: split, in: [list], out: ["parts/*"], command: [sh, -c, "for n in $(cat list); do echo $n >parts/$n; done"]}
- {name: copy, each: "parts/*", in: ["{}"], out: ["copy/{/}"], command: [sh, -c, "echo {/} >>ran; cp {} copy/"]}
- {name: join, in: ["copy/*"], out: [all], command: [sh, -c, "cat {in} >all"]}
"#;
    write_flow(&folder, flow);
    folder.write("list", "1 2 3");
    folder.run("run --file flow.yml").ok();
    take_runs(&folder);
    folder.run("run --resume --dry-run --file flow.yml").exits(0, "0 would run, 5 would be reused");
    folder.write("list", "1 4");
    folder.run("run --resume --file flow.yml").ok();
    assert_eq!(take_runs(&folder), "4");
    assert_eq!(folder.sh("ls parts; cat all"), "1\n4\n1\n4\n");
}

#[test]
fn a_dry_run_says_what_would_run_and_why() {
    for command in ["run", "submit"] {
        let folder = with_flow();
        let _server = (command == "submit").then(|| Server::start(&folder, ""));
        let resume = format!("{command} --resume --file flow.yml");
        assert_eq!(reasons(&folder, &resume).matches("it has no earlier result").count(), 5);
        assert_eq!(folder.sh("ls"), "flow.yml\nraw\n");
        folder.run(&format!("{resume} {}", if command == "submit" { "--wait" } else { "" })).ok();
        assert_eq!(folder.run(&format!("{resume} --dry-run")).exits(0, "0 would run, 5 would be reused").out, "");

        folder.sh("echo new >raw/a.txt; echo edited >count/b.n; rm ran total.txt");
        let expected = "clean: the input raw/a.txt changed\n\
                        count: it needs a member of clean that runs, so it may be reused\n\
                        count: the output count/b.n was edited\n\
                        total: the output total.txt is missing\n";
        assert_eq!(reasons(&folder, &resume), expected);
        write_flow(&folder, &FLOW.replace("cat {in}", "sort {in}"));
        let lines = folder.run(&format!("{resume} --dry-run")).ok().out;
        assert!(lines.ends_with("# total: the command changed\n") && lines.contains("count/a.n"), "{lines}");
        assert_eq!(take_runs(&folder), "");
    }
}

#[test]
fn a_server_reuses_only_results_from_the_same_folder_and_script() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    folder.write("job.sh", "echo old; [ $ANAGRAMMER_ITEM = 1 ]");
    folder.run("submit --wait --array 1-2 --script job.sh").exits(1, "1 failed");
    folder.write("job.sh", "echo new");
    folder.run("retry --wait 1").ok();
    let resume = "run --submit --resume --array 1-2 --script job.sh";
    assert_eq!(folder.run(resume).exits(0, "1 reused").out, "new\nnew\n");
    assert!(
        !folder.sh(&format!("mkdir other; cp job.sh other; cd other; anagrammer {resume} 2>&1")).contains("reused")
    );

    for reused in [0, 3] {
        let id = &server.call("POST /api/v1/jobs", r#"{"command": ["true"], "array": "1-3", "resume": true}"#).1["id"];
        folder.run(&format!("wait {id}")).ok();
        assert_eq!(folder.ask(&format!("show {id}"))["counts"]["reused"].as_u64().unwrap_or(0), reused);
    }
}

#[test]
fn a_reused_result_outlives_its_job_and_a_restart_and_needs_no_host() {
    let folder = Folder::new();
    let job = "--fresh --out big -- sh -c 'seq 50000 | tee big'";
    let server = Server::start(&folder, "");
    folder.run(&format!("submit --wait {job}")).ok();
    folder.run("queue default --pause").ok();
    folder.run("submit -- true").ok();
    folder.run(&format!("submit --resume --after 2 --gpus 9 {job}")).ok();
    drop(server);
    let server = Server::start(&folder, "");
    folder.run("queue default --resume").ok();
    folder.run("wait 3").exits(0, "1 reused");
    server.process.interrupt();
    server.process.finish();
    folder.sh("sqlite3 $ANAGRAMMER_STATE/state.db 'UPDATE jobs SET ended = 1 WHERE id = 1'");
    let _server = Server::start(&folder, "");
    await_that("the first job is gone", || !folder.state().join("jobs/1").exists());
    folder.run("fetch 3").ok();
    let expected = folder.sh("seq 50000");
    assert!(folder.run("logs 3").ok().out == expected && folder.read("big") == expected);
}

#[test]
fn a_list_that_streams_in_is_resumed_before_its_end() {
    let folder = Folder::new();
    let job = "--each-line - -- sh -c 'echo {} | tee -a ran'";
    folder.sh(&format!("printf 'a\\nb\\n' | anagrammer run {job}"));
    take_runs(&folder);
    let (reader, mut stdin) = std::io::pipe().unwrap();
    let mut run = Running::start(folder.command(&format!("run --resume {job}")).stdin(Stdio::from(reader)));
    stdin.write_all(b"b\n").unwrap();
    assert_eq!(run.read_stdout_line(), "b\n");
    stdin.write_all(b"c\na\n").unwrap();
    drop(stdin);
    assert_eq!(run.finish().exits(0, "2 reused").out, "c\na\n");
    assert_eq!(take_runs(&folder), "c");
}
