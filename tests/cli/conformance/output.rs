//! The ways in which `run` prints, wherever its members run.

use super::Source;

on_sources!([local, workers] + long [mesos, slurm, ssh]:
    tagged_output_comes_live_and_in_order,
    unordered_output_comes_as_members_finish,
);

/// Each member prints a line, waits for the file that has its item as its name, and prints 3,000 more.
const GATED: &str = "sh -c 'echo start; until [ -e @HERE/{} ]; do sleep 0.02; done; seq 3000; printf oops >&2'";

fn rest_of(item: &str) -> impl Iterator<Item = String> {
    (1..=3000).map(move |number| format!("{item}\t{number}\n"))
}

fn tagged_output_comes_live_and_in_order(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    let mut run = folder.start(&format!("run {options} --tag --array 1-2 -- {GATED}"));
    for item in ["1", "2"] {
        assert_eq!(run.read_stdout_line(), format!("{item}\tstart\n"));
        folder.write(item, "");
        rest_of(item).for_each(|line| assert_eq!(run.read_stdout_line(), line));
    }
    assert_eq!(run.finish().exits(0, "1\toops\n2\toops\n").out, "");
}

fn unordered_output_comes_as_members_finish(source: &mut Source) {
    let options = source.run_options();
    let folder = &source.folder;
    let mut run = folder.start(&format!("run {options} --tag --unordered --cpus 0.2 --array 1-3 -- {GATED}"));
    for item in ["3", "1", "2"] {
        folder.write(item, "");
        assert_eq!(run.read_stdout_line(), format!("{item}\tstart\n"));
        rest_of(item).for_each(|line| assert_eq!(run.read_stdout_line(), line));
    }
    assert_eq!(run.finish().exits(0, "3\toops\n1\toops\n2\toops\n").out, "");
}
