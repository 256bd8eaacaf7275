//! Workflows as the command line and the API offer them.

use serde_json::json;

use crate::support::{Folder, Server};

fn example() -> Folder {
    let folder = Folder::new();
    folder.sh("cp $EXAMPLES/flow.yml .; mkdir raw; echo one >raw/a.txt; echo one two >raw/b.txt");
    folder
}

#[test]
fn a_failure_stops_only_what_needs_it() {
    let folder = example();
    folder.sh("sed -i 's/tr a-z/grep -q two {} \\&\\& &/' flow.yml");
    let ran = folder.run("run -j 1 --file flow.yml").exits(1, "count  1 succeeded, 0 failed, 1 skipped");
    assert!(ran.err.contains("(clean) [raw/a.txt] failed"), "{}", ran.err);
    assert_eq!(folder.sh("ls count; test ! -e total.txt"), "b.n\n");
}

#[test]
fn only_what_the_workflow_wrote_is_moved_aside_and_not_by_a_dry_run() {
    let folder = example();
    let _server = Server::start(&folder, "");
    folder.sh("sed -i 's/cat {in}/cat count\\/*.n/' flow.yml; echo three >raw/c.txt");
    folder.run("submit --wait --file flow.yml").ok();
    folder.sh("rm raw/b.txt raw/c.txt; echo 7 >count/c.n; echo 8 >count/mine.n");
    folder.run("submit --dry-run --file flow.yml").exits(0, "Would move aside 3 files");
    assert!(!folder.path(".anagrammer-aside").exists());
    folder.run("run --file flow.yml").exits(0, "(clean/b.txt, clean/c.txt, count/b.n)");
    assert_eq!(folder.read("total.txt"), "1\n7\n8\n");
}

#[test]
fn a_folder_that_is_no_longer_made_is_no_item() {
    let folder = example();
    let steps = json!([
        {"each": "raw/*", "out": ["work/{/.}"], "shell": true, "command": ["mkdir work/{/.}; cp {} work/{/.}/x"]},
        {"each": "work/*", "in": ["{}"], "command": ["cat", "{}/x"]},
    ]);
    folder.write("flow.json", steps.to_string());
    assert_eq!(folder.run("run --file flow.json").ok().out, "one\none two\n");
    folder.sh("rm raw/b.txt");
    assert_eq!(folder.run("run --file flow.json").ok().out, "one\n");
    assert_eq!(folder.sh("ls work"), "a\n");
}

#[test]
fn a_source_that_a_step_edits_stays_the_users() {
    let folder = example();
    folder.write("edit.yml", r#"{each: "raw/*", in: ["{}"], out: ["{}"], shell: true, command: ["echo x >>{}"]}"#);
    folder.sh("anagrammer run --file edit.yml; anagrammer run --file edit.yml");
    folder.write("edit.yml", r#"{in: ["raw/*"], command: [cat, "{in}"]}"#);
    assert_eq!(folder.run("run --file edit.yml").ok().out, "one\nx\nx\none two\nx\nx\n");
}

#[test]
fn one_fetch_brings_all_steps_files() {
    let folder = example();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait --fresh --file flow.yml").exits(0, "`anagrammer fetch 1 2 3`");
    folder.run("fetch 1 2 3").ok();
    assert_eq!(folder.read("total.txt"), "1\n2\n");
    folder.sh("rm raw/a.txt");
    folder.run("submit --wait --fresh --file flow.yml").exits(0, "(clean/a.txt, count/a.n)");
}

#[test]
fn each_takes_the_outputs_of_an_earlier_job() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --fresh --array 1-3 --out {}.n --shell 'test {} != 2 && echo {} >{}.n'").ok();
    let ran = folder.run("run --submit --fresh --after 1 --each *.n --in {} -- cat").exits(1, "1 skipped");
    assert_eq!(ran.out, "1\n3\n");
    assert_eq!(folder.run("run --submit --array 2-3 --after-each 1 -- echo {}").exits(1, "1 skipped").out, "3\n");
}

#[test]
fn the_api_plans_too() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let steps = json!([
        {"array": "1-2", "out": ["n/{}"], "shell": true, "command": ["echo {} >n/{}"]},
        {"each": "n/*", "in": ["{}"], "out": ["twice/{/}"], "shell": true, "command": ["cat {} {} >twice/{/}"]},
        {"in": ["twice/*"], "command": ["cat", "{in}"]},
    ]);
    assert_eq!(server.call("POST /api/v1/jobs", &steps.to_string()).1["ids"], json!([1, 2, 3]));
    assert_eq!(folder.sh("anagrammer wait 3; anagrammer logs 3"), "1\n1\n2\n2\n");
    let (status, text) = server.text("POST /api/v1/jobs", &steps[1].to_string());
    assert!(status == 400 && text.contains("each matches nothing"), "{text}");
}

#[test]
fn a_list_of_inputs_may_be_longer_than_an_argument() {
    let folder = Folder::new();
    (0..1000).for_each(|number| folder.write(&format!("{number:0200}.n"), "x\n"));
    assert_eq!(folder.run("run --in *.n -- sh -c 'cat {in} | wc -l; echo $0' name").ok().out, "1000\nname\n");
    let too_many = "{in} ".repeat(40);
    folder.run(&format!("run --in *.n --shell 'cat {too_many}'")).exits(1, "xargs -0");
    folder.run("run --in *.n --shell 'cat <{in}'").exits(2, "several words");
    folder.write("what?.n", "asked\n");
    folder.write("whats.n", "");
    assert_eq!(folder.run("run --fresh --in what?.n -- echo {in}").ok().out, "what?.n\n");
}

#[test]
fn a_graph_keeps_names_as_text() {
    let folder = example();
    folder.sh(r#"sed -i 's/name: count/name: a"];\\N\&lt;<b>/' flow.yml"#);
    folder.run("run --dry-run --file flow.yml --graph flow.svg").ok();
    assert!(folder.read("flow.svg").contains(r">a&quot;];\N&amp;lt;&lt;b&gt;<"), "{}", folder.read("flow.svg"));
    assert!(!folder.path("clean").exists());
    folder.run("run --file flow.yml --graph flow.yml").exits(2, "must end in");
}

#[test]
fn ctrl_c_lets_running_members_finish_and_starts_no_later_step() {
    let folder = example();
    folder.sh("sed -i 's/tr a-z/echo >began; until test -e go; do sleep 0.01; done; &/' flow.yml");
    let mut run = folder.start("run -j 1 --file flow.yml");
    folder.await_file("began");
    run.interrupt();
    run.await_line("Interrupted");
    folder.write("go", "");
    run.finish().exits(130, "1 succeeded, 0 failed, 4 not finished");
    folder.run("run --resume --file flow.yml").exits(0, "4 succeeded, 0 failed, 1 reused");
}
