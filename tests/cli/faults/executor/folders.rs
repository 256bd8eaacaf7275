//! Members' folders: private, never shared, and no reason to fail a job when the host's disk is in trouble.

use super::as_ordinary_user;
use crate::support::{Folder, Running, Server, await_that};

/// A file from outside brings a fresh folder.
const FRESH: &str = "--include /bin/sh";

#[test]
fn no_other_user_can_enter_a_work_folder() {
    let folder = Folder::new();
    folder.write("script", r#"cd "${ANAGRAMMER_INPUT%/*}"; stat -c %a . .."#);
    assert_eq!(folder.sh("umask 0; anagrammer run --script script --input 1"), "700\n700\n");
}

#[test]
fn members_run_with_the_submitters_umask() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 1");
    for mask in ["0077", "0002", "0227", "0022"] {
        assert_eq!(folder.sh(&format!("umask {mask}; anagrammer run --submit -- sh -c umask")), format!("{mask}\n"));
    }
}

#[test]
fn a_member_finds_nothing_of_the_last_one() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 1");
    let output = |job: &str| folder.run(&format!("run --submit {job}")).ok().out;
    output("--input '\"secret\"' -- true");
    assert_eq!(output("-- sh -c 'ls -A ${ANAGRAMMER_RESULT%/*}'"), "");
    let mode = "-- sh -c 'cd ${ANAGRAMMER_RESULT%/*}; stat -c %a .; chmod 777 .'";
    assert_eq!(output(&format!("--array 1-2 {mode}")), "700\n700\n");
}

#[test]
fn what_a_straggler_writes_is_not_the_next_members() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "--capacity 1");
    let late = "echo >$1/left; until [ -e $1/next ]; do sleep 0.02; done; echo >late; echo 1 >$ANAGRAMMER_RESULT; echo >$1/wrote";
    folder.write("late", late);
    folder.write(
        "job",
        "if [ $2 = 1 ]; then setsid sh $1/late $1 >/dev/null 2>&1 & until [ -e $1/left ]; do sleep 0.02; done
        else echo >$1/next; until [ -e $1/wrote ]; do sleep 0.02; done; [ ! -e late -a ! -e $ANAGRAMMER_RESULT ]; fi",
    );
    folder.run("run --submit --array 1-2 -- sh @HERE/job @HERE {}").ok();
    folder.sh("rm left next wrote; mkdir 1 2");
    folder.run("run --capacity 1 --array 1-2 -- sh -c 'cd {}; sh ../job @HERE {}'").ok();
}

#[test]
fn even_a_short_member_that_leaves_something_behind_hands_on_no_folder() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 1");
    let folders = |job: &str| {
        let paths = folder.run(&format!("run --submit --fresh --array 1-30 -- sh -c 'pwd; {job}'")).ok().out;
        std::collections::BTreeSet::from_iter(paths.lines()).len()
    };
    assert_eq!(folders("chmod 711 ."), 30);
    assert_eq!(folders("mkdir made"), 30);
    // The member ends only once its straggler has left the process group.
    assert_eq!(folders("left=$(setsid sh -c \"sleep 2 >/dev/null 2>&1 &\")"), 30);
}

#[test]
fn read_only_trees_are_removed() {
    let folder = Folder::new();
    let user = as_ordinary_user(&folder);
    let job = "mkdir -p a/b; touch a/b/c made; chmod 0 a/b; chmod 500 a .";
    folder.sh(&format!("{user} bin/anagrammer run {FRESH} --out made -- sh -c '{job}'"));
    assert_eq!(folder.sh("find tmp -name a"), "");
}

#[test]
fn a_member_whose_folder_is_taken_away_runs_again() {
    for ending in ["exit 0", "exit 1"] {
        let folder = Folder::new();
        let job = format!("echo made >out; [ -e @HERE/gone ] && exit; touch @HERE/gone; rm -r @HERE/work; {ending}");
        folder.run(&format!("run {FRESH} --work-dir work -- sh -c '{job}'")).ok();
        assert_eq!(folder.read("out"), "made\n");
    }
}

/// The job meets the full disk before there is a healthy host.
fn moves_from_a_full_disk(job: &str) {
    let folder = Folder::new();
    folder.sh("mkdir sick; echo data >in");
    let server = Server::start(&folder, "--capacity 0");
    let script = r#"mount -t tmpfs -o size=256k none sick; cat /dev/zero >sick/fill; TMPDIR=$PWD/sick exec "$@""#;
    let mut command = std::process::Command::new("unshare");
    command.args(["--mount", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_anagrammer"), "worker"]);
    command.arg(format!("http://{}", server.address)).args(["--capacity", "1", "--hostname", "sick"]);
    let mut sick = Running::start(command.current_dir(folder.path("")).env("ANAGRAMMER_STATE", folder.state()));
    sick.await_line("connected to the server");
    folder.run(&format!("submit {job}")).ok();
    await_that("the full disk is named", || folder.run("show last").out.contains("No space left"));
    let _well = server.worker(&folder, "--capacity 1 --hostname well");
    folder.run("wait last").ok();
}

#[test]
fn a_disk_too_full_for_the_input_the_files_or_the_output_is_the_hosts_fault() {
    for job in ["--include in -- cat in", "-- sh -c 'echo a >a'", "-- seq 50000"] {
        moves_from_a_full_disk(job);
    }
}
