//! `anagrammer parallel`. Some of these tests need GNU parallel, as `parallel` on the PATH.

mod differential;
mod generator;
mod styles;

use std::io::Write;
use std::process::Stdio;

use crate::support::{Cluster, Folder, Running, Server};

/// Runs a bash script in which `p` is our `parallel`, and gives its stdout.
#[track_caller]
fn bash(folder: &Folder, script: &str) -> String {
    folder.write("script", format!("export HOME=$PWD\np() {{ anagrammer parallel \"$@\"; }}\n{script}"));
    folder.sh("bash script")
}

#[test]
fn a_link_named_parallel_is_the_command() {
    let folder = Folder::new();
    let script =
        r#"ln -s "$(command -v anagrammer)" parallel; ./parallel -k echo ::: local b; echo x | ./parallel -q echo"#;
    assert_eq!(bash(&folder, script), "local\nb\nx\n");
    assert!(bash(&folder, "./parallel --version").starts_with("anagrammer"));
    assert!(bash(&folder, "./parallel --help").contains("--joblog"));
    // It is never short for a crawl.
    assert_eq!(bash(&folder, "echo x | ./parallel local 2>/dev/null; echo $?"), "1\n");
}

#[test]
fn the_word_parallel_can_still_be_crawled() {
    let folder = Folder::new();
    folder.run("crawl parallel").ok();
    folder.run("parallel local 1").exits(0, "crawling the word");
    assert_eq!(bash(&folder, "echo host | p 'echo {}:8080'"), "host:8080\n");
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let folder = Folder::new();
    for (options, saying) in [
        ("--shuf", "--shuf is not supported"),
        ("--results=out", "--results is not supported"),
        ("-kv", "-v is not supported"),
        ("--slf hosts", "Name the hosts with -S"),
        ("--work-dir x", "--work-dir is not supported"),
        ("--header 2", "--header 2 is not supported"),
        ("--timeout 200%", "--timeout"),
        ("--halt now", "--halt"),
        ("-j jobs.txt", "--jobs"),
        ("--colsep '(?<=a)'", "--colsep"),
        ("--resume", "need --joblog"),
        ("--pipe", "not supported with :::"),
        ("-a missing", "cannot read missing"),
        ("-u --lb", "--line-buffer"),
        ("--tagstring '{= $_++ =}'", "Perl expressions such as {= $_++ =}"),
        ("echo {=1 s/a/b/ =} ';'", "Perl expressions"),
    ] {
        folder.run(&format!("parallel {options} touch ::: ran")).exits(255, saying);
    }
    assert!(!folder.path("ran").exists());
    folder.write("long", [b'x'; 200_000]);
    folder.run("parallel echo :::: long").exits(255, "a line of long is too long");
    folder.write("long", [b'x'; 100_000]);
    folder.run("parallel echo {} {} :::: long").exits(255, "command 1 is too long");
}

#[test]
fn default_options_come_from_the_variable_and_the_configuration() {
    let folder = Folder::new();
    folder.write(".parallel/config", "# mine\n--will-cite\n--tagstring file\n");
    assert_eq!(bash(&folder, "p echo ::: a"), "file\ta\n");
    assert_eq!(bash(&folder, r"PARALLEL='--tagstring a\ b' p echo ::: a"), "a b\ta\n");
    assert_eq!(bash(&folder, "PARALLEL='--tagstring b' p --tagstring -c echo ::: a"), "-c\ta\n");
    let refusal = bash(&folder, "PARALLEL=--shuf p echo ::: a 2>&1; echo $?");
    assert!(refusal.contains("in $PARALLEL: the option --shuf") && refusal.ends_with("\n255\n"), "{refusal}");
}

#[test]
fn the_calling_shell_runs_the_commands() {
    let folder = Folder::new();
    for shell in ["bash", "dash", "zsh"] {
        let script =
            format!(r#"SHELL=/bin/false {shell} -c 'timeout 60 anagrammer parallel -N0 basename \$0 ::: a; :'"#);
        assert_eq!(folder.sh(&script), format!("{shell}\n"));
    }
}

#[test]
fn the_shell_is_skipped_only_where_nothing_shows_it() {
    let folder = Folder::new();
    // A shell of a known name that does nothing else shows which commands it has been given.
    folder.sh(r#"mkdir bin; printf '#!/bin/sh\necho shell\n' >bin/bash; chmod +x bin/bash"#);
    assert_eq!(bash(&folder, "PARALLEL_SHELL=bin/bash p -k echo ::: 'a b' -n"), "a b\nshell\n");

    folder.sh(r#"printf '#!/bin/sh\necho $0\n' >named; echo 'echo ${BASH_VERSION:+bash}' >bare; chmod +x named bare"#);
    assert_eq!(bash(&folder, "p -k ::: ./named ./bare"), "./named\nbash\n");
    assert_eq!(bash(&folder, "ls() { echo mine; }; export -f ls; p ls ::: a"), "mine\n");
    assert_eq!(bash(&folder, "p --halt 1 ::: no-such-program 2>/dev/null; echo $?"), "127\n");
}

#[test]
fn running_commands_have_different_slots() {
    let folder = Folder::new();
    // The first three wait for one another. A slot that is in use makes `mkdir` fail.
    let command = "mkdir slot{%} || exit; touch {#}; until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.01; done; \
                   echo '{%}' \\$PARALLEL_JOBSLOT {}; rmdir slot{%}";
    let printed =
        bash(&folder, &format!("yes {{%}} | head -20 | p -j3 --tagstring {{%}} --joblog log \"{command}\" | sort -u"));
    assert_eq!(printed, "1\t1 1 {%}\n2\t2 2 {%}\n3\t3 3 {%}\n");
    assert!(folder.read("log").contains("$PARALLEL_JOBSLOT '{%}'; rmdir slot3\n"), "{}", folder.read("log"));
}

#[test]
fn output_comes_as_commands_end_and_before_the_input_does() {
    let folder = Folder::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut running = Running::start(folder.command("parallel -j2").stdin(Stdio::from(reader)));
    writer.write_all(b"echo first; until [ -e go ]; do sleep 0.01; done\necho second\n").unwrap();
    assert_eq!(running.read_stdout_line(), "second\n");
    folder.write("go", "");
    drop(writer);
    assert_eq!(running.finish().ok().out, "first\n");

    let mut running = folder.start("parallel --lb --tag 'echo a; until [ -e {} ]; do sleep 0.01; done' ::: end");
    assert_eq!(running.read_stdout_line(), "end\ta\n");
    folder.write("end", "");
    running.finish().ok();
}

#[test]
fn commands_are_stopped_and_retried() {
    let folder = Folder::new();
    let ran =
        folder.run("parallel -j2 --halt now,fail=1 ::: 'echo cut; sleep 600' 'echo failing; exit 9' 'touch late'");
    assert_eq!(ran.exits(9, "`echo failing; exit 9` failed").out, "failing\n");
    assert!(!folder.path("late").exists());

    folder.run("parallel --timeout 0.1 --joblog log sleep ::: 600").exits(1, "timed out");
    assert!(folder.read("log").ends_with("\t-1\t15\tsleep 600\n"));

    let third_try = "'echo >>{}; wc -l <{}; [ $(wc -l <{}) = 3 ]'";
    assert_eq!(folder.run(&format!("parallel --retries 2 {third_try} ::: a")).exits(1, "").out, "2\n");
    assert_eq!(folder.run(&format!("parallel --retries 0 {third_try} ::: b")).ok().out, "3\n");
    assert_eq!(bash(&folder, "seq 150 | p false; echo $?"), "101\n");
    assert_eq!(bash(&folder, "yes | p echo | head -1; echo ${PIPESTATUS[1]}"), "y\n141\n");
    folder.run("parallel --bar true ::: a b").exits(0, "100% 2/2");
}

#[test]
fn either_program_resumes_from_the_log_of_the_other() {
    for (first, second) in [("parallel", "p"), ("p", "parallel"), ("p", "p")] {
        let folder = Folder::new();
        let script = format!(
            r#"command='echo {{#}}; test -e fixed -o {{}} != bad'
            {first} -0 -j1 --joblog log "$command" ::: $'a\nb' bad; echo status $?
            {second} -0 -j1 --joblog log --resume "$command" ::: $'a\nb' bad c; echo status $?
            touch fixed
            {second} -0 -j1 --joblog log --resume-failed "$command" ::: $'a\nb' bad c d; echo status $?
            {first} -0 -j1 --joblog log --resume-failed "$command" ::: $'a\nb' bad c d; echo status $?
            cut -f1,2,5- log | head -3"#
        );
        let log = "Seq\tHost\tSend\tReceive\tExitval\tSignal\tCommand\n\
                   1\t:\t0\t2\t0\t0\techo 1; test -e fixed -o 'a\0b' != bad\n\
                   2\t:\t0\t2\t1\t0\techo 2; test -e fixed -o bad != bad\n";
        assert_eq!(bash(&folder, &script), format!("1\n2\nstatus 1\n3\nstatus 0\n2\n4\nstatus 0\nstatus 0\n{log}"));
    }
    let folder = Folder::new();
    folder.write("notes", "mine\n");
    folder.run("parallel --resume --joblog notes echo ::: a").exits(255, "line 1 of notes");
    assert_eq!(folder.read("notes"), "mine\n");
}

/// The same one-liners, with `flag` to send them elsewhere.
fn check_on_cluster(folder: &Folder, flag: &str) {
    let script = format!(
        r#"twice() {{ echo "$1$1"; }}; export -f twice
        p {flag} -k twice ::: a 'b c'
        seq 5 | p {flag} -k --pipe -N2 wc -l
        p {flag} ::: no-such-program 'exit 3' true 2>/dev/null; echo $?
        echo text >in.txt
        p {flag} --in {{}} 'tr a-z A-Z <{{}} >{{.}}.out' ::: in.txt
        p {flag} --here cat ::: in.txt"#
    );
    assert_eq!(bash(folder, &script), "aa\nb cb c\n2\n2\n1\n2\ntext\n");
}

#[test]
fn a_one_liner_moves_to_a_server() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    check_on_cluster(&folder, "--submit");
    folder.run("parallel --submit cat ::: in.txt").exits(1, "fresh folder");
}

#[test]
fn a_one_liner_moves_to_mesos() {
    let cluster = Cluster::start("");
    let folder = Folder::new();
    check_on_cluster(&folder, &format!("--master {}", cluster.master));
    assert_eq!(folder.read("in.out"), "TEXT\n");
}

#[test]
fn what_a_command_leaves_running_finishes_its_work() {
    let folder = Folder::new();
    bash(&folder, "p '(until [ -e go ]; do sleep 0.02; done; echo {} >late) &' ::: here");
    folder.write("go", "");
    folder.await_file("late");

    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    let script = "p --submit 'seq {} | tee >(sleep 0.5; sort -n >sorted) | wc -l' ::: 9; wc -l <sorted";
    assert_eq!(bash(&folder, script), "9\n9\n");
}
