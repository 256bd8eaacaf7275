use crate::support::Folder;

#[test]
fn ten_times_the_memory_sorts_as_sort_does() {
    let folder = Folder::new();
    folder.sh("seq 1200000 | awk '{ print $1 * 7919 % 100003 \"\\t\" $1 }' >lines; seq 99 | gzip >more.gz");
    folder.run("mapreduce --map cat --reduce cat --mem 1M -o sorted lines more.gz").ok();
    folder.sh("(cat lines; seq 99) | LC_ALL=C sort | cmp - sorted/part-00000");
}

#[test]
fn a_failure_shows_the_command_its_input_and_its_stderr() {
    let folder = Folder::new();
    folder.write("a.txt", "a\n");
    let ran =
        folder.run("mapreduce --map 'echo oh dear >&2; exit 3' --reduce cat -o out a.txt").exits(1, "    oh dear");
    assert!(
        ran.err.contains("the mapper `echo oh dear >&2; exit 3` failed (exit status: 3) on /")
            && ran.err.contains("a.txt"),
        "{}",
        ran.err
    );
    folder.run("mapreduce --map cat --reduce false -o out a.txt").exits(1, "the reducer `false`");
    folder.run("mapreduce --map cat --reduce cat -o out absent.txt").exits(2, "absent.txt");
    folder.run("mapreduce --map cat --reduce cat -o a.txt/out a.txt").exits(2, "a.txt is not a folder");
    assert_eq!(folder.sh("ls -A"), "a.txt\n");
}

#[test]
fn a_mapper_that_is_killed_runs_again() {
    let folder = Folder::new();
    folder.write("a.txt", "b\ra\r");
    folder.run("mapreduce --map 'cat; mkdir one && kill -9 $$; mkdir two && kill -9 $PPID; true' --reduce cat -o out a.txt").exits(0, "File exists");
    assert_eq!(folder.read("out/part-00000"), "a\nb\n");
}

#[test]
fn no_input_gives_empty_parts() {
    let folder = Folder::new();
    folder.write("empty", "");
    folder.run("mapreduce --map cat --reduce cat --reducers 2 -o out empty").ok();
    assert_eq!([folder.read("out/part-00000"), folder.read("out/part-00001")], ["", ""]);
}
