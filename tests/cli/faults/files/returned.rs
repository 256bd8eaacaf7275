//! What `run` and `fetch` write into the user's folder.

use super::mode;
use crate::support::{Folder, Server};

#[test]
fn a_file_that_the_job_was_not_given_is_kept_as_a_backup() {
    let folder = Folder::new();
    folder.write("results.csv", "mine\n");
    let append = |options: &str, row: &str| {
        folder.run(&format!("run --fresh {options} -- sh -c 'echo {row} >>results.csv'")).ok().err
    };
    assert!(append("", "one").contains("results.csv.~1~"));
    append("", "one");
    append("", "two");
    append("--in results.csv", "three");
    assert_eq!(folder.read("results.csv"), "two\nthree\n");
    append("--out results.csv", "four");
    assert_eq!(folder.sh("grep . *"), "results.csv:four\nresults.csv.~1~:mine\nresults.csv.~2~:one\n");
}

#[test]
fn a_failed_members_file_replaces_nothing() {
    let folder = Folder::new();
    folder.write("a", "mine\n");
    folder.write("a.~0~", "also mine\n");
    let ran = folder.run("run --fresh --in a --out a --out b -- sh -c 'echo half | tee a >b; false'");
    ran.exits(1, "a.~0~.~1~");
    assert_eq!(folder.sh("grep . *"), "a:mine\na.~0~:also mine\na.~0~.~1~:half\nb:half\n");

    folder.run("run --fresh --array 1-2 --out c -- sh -c 'echo {} >c; [ {} = 2 ]'").exits(1, "");
    assert_eq!(folder.sh("grep . c*"), "c:2\nc.~1~:1\n");
}

#[test]
fn fetch_keeps_what_the_user_has_edited() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    for (options, name) in [("", "new"), ("--in given", "given"), ("--out named", "named")] {
        folder.write("given", "");
        folder.run(&format!("submit --fresh {options} -- sh -c 'echo result >{name}'")).ok();
        folder.sh(&format!("anagrammer wait last; anagrammer fetch last; anagrammer fetch last; echo edit >>{name}"));
        folder.run("fetch last").exits(0, "is kept as");
        assert_eq!(folder.sh(&format!("cat {name}; echo; cat {name}.*")), "result\n\nresult\nedit\n");
    }
}

#[test]
fn a_resumed_member_does_not_replace_an_earlier_runs_file() {
    let folder = Folder::new();
    let job = "--fresh --array 1-2 --out x -- sh -c '[ {} = 2 -o -e @HERE/mended ] && echo {} >x'";
    folder.run(&format!("run {job}")).exits(1, "");
    folder.write("mended", "");
    folder.run(&format!("run --resume {job}")).ok();
    assert_eq!(folder.sh("grep . x*"), "x:2\nx.~0~:1\n");
}

#[test]
fn links_empty_folders_and_disguised_edits_come_back() {
    let folder = Folder::new();
    folder.write("same", "old\n");
    folder.write("untouched", "old\n");
    folder.write(
        "job.sh",
        r#"mkdir -p real empty/inner; echo x >real/f; ln -s real link; ln -s "$PWD/real/f" absolute; ln -s nowhere loose
        ln -s .. real/up; ln -s /usr host; touch -r same time; echo new >same; touch -r time same; rm time"#,
    );
    folder.run("run --fresh --in same --in untouched --script job.sh").ok();
    assert_eq!(folder.sh("readlink link absolute loose real/up host"), "real\nreal/f\nnowhere\n..\n/usr\n");
    assert_eq!(folder.sh("cat same; ls empty"), "new\ninner\n");

    // Without its target a link would dangle.
    folder.run("run --fresh --out latest --out void -- sh -c 'mkdir v1 void; echo y >v1/f; ln -s v1 latest'").ok();
    assert_eq!(folder.read("latest/f"), "y\n");
    assert!(folder.path("void").is_dir() && !folder.path("v1").exists());
    folder.run("run --fresh --out pipe -- mkfifo pipe").exits(1, "pipe is not a file, a folder or a link");
}

#[test]
fn nothing_is_written_through_a_link_that_a_member_left() {
    let folder = Folder::new();
    folder.write("precious/f", "mine\n");
    let job = "if [ {} = 1 ]; then ln -s @HERE/precious d; else mkdir d; echo 2 >d/f; fi";
    folder.run(&format!("run --fresh --array 1-2 -- sh -c '{job}'")).ok();
    assert_eq!(folder.sh("grep -r . precious d.~1~"), "precious/f:mine\nd.~1~/f:2\n");
}

#[test]
fn an_input_that_is_a_link_stays_one_when_it_is_edited() {
    let folder = Folder::new();
    folder.sh("echo 1 >real; ln -s real link; anagrammer run --fresh --in link -- sh -c 'echo 2 >>link'");
    assert_eq!(folder.sh("readlink link; cat real; ls"), "real\n1\n2\nlink\nreal\n");
}

#[test]
fn modes_travel_and_no_file_becomes_less_private() {
    let folder = Folder::new();
    let job =
        "stat -c %a key; echo more >>key; chmod +x tool; echo 1 >named; echo 1 >new; mkdir -m 700 own; echo 1 >own/f";
    let seen = folder.sh(&format!(
        "umask 022; touch key tool named; chmod 600 key named
        anagrammer run --fresh --in key --in tool -- sh -c '{job}'
        umask 077; anagrammer run --fresh -- sh -c 'umask 022; mkdir masked; echo 1 >masked/f'"
    ));
    assert_eq!(seen, "600\n");
    let modes = ["key", "tool", "named", "new", "own", "masked", "masked/f"].map(|name| mode(&folder, name));
    assert_eq!(modes, [0o600, 0o755, 0o600, 0o644, 0o700, 0o700, 0o600]);
}

#[test]
fn names_need_not_be_utf8() {
    let folder = Folder::new();
    let seen = folder.sh(r#"odd=$(printf 'r\351s'); mkdir in; echo 1 >in/$odd
        anagrammer run --fresh --in in --out 'in/*.out' -- sh -c 'for f in in/*; do cp $f $f.out; done'
        anagrammer run --in file:$PWD/in/r%E9s --out file:$PWD/d%E9/ -- sh -c 'cp r* "$(ls r*).2"'
        cat in/$odd.out "$(printf 'd\351')/$odd.2""#);
    assert_eq!(seen, "1\n1\n");
}

#[test]
fn outputs_in_the_submitters_folder_are_checked_as_in_a_fresh_one() {
    let folder = Folder::new();
    let job = "--out made/a --out @HERE/far/b -- sh -c 'echo >>runs; echo 1 | tee made/a >far/b'";
    folder.run(&format!("run {job}")).ok();
    folder.run(&format!("run --resume {job}")).ok();
    assert_eq!(folder.read("runs"), "\n");
    folder.write("far/b", "edited");
    folder.run(&format!("run --resume {job}")).ok();
    assert_eq!(folder.sh("wc -l <runs; grep -r . made far"), "2\nmade/a:1\nfar/b:1\n");
    folder.run("run --out missing -- true").exits(1, "the job left no file missing");
}
