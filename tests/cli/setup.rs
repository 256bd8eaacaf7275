//! `--setup`, large includes and the host's cache. What must hold on every offer source is in `conformance/hosts.rs`.

use crate::support::{Folder, Server};

/// A set-up's first command, which counts its runs outside the job's folder.
const COUNT: &str = "echo >>$TALLY";

/// Gives the options for a job with this set-up.
fn with_setup(folder: &Folder, rest: &str) -> String {
    format!("--env TALLY={} --setup '{COUNT}; {rest}'", folder.state().with_file_name("tally").display())
}

fn runs(folder: &Folder) -> usize {
    std::fs::read(folder.state().with_file_name("tally")).unwrap_or_default().len()
}

#[test]
fn a_python_environment_works_fresh_and_here() {
    for place in ["--fresh", "--here", ""] {
        let folder = Folder::new();
        folder.write("mine.py", "word = 'hello'\n");
        folder.write("x.py", "import sys, installed\nprint(installed.word, sys.argv[1])\n");
        let install = "python3 -m venv --without-pip env && cp mine.py $(echo env/lib/*/site-packages)/installed.py";
        let setup = with_setup(&folder, install);
        let job =
            format!("run {place} --array 1-3 --include mine.py --include x.py {setup} -- env/bin/python -B x.py {{}}");
        assert_eq!(folder.run(&job).ok().out, "hello 1\nhello 2\nhello 3\n");
        assert_eq!(folder.path("env").exists(), place != "--fresh");
    }
}

#[test]
fn it_is_cached_by_its_inputs() {
    for place in ["--fresh", "--here"] {
        let folder = Folder::new();
        let setup = with_setup(&folder, "mkdir -p env; cp wanted env/made; pwd >env/home");
        let run = |options: &str| {
            let ran = folder.run(&format!(
                "run {place} --capacity 4 --array 1-8 --include wanted {setup} {options} -- cat env/made"
            ));
            assert_eq!(ran.ok().out, folder.read("wanted").repeat(8));
            runs(&folder)
        };
        folder.write("wanted", "a");
        assert_eq!([run(""), run("--retries 1")], [1, 1]);
        folder.write("wanted", "b");
        assert_eq!([run(""), run("--env X=1"), run("--env X=1")], [2, 3, 3]);
        folder.sh("rm -rf env $TMPDIR/anagrammer-cache-*/folder-*/*/env");
        assert_eq!(run("--env X=1"), 4);
    }
}

#[test]
fn a_failure_is_shown_and_is_tried_once_for_each_round() {
    for place in ["--fresh", "--here"] {
        let folder = Folder::new();
        let setup = with_setup(&folder, "echo no such package; exit 3");
        let ran = folder
            .run(&format!("run {place} --cache-size 0 --array 1-200 {setup} -- echo ran"))
            .exits(1, "the set-up failed: exit code 3");
        assert!(
            ran.out.is_empty() && ran.err.contains("no such package") && ran.err.contains("200 failed"),
            "{}",
            ran.err
        );
        assert_eq!(runs(&folder), 1);
        let flaky = with_setup(&folder, "test $(wc -l <$TALLY) = 3");
        folder.run(&format!("run {place} --array 1-20 --retries 2 --backoff 10ms {flaky} -- true")).ok();
        assert_eq!(runs(&folder), 3);
        folder
            .run(&format!("run {place} --timeout 0.2 --setup 'sleep 60' -- true"))
            .exits(1, "the set-up failed: timed out");
    }
    Folder::new().run("run --setup ' ' -- true").exits(2, "setup: the command is empty");
}

#[test]
fn one_that_is_cancelled_or_killed_half_way_is_not_done() {
    for place in ["--fresh", "--here"] {
        let folder = Folder::new();
        let _server = Server::start(&folder, "--port 0");
        let script = "echo half >made; test $(wc -l <$TALLY) -ge 3 || { echo $PPID >@HERE/executor; sleep 60; }; \
                      echo whole >made";
        let setup = with_setup(&folder, script);
        let submit = || folder.run(&format!("submit {place} {setup} -- grep whole made")).ok();
        submit();
        folder.await_file("executor");
        folder.sh("rm executor");
        folder.run("cancel 1").ok();
        submit();
        folder.await_file("executor");
        folder.sh("kill -9 $(cat executor)");
        folder.run("wait 2").ok();
        assert_eq!(runs(&folder), 3);
        assert!(folder.run("show 2").ok().out.contains("echo half"));
    }
}

#[test]
fn a_retry_and_a_resumed_run_see_a_changed_set_up() {
    let folder = Folder::new();
    let run = |word| folder.run(&format!("run --resume --fresh --setup 'echo {word} >made' -- cat made")).ok().out;
    assert_eq!([run("one"), run("two")], ["one\n", "two\n"]);

    let _server = Server::start(&folder, "--port 0");
    folder.write("wanted", "broken");
    folder.run("submit --wait --array 1-3 --include wanted --setup 'cp wanted made' -- grep mended made").exits(1, "");
    folder.write("wanted", "mended");
    folder.run("retry --wait 1").ok();
}

#[test]
fn the_original_is_restored_when_a_member_reaches_it_by_its_path() {
    let folder = Folder::new();
    let setup = with_setup(&folder, "echo good >lib; pwd >home");
    let member = "cd $(cat home); echo $(ls) $(cat lib); echo evil >lib; touch new";
    let ran = folder.run(&format!("run --fresh -j 1 --array 1-4 {setup} -- sh -c '{member}'")).ok();
    assert_eq!(ran.out, "home lib good\n".repeat(4));
    assert_eq!(runs(&folder), 1);
}

#[test]
fn a_large_include_is_copied_only_once_it_is_touched() {
    let folder = Folder::new();
    folder.sh("head -c 5000000 /dev/zero >large");
    // The third member leaves the size and the time as they were.
    let edit = "cp -p large ../was; echo x | dd of=large conv=notrunc status=none; touch -r ../was large";
    let member = format!("stat -c %z large; tr -d \\\\0 <large; test {{}} != 3 || {{ {edit}; }}");
    let ran = folder.run(&format!("run --fresh -j 1 --array 1-5 --include large -- sh -c '{member}'")).ok();
    let copies = Vec::from_iter(ran.out.lines());
    assert_eq!(copies, [copies[0], copies[0], copies[0], copies[3], copies[3]]);
    assert_ne!(copies[0], copies[3]);
    assert_eq!(folder.sh("head -c 2 large"), "x\n");
}

#[test]
fn a_folder_that_a_process_still_holds_is_not_used_again() {
    let folder = Folder::new();
    folder.sh("head -c 5000000 /dev/zero >large; mkfifo go done");
    let orphan = "exec 3>>large; echo >@HERE/done; read x <@HERE/go; echo late >&3; echo >@HERE/done";
    let first = format!("setsid sh -c \"{orphan}\" >/dev/null 2>&1 & read x <@HERE/done");
    let second = "echo >@HERE/go; read x <@HERE/done; wc -c <large";
    let job = format!(
        "run --fresh -j 1 --array 1-2 --include large -- sh -c 'if [ $ANAGRAMMER_ITEM = 1 ]; then {first}; else {second}; fi'"
    );
    assert_eq!(folder.run(&job).ok().out, "5000000\n");
}

#[test]
fn the_budget_evicts_files_and_unused_set_ups() {
    let folder = Folder::new();
    let run = |name: &str| {
        let setup = with_setup(&folder, &format!("yes {name} | head -c 3000000 >made"));
        folder.sh(&format!("for n in 1 2 3; do head -c 900000 /dev/urandom >{name}$n; done"));
        let options = format!("--fresh --cache-dir cache --cache-size 2M --array 1-3 --in {name}{{}}");
        folder.run(&format!("run {options} {setup} -- sh -c 'test -s made && ls @HERE/cache/*/*/*/made'")).ok();
    };
    run("a");
    assert_eq!(runs(&folder), 1, "it is over the budget, but in use");
    run("b");
    assert_eq!(folder.sh("head -qc 1 cache/*/*/*/made; find cache -size +800k | wc -l"), "b1\n");
}
