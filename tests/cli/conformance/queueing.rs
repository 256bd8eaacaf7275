//! What runs when: order, retries, dependencies, caps and pauses.

use super::Source;
use crate::support::{await_that, list};

on_sources!([local, workers, mesos, slurm, ssh]: every_cpu_runs_a_member_and_a_misfit_says_why);
on_sources!([local, workers] + long [mesos, slurm, ssh]:
    a_paused_queue_resumes_in_order_under_its_cap,
    failures_are_retried_and_skip_what_comes_after,
    a_new_owner_passes_an_endless_array,
);

fn a_paused_queue_resumes_in_order_under_its_cap(source: &mut Source) {
    let folder = source.serve();
    folder.run("queue slow --cap 1 --pause").ok();
    for (name, options) in
        [("a", "--array 1-2"), ("b", "--cpus 0.5"), ("urgent", "--priority -1"), ("c", "--array 1-2")]
    {
        folder
            .run(&format!(
                "submit --queue slow {options} -- sh -c 'echo {name} >>@HERE/log; sleep 0.05; echo - >>@HERE/log'"
            ))
            .ok();
    }
    assert!(folder.ask("show 1")["waiting"].as_str().unwrap().contains("paused queue slow"));
    folder.run("queue slow --resume").ok();
    folder.run("wait 1 2 3 4").ok();
    assert_eq!(folder.read("log").replace('\n', ""), "urgent-a-a-b-c-c-");
}

fn failures_are_retried_and_skip_what_comes_after(source: &mut Source) {
    let folder = source.serve();
    folder.run("submit --array 1-3 --retries 2 --backoff 0.1 -- sh -c 'echo >>@HERE/ran{}; [ {} != 2 ] || [ -e @HERE/mended ]'").ok();
    folder.run("submit --after 1 -- true").ok();
    folder.run("submit --after last --wait -- true").exits(1, "1 skipped");
    let runs = || [1, 2, 3].map(|n| folder.read(&format!("ran{n}")).len());
    assert_eq!(runs(), [1, 3, 1]);

    folder.write("mended", "");
    folder.run("retry 1").ok();
    folder.run("wait 1 2 3").exits(0, "5 succeeded");
    assert_eq!(runs(), [1, 4, 1]);
    assert_eq!(list(&folder.ask("show 1")["members"][1]["attempts"]).len(), 4);
}

fn every_cpu_runs_a_member_and_a_misfit_says_why(source: &mut Source) {
    let reason = match &source.site {
        Some(site) if site.is_slurm => "Invalid generic resource",
        Some(_) => "1 gpus, and node",
        None => "no agent has enough gpus",
    };
    let folder = source.serve();
    folder.run("submit --gpus 1 -- true").ok();
    folder.run("submit --after 1 -- true").ok();
    folder.run("submit --wait --array 1-2 -- sh -c 'touch @HERE/{}; until [ -e @HERE/1 -a -e @HERE/2 ]; do sleep 0.02; done'").ok();
    let waiting = folder.ask("show 1")["waiting"].to_string();
    assert!(waiting.contains(reason), "{waiting}");
    assert_eq!(folder.ask("show 2")["waiting"], "waiting for job 1 to succeed");
}

fn a_new_owner_passes_an_endless_array(source: &mut Source) {
    let folder = source.serve();
    folder.sh("ANAGRAMMER_OWNER=ann anagrammer submit --array 1-100000000 -- true");
    await_that("members are sent ahead", || folder.ask("jobs")[0]["counts"]["succeeded"].as_u64() > Some(50));
    folder.sh("ANAGRAMMER_OWNER=bob anagrammer submit --wait -- true");
    folder.sh("ANAGRAMMER_OWNER=cy anagrammer submit --wait --mem 200 -- true");
    folder.run("cancel --queue default").exits(0, "Cancelled 1 job");
    folder.run("wait 1").exits(1, "cancelled");
}
