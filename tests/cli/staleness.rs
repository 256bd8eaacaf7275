//! A later run of a workflow gives nothing stale, and loses nothing of the user's or of another workflow's.

use crate::support::s3::S3;
use crate::support::{Folder, Running, Server};

fn example() -> Folder {
    let folder = Folder::new();
    folder.sh("cp $EXAMPLES/flow.yml .; mkdir raw; echo one >raw/a.txt; echo one two >raw/b.txt");
    folder
}

#[test]
fn a_workflow_knows_its_files_under_another_name() {
    for second in [
        "mv flow.yml new.yml; anagrammer run --file new.yml",
        "cp flow.yml new.yml; anagrammer run --file new.yml",
        "anagrammer run --file - <flow.yml",
    ] {
        let folder = example();
        folder.run("run --file flow.yml").ok();
        folder.sh(&format!("rm raw/b.txt; sed -i 's/wc -w/wc  -w/' flow.yml; {second}"));
        assert_eq!(folder.sh("cat total.txt; ls clean count"), "1\nclean:\na.txt\n\ncount:\na.n\n", "{second}");
    }
}

#[test]
fn a_renamed_workflow_with_a_shorter_list_merges_no_more_than_that() {
    let folder = Folder::new();
    let flow = r#"[{array: 1-3, out: ["n/{}"], shell: true, command: ["echo {} >n/{}"]}, {in: ["n/*"], command: [cat, "{in}"]}]"#;
    folder.write("old.yml", flow);
    folder.sh("anagrammer run --file old.yml; sed s/1-3/1-2/ old.yml >new.yml; rm old.yml");
    assert_eq!(folder.run("run --file new.yml").ok().out, "1\n2\n");
}

#[test]
fn another_workflows_files_are_sources() {
    let folder = example();
    folder.sh("mkdir more; echo x y z >more/c.txt; sed 's/raw/more/' flow.yml >more.yml");
    for file in ["flow.yml", "more.yml", "flow.yml", "more.yml"] {
        folder.run(&format!("run --file {file}")).ok();
    }
    assert_eq!(folder.sh("cat total.txt; test ! -e .anagrammer-aside"), "1\n2\n3\n");
}

#[test]
fn steps_that_write_into_one_folder_leave_each_others_files() {
    let folder = Folder::new();
    let flow = r#"
- {name: a, out: [res/], shell: true, command: ["echo a >res/a"]}
- {name: b, after: a, out: [res/], shell: true, command: ["echo b >res/b"]}
- {in: ["res/*"], command: [cat, "{in}"]}"#;
    folder.write("flow.yml", flow);
    for _ in 0..2 {
        assert_eq!(folder.run("run --file flow.yml").ok().out, "a\nb\n");
    }
}

#[test]
fn an_edited_output_is_kept_aside() {
    for options in ["", "--resume", "--fresh"] {
        let folder = example();
        let run = format!("run {options} --file flow.yml");
        folder.run(&run).ok();
        folder.sh("echo mine >total.txt; touch -d 2001-01-01 total.txt count/a.n");
        folder.run(&run).exits(0, "1 output changed since the last run (total.txt)");
        assert_eq!(folder.sh("cat total.txt .anagrammer-aside/*"), "1\n2\nmine\n", "{options}");
    }
}

/// `up` is fed by `split`, and the lines of the example's files end up in `all.txt`.
const SPLIT: &str = r#"
- {name: split, each: raw/*.txt, in: ["{}"], out: ["parts/{/.}/*"], shell: true, command: ["split -l 1 {} parts/{/.}/{/.}-"]}
- {name: up, each: parts/*/*, in: ["{}"], out: ["up/{/}.n"], shell: true, command: ["tr a-z A-Z <{} >up/{/}.n"]}
- {name: merge, in: ["up/*.n"], out: [all.txt], shell: true, command: ["cat {in} >all.txt"]}"#;

#[test]
fn an_edit_under_a_wildcard_or_of_a_fed_steps_output_is_kept_aside_and_feeds_nothing() {
    for options in ["", "--resume", "--fresh", "--fresh --resume"] {
        let folder = example();
        folder.write("flow.yml", SPLIT);
        let run = format!("run {options} --file flow.yml");
        folder.run(&run).ok();
        folder.sh("echo first >>parts/a/a-aa; echo second >>up/b-aa.n");
        for _ in 0..2 {
            folder.run(&run).ok();
            assert_eq!(folder.read("all.txt"), "ONE\nONE TWO\n", "{options}");
        }
        assert_eq!(folder.sh("grep -rhx 'first\\|second' .anagrammer-aside | sort"), "first\nsecond\n", "{options}");
    }
}

#[test]
fn an_edited_output_is_kept_aside_under_a_key_too() {
    let folder = example();
    let _server = Server::start(&folder, "");
    folder.sh("sed -i 's/- name: total/- key: k1\\n  name: total/' flow.yml; anagrammer submit --wait --file flow.yml");
    folder.sh("echo mine >total.txt; sed -i s/k1/k2/ flow.yml; anagrammer submit --wait --file flow.yml");
    assert_eq!(folder.sh("cat total.txt .anagrammer-aside/total*"), "1\n2\nmine\n");
}

#[test]
fn a_needed_file_that_all_members_of_a_fed_step_make_is_refused() {
    let folder = example();
    folder.write("flow.yml", SPLIT.replace("up/{/}.n", "up/out.n"));
    folder.run("run --file flow.yml").exits(2, "which every member of step \"up\" makes");
}

#[test]
fn a_folder_that_is_renamed_keeps_its_past_and_a_copy_gets_a_hint() {
    let folder = example();
    folder.write("flow.yml", SPLIT);
    folder.sh("mkdir old; mv raw flow.yml old; cd old; anagrammer run --file flow.yml; rm raw/b.txt");
    folder.sh("cp -r old copy; mv old new; cd new; anagrammer run --resume --file flow.yml");
    assert_eq!(folder.read("new/all.txt"), "ONE\n");
    let copy = folder.start_shell("cd copy; anagrammer run --file flow.yml");
    copy.finish().exits(0, "1 file named like a step's outputs (parts/b/b-aa)");
}

#[test]
fn copies_of_files_that_a_fresh_member_no_longer_makes_go() {
    let flow = r#"
- {name: split, in: [list], out: ["parts/*"], command: [sh, -c, "for n in $(cat list); do echo $n >parts/$n; done"]}
- {name: copy, each: "parts/*", in: ["{}"], out: ["copy/{/}"], command: [cp, "{}", copy/]}"#;
    let submit = "anagrammer fetch $(anagrammer submit --wait --fresh --resume --file flow.yml)";
    for command in ["anagrammer run --fresh --resume --file flow.yml", submit] {
        let folder = Folder::new();
        let _server = (command == submit).then(|| Server::start(&folder, ""));
        folder.write("flow.yml", flow);
        folder.sh(&format!("echo 1 2 3 >list; {command}; echo 1 4 >list; {command}; {command}"));
        assert_eq!(folder.sh("echo parts/* copy/*"), "parts/1 parts/4 copy/1 copy/4\n", "{command}");
    }
}

#[test]
fn a_step_that_reads_no_files_runs_again_after_the_one_that_it_waits_for() {
    let folder = Folder::new();
    let flow = r#"
- {name: first, array: 1-2, in: ["{}.txt"], command: [grep, -q, good, "{}.txt"]}
- {name: each, array: 1-2, after_each: first, shell: true, command: ["echo each{} >>ran"]}
- {name: whole, after: each, shell: true, command: ["echo whole >>ran"]}
- {name: any, after_any: first, shell: true, command: ["echo any >>ran"]}
- {name: same, in: [1.txt], out: [same], command: [touch, same]}
- {name: spared, after: same, shell: true, command: ["echo spared >>ran"]}"#;
    folder.write("flow.yml", flow);
    let runs_after = |change: &str| {
        folder.sh(&format!("{change}; : >ran; anagrammer run --resume --file flow.yml || true; sort ran | xargs"))
    };
    assert_eq!(runs_after("echo good >1.txt; echo bad >2.txt"), "any each1 spared\n");
    assert_eq!(runs_after("echo good >2.txt"), "any each2 whole\n");
    assert_eq!(runs_after("true"), "\n");
    assert_eq!(runs_after("echo very good >1.txt"), "any each1 whole\n");
}

#[test]
fn a_report_is_not_reused_after_a_retry_of_what_it_reported_on() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("flow.yml", "[{name: a, command: [test, -e, ok]}, {after_any: a, script: ls ok || echo no}]");
    folder.sh("! anagrammer submit --wait --file flow.yml; touch ok; anagrammer retry --wait a");
    assert_eq!(folder.run("run --submit --resume --file flow.yml").exits(0, "1 reused").out, "ok\n");
}

#[test]
fn objects_in_s3_are_compared_by_their_versions() {
    let s3 = S3::start();
    let folder = Folder::new();
    let flow = r#"
- {in: ["s3://data/raw"], out: ["s3://data/loud"], shell: true, command: ["echo up; tr a-z A-Z <raw >loud"]}
- {in: ["s3://data/loud", "s3://data/more/"], out: [all], shell: true, command: ["cat loud more/* >all"]}"#;
    folder.write("flow.yml", flow);
    let resume_after = |change: &str, totals: &str| {
        s3.disk.sh(change);
        Running::start(folder.command("run --resume --file flow.yml").envs(s3.variables())).finish().exits(0, totals);
        folder.read("all")
    };
    assert_eq!(resume_after("mkdir data/more; echo a >data/raw; echo 1 >data/more/1", "\n2 succeeded"), "A\n1\n");
    assert_eq!(resume_after("true", "\n0 succeeded"), "A\n1\n");
    assert_eq!(resume_after("echo A >data/raw", "\n1 succeeded"), "A\n1\n");
    assert_eq!(resume_after("echo b >data/raw", "\n2 succeeded"), "B\n1\n");
    assert_eq!(resume_after("echo 2 >data/more/2", "\n1 succeeded"), "B\n1\n2\n");
    assert_eq!(resume_after("rm data/loud", "\n1 succeeded"), "B\n1\n2\n");
}

#[test]
fn a_kind_is_a_step_like_any_other() {
    let flow = r#"
- {name: show, in: [sorted/sorted.txt], command: [cat, "{in}"]}
- {name: sort, kind: sort, spec: {input: lines}, out: [sorted/]}
- {name: make, in: [source], out: [lines], command: [cp, source, lines]}"#;
    for placement in ["--here", "--fresh"] {
        let folder = Folder::new();
        folder.write("flow.yml", flow);
        folder.write("source", "b\na\n");
        assert_eq!(folder.run(&format!("run {placement} --file flow.yml")).ok().out, "a\nb\n");
        let resume = format!("run {placement} --resume --file flow.yml");
        // In the first run the kind's input did not exist yet, so what it might lead to was not known.
        folder.run(&resume).ok();
        folder.run(&resume).exits(0, "3 reused");
        folder.write("source", "c\na\n");
        assert_eq!(folder.run(&resume).exits(0, "\n3 succeeded").out, "a\nc\n");
        folder.sh("rm sorted/sorted.txt");
        assert_eq!(folder.run(&resume).exits(0, "2 reused").out, "a\nc\n");
    }
}

#[test]
fn a_set_up_runs_again_if_a_member_has_changed_what_it_wrote_into_a_folder_of_the_users() {
    let folder = Folder::new();
    folder.write("build/tool", "old\n");
    let run = "run --setup 'echo good >build/tool' -- sh -c 'cat build/tool; echo spoiled >build/tool'";
    assert_eq!(folder.run(run).ok().out, "good\n");
    assert_eq!(folder.run(run).exits(0, "build/tool has changed").out, "good\n");
}
