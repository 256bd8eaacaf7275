//! `run --resume` reuses a result only while all that its member was given, and what it left, are the same.

use crate::support::{Cluster, Folder};

/// The items that have run since the last call, in order of name.
fn take_runs(folder: &Folder) -> String {
    folder.sh("touch ran; sort ran | xargs; rm ran").trim().into()
}

#[test]
fn only_members_whose_inputs_or_outputs_have_changed_run_again() {
    for placement in ["--here", "--fresh"] {
        let folder = Folder::new();
        ["a", "b", "c", "shared"].into_iter().for_each(|name| folder.write(name, format!("{name}\n")));
        folder.write("list", "a\nb\nc\n");
        let command =
            "--each-line list --in {} --include shared --out {}.out -- sh -c 'echo {} >>@HERE/ran; tee {}.out <{}'";
        let resume = |options: &str| folder.run(&format!("run --resume {placement} {options} {command}"));
        folder.run(&format!("run {placement} {command}")).ok();
        assert_eq!(take_runs(&folder), "a b c");

        folder.sh("touch a");
        assert_eq!(resume("--mem 64M --retries 1").exits(0, "3 reused").out, "a\nb\nc\n");
        folder.write("b", "B\n");
        assert_eq!(resume("").exits(0, "2 reused").out, "a\nB\nc\n");
        assert_eq!(take_runs(&folder), "b");

        folder.sh("rm a.out; echo edited >c.out");
        resume("").exits(0, "1 reused");
        assert_eq!((take_runs(&folder), folder.read("c.out")), ("a c".into(), "c\n".into()));
        assert!(placement == "--here" || folder.read("c.out.~1~") == "edited\n");

        folder.write("shared", "changed\n");
        assert!(!resume("").ok().err.contains("reused"));
        assert_eq!(take_runs(&folder), "a b c");
        assert!(!resume("--env MODE=other").ok().err.contains("reused"));
        assert_eq!(take_runs(&folder), "a b c");
        resume("").exits(0, "3 reused");
    }
}

#[test]
fn a_list_may_change_and_a_repeated_item_counts_each_time() {
    let folder = Folder::new();
    let resume = |lines: &str| {
        folder.write("list", lines);
        folder
            .run("run --resume --each-line list -- sh -c 'echo {} >>ran; seq {}000 | tail -n 1000 | md5sum; seq {}000'")
    };
    let first = resume("2\n3\n").ok().out;
    take_runs(&folder);
    let second = resume("4\n2\n3\n2\n").exits(0, "2 reused").out;
    assert_eq!(take_runs(&folder), "2 4");
    assert!(second.contains(&first) && second.lines().count() == 11_004);
    resume("3\n").exits(0, "1 reused");
    resume("2\n2\n4\n").exits(0, "3 reused");
    assert_eq!(take_runs(&folder), "");
}

#[test]
fn an_input_that_was_another_while_the_run_went_on_is_not_trusted() {
    let folder = Folder::new();
    folder.sh("echo 1 >1.in; echo 2 >2.in");
    let run = "run --resume --capacity 1 --array 1-2 --in {}.in -- sh -c 'cat {}.in; [ -e edited ] || { touch edited; echo EDIT >2.in; }'";
    assert_eq!(folder.run(run).ok().out, "1\nEDIT\n");
    folder.write("2.in", "2\n");
    assert_eq!(folder.run(run).exits(0, "1 reused").out, "1\n2\n");
}

#[test]
fn a_member_that_rewrites_its_input_is_not_run_twice() {
    for placement in ["--here", "--fresh"] {
        let folder = Folder::new();
        folder.write("log", "start\n");
        let run = format!("run --resume {placement} --in log --out log -- sh -c 'echo more >>log'");
        folder.run(&run).ok();
        folder.run(&run).exits(0, "1 reused");
        assert_eq!(folder.read("log"), "start\nmore\n");
    }
}

#[test]
fn returned_files_that_are_gone_come_again() {
    let folder = Folder::new();
    let run = "--fresh --array 1-2 -- sh -c 'echo {} >f{}'";
    folder.run(&format!("run {run}")).ok();
    folder.sh("rm f1; echo edited >f2");
    folder.run(&format!("run --resume {run}")).exits(0, "2 reused");
    assert_eq!(folder.sh("cat f*"), "1\nedited\n");
}

#[test]
fn going_back_to_earlier_options_brings_their_files_back() {
    let folder = Folder::new();
    let run = |value: u32| folder.run(&format!("run --resume --fresh --env X={value} -- sh -c 'echo $X >f'"));
    run(1).ok();
    run(2).ok();
    run(1).exits(0, "1 reused");
    assert_eq!(folder.read("f"), "1\n");
}

#[test]
fn a_file_that_is_gone_from_a_shared_folder_is_made_again() {
    for (out, others) in [("out", 0), ("out", 300), ("out/*", 300), ("file:@HERE/out/", 0)] {
        let folder = Folder::new();
        folder.sh(&format!("mkdir out; cd out; seq {others} | xargs -r touch"));
        let prefix = if out.starts_with("file:") { "" } else { "out/" };
        let run = format!("run --resume --array 1-3 --out {out} -- sh -c 'echo {{}} >{prefix}r{{}}'");
        folder.run(&run).ok();
        folder.run(&run).exits(0, "3 reused");
        folder.sh("rm out/r2");
        folder.run(&run).ok();
        assert_eq!(folder.read("out/r2"), "2\n", "{out}");
    }
}

#[test]
fn a_race_that_was_won_is_not_run_again() {
    let folder = Folder::new();
    let race = "run --resume --capacity 1 --race --array 1-5 -- sh -c 'echo {} >>ran; [ {} = 2 ] && echo won'";
    assert_eq!(folder.run(race).ok().out, "won\n");
    take_runs(&folder);
    assert_eq!(folder.run(race).ok().out, "won\n");
    assert_eq!(take_runs(&folder), "");
}

#[test]
fn a_run_that_was_killed_on_mesos_is_finished_on_this_machine() {
    let folder = Folder::new();
    let cluster = Cluster::start("--agents 1 --resources 'cpus:2;mem:1024'");
    let command =
        "--array 1-7 -- sh -c 'echo >@HERE/up{}; [ {} -le 2 ] || until [ -e @HERE/go ]; do sleep 0.02; done; echo {}'";
    let run = folder.start(&format!("run --master {} {command}", cluster.master));
    folder.await_file("up3");
    drop(run);
    folder.write("go", "");
    assert_eq!(folder.run(&format!("run --resume {command}")).exits(0, "0 failed").out, "1\n2\n3\n4\n5\n6\n7\n");
}
