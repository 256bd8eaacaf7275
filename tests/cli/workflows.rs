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

#[test]
fn a_source_among_a_fed_steps_files_holds_up_only_its_own_member() {
    let folder = Folder::new();
    let flow = r#"
- {array: 1-2, out: ["parts/{}-*"], shell: true, command: ["until test {} = 1 -o -e 1-x; do sleep 0.01; done; echo >parts/{}-x"]}
- {each: "parts/*", in: ["{}"], command: [touch, "{/}"]}"#;
    folder.write("flow.yml", flow);
    folder.write("parts/2-mine", "");
    folder.run("run -j 2 --file flow.yml").exits(0, "5 succeeded");
}

#[test]
fn the_steps_results_make_one_table() {
    let folder = Folder::new();
    let flow = r#"
- {name: "=a", params: {step: [7]}, script: "echo '{\"n\": 1}' >$ANAGRAMMER_RESULT"}
- {name: b, items: [x], after: "=a", command: ["false"]}"#;
    folder.write("flow.yml", flow);
    folder.run("run --file flow.yml --results all.csv").exits(1, "1 failed");
    let table = folder.sh("cut -d, -f1-4 all.csv; rev all.csv | cut -d, -f1");
    assert_eq!(table, "step,item,param.step,state\n'=a,step=7,7,succeeded\nb,x,,failed\nn\n1\n\n");
    folder.run("run --file flow.yml --results all.jsonl").exits(1, "1 failed");
    assert_eq!(Vec::from_iter(folder.json_lines("all.jsonl").iter().map(|row| &row["step"])), ["=a", "b"]);
}

#[test]
fn members_that_a_second_ctrl_c_kills_are_not_in_the_table_as_running() {
    let folder = Folder::new();
    let mut run = folder.start("run --results all.jsonl -- sh -c 'echo >began; sleep 600'");
    folder.await_file("began");
    run.interrupt();
    run.await_line("Interrupted");
    run.interrupt();
    run.finish();
    assert_eq!(folder.json_lines("all.jsonl")[0]["state"], "cancelled");
}

#[test]
fn a_server_limits_all_steps_together_and_says_what_is_missing() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "--capacity 4");
    let flow = r#"
- {name: a, array: 1-3, fresh: true, out: ["{}.n"], shell: true, command: ["mkdir HERE/lock && sleep 0.02 && rmdir HERE/lock && test {} != 2 && echo >{}.n"]}
- {name: b, each: "*.n", shell: true, command: ["mkdir lock && sleep 0.02 && rmdir lock # {}"]}"#;
    folder.write("flow.yml", flow.replace("HERE", folder.sh("pwd").trim()).replace("# {}", "&& echo {}"));
    folder.run("submit --wait -j 1 --file flow.yml").exits(1, "4 succeeded, 1 failed, 1 skipped");
    folder.run("results b").exits(0, "because job 1 (a) [2] did not succeed");
    folder.run("fetch a").exits(1, "not all there");
    assert_eq!(folder.sh("echo *.n"), "1.n 3.n\n");
}

#[test]
fn a_mistake_in_a_job_file_gets_a_hint() {
    let folder = Folder::new();
    for (job, hint) in [
        ("{outs: [x], command: [a]}", "did you mean `out`?"),
        ("command: [a]\nin: [{}]", "in line 2, put quotes around the word with {}"),
        ("command: [a]\nout: [clean/{/}]", "put quotes around the word with {/}"),
        ("{each: \"it's*\", command: [a]}", "like it's*"),
    ] {
        folder.write("job.yml", job);
        folder.run("run --file job.yml").exits(2, hint);
    }
}

#[test]
fn a_dry_run_says_which_files_are_not_known_yet() {
    let folder = Folder::new();
    let flow = r#"
- {out: ["parts/*"], command: [touch, parts/1]}
- {each: "parts/*", in: ["{}"], out: ["copy/{/}"], command: [cp, "{}", copy/]}
- {in: ["copy/*"], out: [all], command: [sort, -o, all, "{in}"]}"#;
    folder.write("flow.yml", flow);
    let expected = "touch parts/1\n# for each FILE like parts/* that is made: cp FILE copy/\n\
                    sort -o all 'copy/*'  # the files like copy/* are not known yet\n";
    assert_eq!(folder.run("run --dry-run --file flow.yml").ok().out, expected);
    folder.sh("anagrammer run --file flow.yml; rm all");
    assert!(folder.run("run --resume --dry-run --file flow.yml").ok().out.starts_with("sort -o all copy/1 "));
}
