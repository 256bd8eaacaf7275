//! Workloads as a server's jobs: their steps run on its capacity, and they outlive their client and the server.

use serde_json::Value;

use super::Source;
use crate::support::{Folder, await_that, list};

on_sources!([local, workers, mesos] + long [slurm, ssh]: a_crawl_drains_the_servers_queues_across_a_restart);
on_sources!([local, workers] + long [mesos, slurm, ssh]:
    a_phrase_search_goes_on_after_a_restart,
    a_map_reduce_outlives_its_client_and_the_server,
);
on_sources!([local]:
    a_cancel_stops_the_steps_and_a_retry_starts_afresh,
    only_so_many_drivers_run_at_once,
);

/// The steps of job 1, oldest first.
fn steps(folder: &Folder) -> Vec<Value> {
    let mut steps = Vec::from_iter(list(&folder.ask("jobs")).iter().filter(|job| job["parent"] == 1).cloned());
    steps.sort_by_key(|step| step["id"].as_u64());
    steps
}

fn await_results(folder: &Folder, at_least: u64) {
    await_that("the first step has results", || {
        steps(folder).first().is_some_and(|step| step["counts"]["succeeded"].as_u64() >= Some(at_least))
    });
}

fn a_crawl_drains_the_servers_queues_across_a_restart(source: &mut Source) {
    let folder = source.serve();
    folder.sh("grep -x '[a-z]*' /usr/share/dict/american-english | grep -v x >list");
    folder.run("word 2000 --find step --words list -o alone.json").ok();
    folder.run("queue definer --pause --create").ok();
    let crawl = folder.start("word 2000 --find step --words list --submit -o served.json");
    await_results(folder, 100);
    folder.write("list", "changed\n");

    let folder = source.serve();
    folder.run("queue definer --resume").ok();
    crawl.finish().ok();
    assert!(folder.json("served.json") == folder.json("alone.json"));
    let summary = |step: &Value| format!("{} {} {}", step["queue"], step["state"], step["counts"]["total"]);
    assert_eq!(
        Vec::from_iter(steps(folder).iter().map(summary)),
        [r#""finder" "succeeded" 2000"#, r#""definer" "succeeded" 2000"#]
    );
    // The server's own machine has no capacity, and is no agent, unless the source is that machine.
    let agents = list(&folder.ask("agents")).len();
    assert_eq!(agents, if source.is_local() { 1 } else { 2 });
}

fn a_phrase_search_goes_on_after_a_restart(source: &mut Source) {
    let folder = source.serve();
    let alone = folder.run("phrases 'national public radio' --min-length 5").ok().out;
    folder.run("queue finder --cap 1 --create").ok();
    let search = folder.start("phrases 'national public radio' --min-length 5 --submit");
    await_results(folder, 1);
    folder.run("queue finder --pause").ok();

    let folder = source.serve();
    folder.run("queue finder --resume --cap 0").ok();
    assert!(search.finish().ok().out == alone && !alone.is_empty());
    assert_eq!(steps(folder).len(), 1);
}

fn a_map_reduce_outlives_its_client_and_the_server(source: &mut Source) {
    let folder = source.serve();
    folder.sh("seq 3000 >numbers; echo from a pipe >piped");
    // The last mapper waits at a gate, and the others note their first lines.
    let map = "tee lines.$$; if grep -q pipe lines.$$; then until [ -e @HERE/gate ]; do sleep 0.05; done; \
        else head -n1 lines.$$ >>@HERE/ran; fi";
    let map = map.replace("@HERE", folder.path("").to_str().unwrap());
    let mut client = folder.start_shell(&format!(
        "exec anagrammer mapreduce --submit --split 5K --map '{map}' --reduce cat --reducers 2 -o out numbers - <piped"
    ));
    let succeeded = || steps(folder).iter().filter(|step| step["state"] == "succeeded").count();
    await_that("all but one of the mappers are done", || succeeded() >= 2 && succeeded() + 1 == steps(folder).len());
    client.kill();
    folder.sh("rm -r .anagrammer-scratch-*");

    let folder = source.serve();
    folder.write("gate", "");
    folder.run("wait 1").ok();
    assert_eq!(folder.sh("sort out/part-0000[01]"), folder.sh("sort numbers piped"));
    assert_eq!(folder.sh("grep -cx 1 ran"), "1\n", "a mapper that was done ran again");
    await_that("the mappers' output is removed", || {
        folder.sh(&format!("find {} -name 'run-*'", folder.state().display())).is_empty()
    });
}

fn a_cancel_stops_the_steps_and_a_retry_starts_afresh(source: &mut Source) {
    let folder = source.serve();
    folder.write("list", "silent\n");
    folder.write("job.yml", "kind: crawl\nspec: {word: listen, words: list}\n");
    folder.run("queue definer --pause --create").ok();
    folder.run("submit --file job.yml").ok();
    await_results(folder, 2);
    folder.run("cancel 1").ok();
    folder.run("wait 1 3").exits(1, "cancelled");

    folder.write("list", "silent\ntinsel\n");
    folder.run("queue definer --resume").ok();
    folder.run("retry 1").ok();
    folder.run("wait 1").ok();
    assert_eq!(folder.ask("show 1")["value"]["words"], 3);
}

fn only_so_many_drivers_run_at_once(source: &mut Source) {
    let folder = source.serve();
    folder.write("jobs.yml", "- {kind: phrases, spec: {text: art}}\n".repeat(17));
    folder.run("queue finder --pause --create").ok();
    folder.run("submit --file jobs.yml").ok();
    await_that("16 drivers run", || folder.ask("show 16")["state"] == "running");
    let last = folder.ask("show 17");
    assert!(last["state"] == "queued" && last["waiting"].as_str().unwrap().contains("drivers"), "{last}");
    folder.run("queue finder --resume").ok();
    folder.run("wait 17").ok();
}
