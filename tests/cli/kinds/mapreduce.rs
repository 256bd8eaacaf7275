use crate::support::{Folder, Server};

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
    folder.write("a.txt", "b\r\na\r\n");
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

/// On a server without a slot of its own, each mapper is sent a copy of its piece.
#[test]
fn marks_and_carriage_returns_inside_a_file_are_data() {
    let folder = Folder::new();
    let marks: [&[u8]; 4] = [b"\xff\xfe", b"\xef\xbb\xbf", b"\x1f\x8b", b"PK\x03\x04"];
    let lines = marks.map(|mark| [mark, b"a\rb\n"].concat().repeat(300));
    folder.write("lines", [b"first\n".to_vec(), lines.concat()].concat());
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    for place in ["", "--submit"] {
        folder.run(&format!("mapreduce {place} --split 2K --map cat --reduce cat -o out lines")).ok();
        folder.sh("LC_ALL=C sort lines | cmp - out/part-00000; rm -r out");
    }
}

#[test]
fn an_input_that_changes_meanwhile_fails_it() {
    let folder = Folder::new();
    for change in ["truncate -s 10 lines", "seq 2 9999 >new; mv new lines", "echo more >>lines"] {
        folder.sh("seq 9999 >lines");
        let ran = folder.run(&format!("mapreduce --map 'cat; {change}' --reduce cat -o out lines"));
        ran.exits(1, "lines changed while it was being read");
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn stdin_is_read_from_where_it_stands_and_a_file_of_no_stated_size_to_its_end() {
    let folder = Folder::new();
    folder.write("lines", "heading\nrow\n");
    folder.sh("(read heading; anagrammer mapreduce --map cat --reduce cat -o out - /proc/sys/kernel/ostype) <lines");
    assert_eq!(folder.read("out/part-00000"), "Linux\nrow\n");
}

#[test]
fn names_and_commands_are_bytes() {
    let folder = Folder::new();
    folder.sh(r#"e=$(printf '\351'); mkdir -p caf$e/in$e; cd caf$e; echo "th$e" >in$e/$e.txt
        anagrammer mapreduce --map "tr $e e" --reduce cat -o out$e in$e; cp out$e/part-00000 ../result"#);
    assert_eq!(folder.read("result"), "the\n");
}

#[test]
fn the_scratch_folder_is_private_and_the_parts_are_not() {
    let folder = Folder::new();
    folder.write("a.txt", "a\n");
    folder.sh("umask 022; anagrammer mapreduce --map 'stat -c %a .anagrammer-scratch-*' --reduce cat -o out a.txt");
    assert_eq!(folder.read("out/part-00000"), "700\n");
    assert_eq!(folder.sh("stat -c %a out out/part-00000"), "755\n644\n");
}

#[test]
fn an_input_is_never_replaced_by_the_output() {
    let folder = Folder::new();
    folder.write("counts/part-00001", "kept\n");
    folder.run("mapreduce --map cat --reduce cat -o counts counts").exits(2, "would be replaced");
    assert_eq!(folder.read("counts/part-00001"), "kept\n");
}

#[test]
fn a_mapper_is_told_which_file_it_reads() {
    let folder = Folder::new();
    folder.write("in/a b.txt", "one\n");
    folder.write("in/c.txt", "two\n");
    folder.write("in/long.txt", "three\n".repeat(1000));
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    let map = r#"--map 'sed "s|$|\t$mapreduce_map_input_file|"'"#;
    for place in ["", "--submit"] {
        folder.run(&format!("mapreduce {place} --split 2K {map} --reduce uniq -o out in")).ok();
        let index = folder.read("out/part-00000").replace(folder.path("in").to_str().unwrap(), "IN");
        assert_eq!(index, "one\tIN/a b.txt\nthree\tIN/long.txt\ntwo\tIN/c.txt\n");
    }
}

#[test]
fn a_retry_ships_the_script_as_it_is_now() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    folder.write("lines", "a\n");
    folder.write("map.sh", "exit 3");
    folder.run("mapreduce --submit --map 'sh map.sh' --include map.sh --reduce cat -o out lines").exits(1, "status: 3");
    folder.write("map.sh", "tr a b");
    folder.run("retry --wait last").ok();
    assert_eq!(folder.read("out/part-00000"), "b\n");
}
