//! `anagrammer run`: interrupts, resuming and bad input.

use std::process::Stdio;

use crate::support::{Folder, Running};

const GATED: &str = "sh -c 'echo $$ >>ran{}; [ {} = 2 ] || until [ -e go ]; do sleep 0.02; done; echo {}'";

fn start_gated(folder: &Folder) -> Running {
    let run = folder.start(&format!("run --capacity 2 --array 1-5 -- {GATED}"));
    folder.await_file("ran1");
    folder.await_file("ran3");
    run
}

fn resume(folder: &Folder) -> [usize; 5] {
    folder.write("go", "");
    assert_eq!(folder.run(&format!("run --resume --array 1-5 -- {GATED}")).ok().out, "1\n2\n3\n4\n5\n");
    assert_eq!(folder.run(&format!("run --resume --array 1-5 -- {GATED}")).ok().out, "1\n2\n3\n4\n5\n");
    [1, 2, 3, 4, 5].map(|n| folder.read(&format!("ran{n}")).lines().count())
}

#[test]
fn one_interrupt_lets_running_members_finish() {
    let folder = Folder::new();
    let mut run = start_gated(&folder);
    run.interrupt();
    run.await_line("Interrupted");
    folder.write("go", "");
    assert_eq!(run.finish().exits(130, "3 succeeded, 0 failed, 2 not finished").out, "1\n2\n3\n");
    assert_eq!(resume(&folder), [1; 5]);
}

#[test]
fn a_second_interrupt_kills_and_still_prints_what_finished() {
    let folder = Folder::new();
    let mut run = start_gated(&folder);
    run.interrupt();
    run.await_line("Interrupted");
    run.interrupt();
    assert_eq!(run.finish().exits(130, "--resume").out, "2\n");
    folder.await_death("ran1");
    assert_eq!(resume(&folder), [2, 1, 2, 1, 1]);
}

#[test]
fn a_crash_can_be_resumed() {
    let folder = Folder::new();
    drop(start_gated(&folder));
    folder.await_death("ran3");
    assert_eq!(resume(&folder), [2, 1, 2, 1, 1]);
}

#[test]
fn resuming_runs_failures_again_and_new_members() {
    let folder = Folder::new();
    let command = "-- sh -c 'echo >>ran{}; [ {} != 2 ] || [ -e mended ]'";
    folder.run(&format!("run --array 1-3 {command}")).exits(1, "2 succeeded, 1 failed");
    folder.write("mended", "");
    folder.run(&format!("run --resume --array 1-4 {command}")).exits(0, "2 reused");
    assert_eq!([1, 2, 3, 4].map(|n| folder.read(&format!("ran{n}")).len()), [1, 2, 1, 1]);
}

#[test]
fn lines_stay_text() {
    let folder = Folder::new();
    folder.write("list", "$(touch bad); 'x' {}\n-n\n");
    let mut run = folder.command(r#"run --each-line - -- sh -c 'printf "%s|%s\n" "$0" "$ANAGRAMMER_ITEM"'"#);
    let ran = Running::start(run.stdin(Stdio::from(std::fs::File::open(folder.path("list")).unwrap()))).finish().ok();
    assert_eq!(ran.out, "$(touch bad); 'x' {}|$(touch bad); 'x' {}\n-n|-n\n");
}

#[test]
fn large_output_is_printed_whole() {
    assert_eq!(Folder::new().run("run -- head -c 70000000 /dev/zero").ok().out.len(), 70_000_000);
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    folder.write("binary", b"tea\ncaf\0\n");
    for (arguments, named) in [
        ("", "command is empty"),
        ("-- no-such-program", "no-such-program"),
        ("--array 9-1 -- true", "9-1 is reversed"),
        ("--array 1-999999999999 -- true", "more than"),
        ("--each-line binary -- true", "line 2"),
        ("--cpus 9999 -- true", "9999 cpus"),
        ("--mem lots -- true", "\"lots\""),
        ("--timeout soon -- true", "\"soon\""),
        ("--cwd nowhere -- true", "nowhere"),
    ] {
        folder.run(&format!("run {arguments}")).exits(2, named);
    }
}

#[test]
fn resuming_leaves_delivered_files_alone_and_delivers_the_rest() {
    let folder = Folder::new();
    // A file from outside brings a fresh folder, so the results have to travel.
    let command = "--include /bin/sh --array 1-3 -- sh -c 'echo made >out{}'";
    folder.write("out1/in-the-way", "");
    folder.run(&format!("run {command}")).exits(1, "cannot write out1");
    folder.write("out2", "edited");
    std::fs::remove_dir_all(folder.path("out1")).unwrap();
    folder.run(&format!("run --resume {command}")).ok();
    assert_eq!(["out1", "out2", "out3"].map(|name| folder.read(name)), ["made\n", "edited", "made\n"]);
}
