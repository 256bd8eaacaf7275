//! What `run` prints with `--tag` and `--unordered`, and what becomes of large output on a disk in trouble.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Folder;

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn every_line_of_any_output_gets_one_tag() {
    let folder = Folder::new();
    let mut random = StdRng::seed_from_u64(1);
    let mut plain = Vec::<u8>::new();
    let mut tagged = Vec::new();
    for item in 1..=40 {
        // From nothing to several times what is read at once.
        let length = random.random_range(0..1usize << (item / 2 + 1));
        let bytes = Vec::from_iter((0..length).map(|_| b"ab \t\r\n\0\xff"[random.random_range(0..8)]));
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            tagged.extend(format!("{item}\t").bytes());
            tagged.extend(line.strip_suffix(b"\n").unwrap_or(line));
            tagged.push(b'\n');
        }
        plain.extend(&bytes);
        folder.write(&item.to_string(), bytes);
    }
    assert!(folder.run("run --array 1-40 -- cat {}").ok().bytes == plain);
    assert!(folder.run("run --tag --array 1-40 -- cat {}").ok().bytes == tagged);
}

#[test]
fn a_tag_has_the_items_own_bytes_and_the_parameters() {
    let folder = Folder::new();
    folder.write("list", b"caf\xe9\n");
    assert_eq!(folder.run("run --tag --each-line list -- sh -c 'echo x'").ok().bytes, b"caf\xe9\tx\n");
    assert_eq!(folder.run("run --tag --param a=1 --param b=2 -- echo x").ok().out, "a=1 b=2\tx\n");
}

#[test]
fn many_unordered_members_are_each_printed_once() {
    let folder = Folder::new();
    let expected = folder.sh("seq 1500");
    let printed = folder.run("run --unordered --array 1-1500 -- echo {}").ok().out;
    assert_eq!(sorted_lines(&printed), sorted_lines(&expected));
    let again = folder.run("run --unordered --resume --array 1-1500 -- echo {}").exits(0, "1500 reused").out;
    assert_eq!(sorted_lines(&again), sorted_lines(&expected));
}

#[test]
fn a_line_on_stdin_is_answered_before_the_next_comes() {
    for options in ["", "--unordered"] {
        let script = format!(
            "mkfifo in out; anagrammer run {options} --each-line - -- echo got <in >out & exec 3>in 4<out
            for word in a b c; do echo $word >&3; read line <&4; echo $line; done; exec 3>&-; wait $!"
        );
        assert_eq!(Folder::new().sh(&script), "got a\ngot b\ngot c\n");
    }
}

#[test]
fn an_interrupted_unordered_run_prints_all_that_finished() {
    let folder = Folder::new();
    let command = "--array 1-4 -- sh -c 'echo >ran{}; [ {} = 2 ] || until [ -e go ]; do sleep 0.02; done; echo {}'";
    let mut run = folder.start(&format!("run --unordered --capacity 2 {command}"));
    assert_eq!(run.read_stdout_line(), "2\n");
    folder.await_file("ran3");
    run.interrupt();
    run.await_line("Interrupted");
    folder.write("go", "");
    assert_eq!(sorted_lines(&run.finish().exits(130, "3 succeeded, 0 failed, 1 not finished").out), ["1", "3"]);
    let resumed = folder.run(&format!("run --unordered --resume {command}")).exits(0, "3 reused");
    assert_eq!(sorted_lines(&resumed.out), ["1", "2", "3", "4"]);
}

#[test]
fn a_halt_prints_what_the_members_that_it_killed_had_written() {
    let script = "echo {}; echo >ran{}; [ {} = 2 ] || exec sleep 1000; until [ -e ran1 ]; do sleep 0.02; done; false";
    for (options, expected) in [("", "1\n2\n"), ("--unordered", "2\n1\n")] {
        let command = format!("run {options} -j 2 --halt now,fail=1 --array 1-9 -- sh -c '{script}'");
        assert_eq!(Folder::new().run(&command).exits(1, "1 failed, 8 cancelled").out, expected);
    }
}

/// A power loss may leave a result on the disk without all of its log.
#[test]
fn a_member_whose_log_is_damaged_runs_again() {
    let folder = Folder::new();
    let command = "--array 1-4 -- sh -c 'echo >>ran{}; seq {} 9000'";
    let whole = folder.run(&format!("run {command}")).ok().out;
    folder.sh("cd $XDG_STATE_HOME/anagrammer/runs/*/state/jobs/1
        rm 0/*.stdout; truncate -s 4096 1/*.stdout; dd if=/dev/zero of=$(ls 2/*.stdout) count=8 seek=8 conv=notrunc");
    assert!(folder.run(&format!("run --resume {command}")).exits(0, "3 succeeded, 0 failed, 1 reused").out == whole);
    assert_eq!([1, 2, 3, 4].map(|item| folder.read(&format!("ran{item}")).len()), [2, 2, 2, 1]);
}

#[test]
fn output_that_does_not_fit_in_the_runs_state_is_an_error() {
    let folder = Folder::new();
    folder.sh("mkdir $XDG_STATE_HOME/anagrammer && mount -t tmpfs -o size=24m none $XDG_STATE_HOME/anagrammer");
    let too_large = folder.run("run -- head -c 30000000 /dev/zero");
    let small = folder.run("run -- head -c 5000000 /dev/zero");
    folder.sh("umount -l $XDG_STATE_HOME/anagrammer");
    too_large.exits(1, "has no space");
    assert_eq!(small.ok().bytes.len(), 5_000_000);
}
