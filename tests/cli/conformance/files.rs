//! `run`'s output, and the files that travel with a job.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::Source;
use crate::support::Running;

on_sources!([local, workers, mesos, slurm, ssh]: run_leaves_the_same_files);
on_sources!([local, workers] + long [mesos, slurm, ssh]:
    run_prints_in_input_order,
    a_sweep_has_files_for_each_value,
    a_typed_task_is_shipped_and_awaited,
);

fn run_prints_in_input_order(source: &mut Source) {
    let options = source.run_options();
    let ran = source
        .folder
        .run(&format!("run {options} --array 1-300 -- sh -c '[ {{}} != 1 ] || sleep 0.3; echo {{}}; echo {{}}'"))
        .ok();
    assert_eq!(ran.out, (1..=300).map(|n| format!("{n}\n{n}\n")).collect::<String>());
}

fn a_sweep_has_files_for_each_value(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    folder.sh("for name in a b c k.add; do echo $name >$name; done; printf 'a\\nb\\nc\\n' >list");
    let files = "--in {} --in {p}.add --out {p}/{}.o* --out file:@HERE/{}.sent";
    let text = "for f in {}; do cat $f {p}.add | tee $f.sent >$ANAGRAMMER_PARAM_p/$f.out; done";
    folder.run(&format!("run {options} --each-line list --batch 2 --param p=k {files} --shell '{text}'")).ok();
    assert_eq!(folder.sh("cat k/a.out k/b.out k/c.out b.sent | xargs"), "a k.add b k.add c k.add b k.add\n");
}

fn run_leaves_the_same_files(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    folder.write("bin/shout", "#!/bin/sh\ntr a-z A-Z <\"$1\" >\"$2\"; echo seen >>\"$1\"\n");
    std::fs::set_permissions(folder.path("bin/shout"), PermissionsExt::from_mode(0o755)).unwrap();
    folder.write("in/a b.txt", "one\n");
    folder.write("in/é[1]*.txt", "two\n");
    folder.write("list", "\u{feff}in/a b.txt\r\n\r\n./in/é[1]*.txt\r\n");
    folder.run(&format!("run {options} --each-line list --include bin --in {{}} -- bin/shout {{}} {{.}}.out")).ok();
    assert_eq!(
        ["in/a b.out", "in/é[1]*.out", "in/a b.txt"].map(|name| folder.read(name)),
        ["ONE\n", "TWO\n", "one\nseen\n"]
    );

    folder.write("kept/other", "");
    folder
        .run(&format!("run {options} --array 1-2 --out 'kept/{{}}.*' -- sh -c 'echo {{}} | tee kept/{{}}.txt >scrap'"))
        .ok();
    assert_eq!((folder.read("kept/2.txt"), folder.path("scrap").exists()), ("2\n".into(), source.is_here()));
    folder.run(&format!("run {options} --in missing.txt -- true")).exits(2, "missing.txt");
}

fn a_typed_task_is_shipped_and_awaited(source: &mut Source) {
    let folder = source.serve();
    folder.write("a.txt", "one two three");
    folder.write("texts/b.txt", "four");
    let mut example = Command::new(Path::new(env!("CARGO_BIN_EXE_anagrammer")).with_file_name("examples/word_count"));
    example.args(["a.txt", "texts/b.txt"]).current_dir(folder.path("")).env("ANAGRAMMER_STATE", folder.state());
    assert_eq!(Running::start(&mut example).finish().ok().out, "3 a.txt\n1 texts/b.txt\n");
}
