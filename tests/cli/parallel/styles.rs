//! Output that shows while commands run: by the line, or as it comes.

use crate::support::Folder;

/// A shell function that waits for a file.
const AWAIT: &str = "await() { until [ -e $1 ]; do sleep 0.02; done; }";

#[test]
fn lines_of_commands_that_run_at_once_stay_whole() {
    let folder = Folder::new();
    // The unfinished line is longer than any buffer.
    folder.write("a", format!("{AWAIT}; echo one; head -c 700000 /dev/zero | tr '\\0' x; touch long; await 1; echo y"));
    folder.write("b", format!("{AWAIT}; await long; await 0; echo two; await 2; printf three"));
    let mut run = folder.start("parallel -j2 --line-buffer --tag sh ::: a b");
    assert_eq!(run.read_stdout_line(), "a\tone\n");
    folder.write("0", "");
    assert_eq!(run.read_stdout_line(), "b\ttwo\n");
    folder.write("1", "");
    assert!(run.read_stdout_line() == format!("a\t{}y\n", "x".repeat(700_000)));
    folder.write("2", "");
    assert_eq!(run.finish().ok().out, "b\tthree");
}

#[test]
fn in_order_only_the_first_commands_lines_show_as_they_come() {
    let folder = Folder::new();
    folder.write("a", format!("{AWAIT}; await begun; sleep 0.4; echo one; await 1; echo two"));
    folder.write("b", format!("{AWAIT}; echo three; touch begun; await 2; echo four"));
    let mut run = folder.start("parallel -j2 -k --line-buffer sh ::: a b");
    assert_eq!(run.read_stdout_line(), "one\n");
    folder.write("1", "");
    assert_eq!(run.read_stdout_line() + &run.read_stdout_line(), "two\nthree\n");
    folder.write("2", "");
    assert_eq!(run.finish().ok().out, "four\n");
}

#[test]
fn ungrouped_output_shows_before_its_line_ends() {
    let folder = Folder::new();
    folder.write("a", format!("{AWAIT}; printf one; await end"));
    folder.write("b", format!("{AWAIT}; until grep -qs one out; do sleep 0.02; done; echo two; await end"));
    let script = "anagrammer parallel -j2 -u sh ::: a b >out &
        until grep -qs two out; do sleep 0.02; done; touch end; wait $!; cat out";
    assert_eq!(folder.sh(script), "onetwo\n");
}

#[test]
fn commands_that_are_lost_go_on_from_what_they_printed() {
    for (options, rest) in [("--line-buffer --tag", ["a\ttwo", "b\ttwo"]), ("-u", ["two", "two"])] {
        let folder = Folder::new();
        let script = "echo one; if [ -e again ]; then echo two; exit; fi; echo $PPID >executor; exec sleep 1000";
        folder.write("job", script);
        let mut run = folder.start(&format!("parallel -j2 {options} sh job ::: a b"));
        assert!(run.read_stdout_line().ends_with("one\n") && run.read_stdout_line().ends_with("one\n"));
        folder.await_file("executor");
        folder.sh("touch again; kill -9 $(cat executor)");
        let printed = run.finish().ok().out;
        let mut lines = Vec::from_iter(printed.lines());
        lines.sort_unstable();
        assert_eq!(lines, rest);
    }
}

#[test]
fn an_attempt_that_is_retried_shows_only_if_output_is_live() {
    for (options, expected) in [("", "good\n"), ("--line-buffer", "bad\ngood\n"), ("-u", "bad\ngood\n")] {
        let command = "'if [ -e {} ]; then echo good; else touch {}; echo bad; false; fi'";
        assert_eq!(Folder::new().run(&format!("parallel --retries 2 {options} {command} ::: a")).ok().out, expected);
    }
}

#[test]
fn output_that_has_been_printed_takes_no_room() {
    let folder = Folder::new();
    let gone = "while ls -A $XDG_STATE_HOME/anagrammer/.anagrammer-*/jobs/1/0 >&2; do sleep 0.02; done; echo gone";
    folder.write("commands", format!("seq 9000\n{gone}\n"));
    assert!(folder.run("parallel -j1 -a commands").ok().out.ends_with("\n9000\ngone\n"));
}
