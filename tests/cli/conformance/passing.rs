//! Files pass from step to step through the server, with no shared disk.

use super::Source;
use crate::support::{Folder, await_that};

on_sources!([local, workers, mesos, ssh] + long [slurm]: files_of_every_size_pass_between_steps);
on_sources!([local, workers] + long [mesos, slurm, ssh]: a_wildcard_step_feeds_the_next_across_a_kill);

fn files_of_every_size_pass_between_steps(source: &mut Source) {
    let options = source.run_options();
    source.hide_folder();
    let folder = &source.folder;
    // These travel with the result, in the database, in a bundle and as a stream.
    folder.sh("mkdir raw twice; for n in 0 9 5000 99000 700000; do seq 200000 | head -c $n >raw/$n; done
        echo stale >twice/9; touch -d tomorrow twice/9");
    folder.write(
        "flow.yml",
        r#"
- {name: twice, each: raw/*, in: ["{}"], out: ["twice/{/}"], command: [sh, -c, "cat {} {} >twice/{/}"]}
- {name: split, in: [twice/700000], out: [lines/*], command: [sh, -c, "head -300 {in} | split -l 1 - lines/"]}
- {name: total, in: [twice/*, lines/*], out: [total], command: [sh, -c, "cat {in} | cksum >total"]}
"#,
    );
    folder.run(&format!("run {options} --fresh --file flow.yml")).ok();
    assert_eq!(folder.read("total"), folder.sh("(for f in raw/*; do cat $f $f; done; seq 300) | cksum"));
    assert_eq!(folder.sh("cat lines/* | wc -l; cat twice/9 | wc -c"), "300\n18\n");
}

fn await_successes(folder: &Folder, job: &str, count: u32) {
    let has_them = || folder.ask(&format!("show {job}"))["counts"]["succeeded"] == count;
    await_that(&format!("{count} members of {job} have succeeded"), has_them);
}

fn a_wildcard_step_feeds_the_next_across_a_kill(source: &mut Source) {
    let gate = Folder::new();
    source.hide_folder();
    let folder = source.serve();
    let flow = r#"
- name: cut
  array: 1-2
  out: ["parts/{}-*"]
  command: [sh, -c, "until [ {} = 1 -o -e GATE ]; do sleep 0.02; done; seq {} 3 | split -l 1 - parts/{}-"]
- {name: double, each: parts/*, in: ["{}"], out: ["doubled/{/}"], command: [sh, -c, "cat {} {} >doubled/{/}"]}
- {name: join, in: [doubled/*], out: [all], command: [sh, -c, "cat {in} | xargs >all"]}
"#;
    folder.write("flow.yml", flow.replace("GATE", gate.path("open").to_str().unwrap()));
    folder.run("submit --file flow.yml").ok();
    await_successes(folder, "double", 3);

    let folder = source.serve();
    gate.write("open", "");
    folder.run("wait cut double join").ok();
    assert_eq!(folder.ask("show double")["counts"]["total"], 5);
    if !source.is_here() {
        source.folder.run("fetch join").ok();
    }
    assert_eq!(source.folder.read("all"), "1 1 2 2 3 3 2 2 3 3\n");
}
