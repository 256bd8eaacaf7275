//! What passes between steps when they differ in placement, or when something goes wrong.

use crate::support::{Folder, Server};

const PLACEMENTS: [&str; 2] = ["here", "fresh"];

#[test]
fn steps_that_are_here_and_fresh_read_each_others_files() {
    let flow = r#"
- {name: a, array: 1-2, out: ["a/{}"], command: [sh, -c, "echo {}$(cat word) >a/{}"]}
- {name: b, fresh: true, each: a/*, in: ["{}"], out: ["b/{/}"], command: [sh, -c, "rev {} >b/{/}"]}
- {name: c, in: [b/*], out: [c], command: [sh, -c, "cat {in} >c"]}
"#;
    for command in ["run", "run --submit"] {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        folder.write("flow.yml", flow);
        for (word, expected) in [("ab", "ba1\nba2\n"), ("cd", "dc1\ndc2\n")] {
            folder.write("word", word);
            folder.run(&format!("{command} --file flow.yml")).ok();
            assert_eq!(folder.read("c"), expected, "{command}");
        }
        assert_eq!(folder.sh("ls b"), "1\n2\n");
    }
}

/// Two members run `make`, and a second step gets each file that they leave under `out`.
fn write_fed_flow(folder: &Folder, placement: &str, out: &str, make: &str) {
    let flow = format!(
        r#"
- {{name: make, {placement}: true, array: 1-2, out: ["{out}"], command: [sh, -c, "{make}"]}}
- {{name: use, {placement}: true, each: parts/*, in: ["{{}}"], command: [cat, "{{}}"]}}
"#
    );
    folder.write("flow.yml", flow);
}

#[test]
fn a_step_that_is_fed_nothing_fails() {
    for placement in PLACEMENTS {
        let folder = Folder::new();
        write_fed_flow(&folder, placement, "parts/{}-*", "true");
        folder.run("run --file flow.yml").exits(1, "no file that matches parts/*");
    }
}

#[test]
fn a_file_that_two_members_make_is_not_passed_on() {
    let folder = Folder::new();
    write_fed_flow(&folder, "fresh", "parts/*", "echo {} >parts/same");
    folder.run("run --file flow.yml").exits(1, "parts/same is made by both \"make\" [");
}

#[test]
fn members_that_write_side_by_side_pass_on_only_whole_files() {
    let folder = Folder::new();
    // The first ends while the second is in the middle of its file.
    let second = "echo half >parts/2; until [ -e done ]; do sleep 0.01; done; sleep 0.2; echo whole >parts/2";
    let first = "until [ -e parts/2 ]; do sleep 0.01; done; echo whole >parts/1; touch done";
    write_fed_flow(&folder, "here", "parts/*", &format!("if [ {{}} = 1 ]; then {first}; else {second}; fi"));
    assert_eq!(folder.run("run --capacity 3 --file flow.yml").ok().out, "whole\nwhole\n");
}

#[test]
fn a_retry_of_the_feeding_step_feeds_the_rest_once() {
    for placement in PLACEMENTS {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        let make = format!("echo {{}} >parts/{{}}-a; [ {{}} = 1 -o -e {} ]", folder.path("mended").display());
        write_fed_flow(&folder, placement, "parts/{}-*", &make);
        folder.run("submit --wait --file flow.yml").exits(1, "1 failed");
        assert_eq!(folder.ask("show use")["counts"]["total"], 1);
        folder.write("mended", "");
        folder.run("retry --wait make").ok();
        assert_eq!(folder.run("logs use").ok().out, "1\n2\n");
    }
}

#[test]
fn a_pattern_finds_what_an_earlier_job_wrote_without_declaring_it() {
    for placement in PLACEMENTS {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        folder.write("1.part", "old\n");
        folder.run("queue default --pause").ok();
        folder.run("submit -- sh -c 'rm 1.part; echo two >2.part; echo three >3.part'").ok();
        folder.run(&format!("submit --{placement} --after last --in *.part -- cat {{in}}")).ok();
        folder.run("queue default --resume").ok();
        folder.run("wait last").ok();
        assert_eq!(folder.run("logs last").ok().out, "two\nthree\n");
    }
}

#[test]
fn a_plain_job_reads_a_file_that_was_mended_after_the_job_before_it() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait --fresh --out mid -- sh -c 'echo returned >mid'").ok();
    folder.sh("sleep 0.02; echo mended >mid");
    for placement in PLACEMENTS {
        assert_eq!(
            folder.run(&format!("run --submit --{placement} --after 1 --in mid -- cat mid")).ok().out,
            "mended\n"
        );
    }
}

#[test]
fn a_kind_gets_what_a_fresh_job_has_returned() {
    for placement in PLACEMENTS {
        let folder = Folder::new();
        let _server = Server::start(&folder, "");
        let jobs = format!(
            "- {{name: make, fresh: true, script: 'printf \"b\\na\\n\" >lines'}}\n\
             - {{after: [make], {placement}: true, kind: sort, spec: {{input: lines}}, out: [sorted/]}}\n"
        );
        folder.write("lines", "stale\n");
        folder.write("jobs.yml", jobs);
        folder.run("submit --wait --file jobs.yml").ok();
        assert_eq!(folder.sh("cat sorted/sorted.txt lines.~1~"), "a\nb\nstale\n");
    }
}

#[test]
fn the_folder_of_a_pattern_is_made_though_the_item_has_a_wildcard() {
    let folder = Folder::new();
    folder.write("list", "a*\n");
    folder.run("run --fresh --each-line list --out 'parts/{}/p*' -- touch parts/{}/p1").ok();
    assert!(folder.path("parts/a*/p1").exists());
}
