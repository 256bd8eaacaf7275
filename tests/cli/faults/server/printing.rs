//! `run` prints the first member as it runs, and each member's output once.

use crate::support::{Folder, Server, await_that};

/// Prints `start`, loses its executor when told to, and then prints `again` and ends.
fn lost_once(start: &str, again: &str) -> String {
    format!(
        "if [ -e go ]; then printf \"{again}\"; exit; fi; printf \"{start}\"; \
         until [ -e go ]; do sleep 0.02; done; kill -9 $PPID; sleep 1000"
    )
}

#[test]
fn a_reader_that_leaves_ends_the_run() {
    let folder = Folder::new();
    assert_eq!(folder.sh("anagrammer run -- yes | head -1"), "y\n");
    assert_eq!(folder.sh("anagrammer run -- sh -c 'echo $$ >pid; echo once; exec sleep 1000' | head -1"), "once\n");
    folder.await_death("pid");

    let _server = Server::start(&folder, "");
    assert_eq!(folder.sh("anagrammer run --submit -- sh -c 'echo once; sleep 1000' | head -1"), "once\n");
    folder.run("wait 1").exits(1, "1 cancelled");
    folder.run("submit -- sh -c 'echo once; sleep 1000'").ok();
    assert_eq!(folder.sh("anagrammer logs -f 2 | head -1"), "once\n");
}

#[test]
fn members_stream_in_turn_and_stay_in_order() {
    let folder = Folder::new();
    let mut run = folder.start("run --array 1-3 -- sh -c 'echo {}a; until [ -e {} ]; do sleep 0.02; done; seq 3000'");
    folder.write("3", "");
    for item in ["1", "2", "3"] {
        assert_eq!(run.read_stdout_line(), format!("{item}a\n"));
        folder.write(item, "");
        (1..=3000).for_each(|number| assert_eq!(run.read_stdout_line(), format!("{number}\n")));
    }
    assert_eq!(run.finish().ok().out, "");
}

#[test]
fn what_a_lost_attempt_printed_is_not_printed_again() {
    let folder = Folder::new();
    let mut run = folder.start(&format!("run -- sh -c '{}'", lost_once("one\\n", "one\\ntwo\\n")));
    assert_eq!(run.read_stdout_line(), "one\n");
    folder.write("go", "");
    assert_eq!(run.finish().ok().out, "two\n");
}

#[test]
fn a_lost_attempt_that_differs_is_erased_from_a_file_and_fails_a_pipe() {
    for again in ["two\n", "1\n"] {
        let folder = Folder::new();
        folder.write("job", lost_once("one\\n", again));
        let script = "{ echo before; anagrammer run -- sh job; echo after; } >out &
            until grep -qs one out; do sleep 0.02; done; touch go; wait $!; cat out; rm go";
        assert_eq!(folder.sh(script), format!("before\n{again}after\n"));

        let mut run = folder.start("run -- sh job");
        assert_eq!(run.read_stdout_line(), "one\n");
        folder.write("go", "");
        assert_eq!(run.finish().exits(1, "printed something else").out, again);
    }
}

#[test]
fn a_tagged_line_that_a_loss_has_cut_is_finished_by_the_next_attempt() {
    let folder = Folder::new();
    folder.write("job", lost_once("one\\ntw", "one\\ntwo\\nthree"));
    let mut run = folder.start("run --tag --array 7-7 -- sh job");
    assert_eq!(run.read_stdout_line(), "7\tone\n");
    folder.write("go", "");
    assert_eq!(run.finish().ok().out, "7\ttwo\n7\tthree\n");
}

#[test]
fn a_lost_attempt_that_differs_is_erased_with_its_tags() {
    let folder = Folder::new();
    folder.write("job", lost_once("one\\ntw", "uno\\ndos\\n"));
    let script = "anagrammer run --tag --array 7-7 -- sh job >out &
        until grep -qs tw out; do sleep 0.02; done; touch go; wait $!; cat out; rm go";
    assert_eq!(folder.sh(script), "7\tuno\n7\tdos\n");

    let mut run = folder.start("run --tag --array 7-7 -- sh job");
    assert_eq!(run.read_stdout_line(), "7\tone\n");
    folder.write("go", "");
    assert_eq!(run.finish().exits(1, "printed something else").out, "7\ttw\n7\tuno\n7\tdos\n");
}

#[test]
fn a_race_prints_nothing_of_a_member_that_loses() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 2");
    let script = "echo {}; [ {} = 2 ] || exec sleep 1000; until [ -e go ]; do sleep 0.02; done";
    let run = folder.start(&format!("run --submit --race --tag --array 1-2 -- sh -c '{script}'"));
    await_that("the server has both members' output", || folder.run("logs last").out == "1\n2\n");
    folder.write("go", "");
    assert_eq!(run.finish().ok().out, "2\t2\n");
}

#[test]
fn an_attempt_that_may_be_retried_is_held_back() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let script =
        "if [ -e @HERE/go ]; then echo good; exit; fi; echo bad; until [ -e @HERE/go ]; do sleep 0.02; done; exit 1";
    let run = folder.start(&format!("run --submit --retries 1 -- sh -c '{script}'"));
    await_that("the server has the first attempt's output", || folder.run("logs last").out == "bad\n");
    folder.write("go", "");
    assert_eq!(run.finish().ok().out, "good\n");
}
