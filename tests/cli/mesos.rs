//! The crawl on real Mesos, in small, odd and failing clusters.

use crate::support::{Cluster, Folder, QUICK_PINGS, await_that, list};

/// Upsets a long crawl once it is under way, and expects the whole graph all the same.
fn survives(options: &str, upset: impl FnOnce(&mut Cluster)) {
    let (mut cluster, folder) = (Cluster::start(options), Folder::new());
    let all = folder.write_big_list();
    let crawl = folder.start(&format!("a {} --find step --words big.txt -o out.json", cluster.master));
    cluster.await_running("finder");
    cluster.await_running("definer");
    upset(&mut cluster);
    assert!(!folder.path("out.json").exists(), "the crawl was over before the fault");
    assert!(crawl.finish().ok().out.contains(&format!("Wrote {all} words")));
    assert!(!folder.read("out.json").contains("null"), "a word has no definition");
}

#[test]
fn tasks_and_executors_have_the_names_that_operators_know() {
    let (cluster, folder) = (Cluster::start(""), Folder::new());
    folder.run(&format!("listen {} 42", cluster.master)).ok();
    cluster.assert_left_clean();
    let tasks = cluster.tasks();
    for (id, executor) in [("00000-fndr", "anagram-finder."), ("00001-rndr", "definer-executor.")] {
        let task = tasks.iter().find(|task| task["id"] == id).expect(id);
        assert!(task["executor_id"].as_str().unwrap().starts_with(executor));
        assert_eq!((&task["resources"]["cpus"], &task["resources"]["mem"]), (&0.1.into(), &32.0.into()));
        assert!(list(&task["statuses"]).iter().all(|status| status["timestamp"].as_f64().unwrap() > 1e9));
    }
    assert_eq!(cluster.get("/frameworks")["completed_frameworks"][0]["name"], "anagrammer");
}

#[test]
fn both_queues_drain_on_the_smallest_agents() {
    for resources in ["cpus:1;mem:1024", "cpus:0.2;mem:64", "cpus:0.1;mem:128"] {
        let cluster = Cluster::start(&format!("--resources '{resources}'"));
        assert!(Folder::new().run(&format!("word {} 500 --find step", cluster.master)).ok().out.contains("500 words"));
        cluster.assert_left_clean();
    }
}

#[test]
fn killed_executors_have_their_words_run_again() {
    survives("", |cluster| cluster.kill_executors(""));
}

#[test]
fn executors_ride_out_a_restart_of_their_agent() {
    survives("", |cluster| cluster.restart("agent0"));
}

#[test]
fn a_crawl_rides_out_a_restart_of_the_master() {
    survives(QUICK_PINGS, |cluster| cluster.restart("master0"));
}

#[test]
fn a_crawl_rides_out_a_change_of_leader() {
    survives("--masters 3", Cluster::kill_leader);
}

#[test]
fn a_missing_user_is_named_with_the_option_to_pass() {
    let (cluster, folder) = (Cluster::start(""), Folder::new());
    let ran = folder.run(&format!("listen {} --user no-such-user", cluster.master)).exits(1, "pass --user");
    assert!(ran.err.contains("\"no-such-user\"") && !folder.path("result.dot").exists());
}

#[test]
fn an_executor_that_cannot_be_fetched_gets_five_attempts() {
    let cluster = Cluster::start("");
    Folder::new()
        .run(&format!("listen {0} --executor-uri http://{0}/missing", cluster.master))
        .exits(1, "after 5 attempts");
    let attempts =
        |kind: &str| cluster.tasks().iter().filter(|task| task["id"].as_str().unwrap().ends_with(kind)).count();
    assert_eq!(attempts("fndr").max(attempts("rndr")), 5);
}

#[test]
fn a_cluster_with_nothing_usable_is_explained() {
    let (cluster, folder) = (Cluster::start("--resources 'cpus:0.05;mem:512'"), Folder::new());
    let mut crawl = folder.start(&format!("listen {}", cluster.master));
    crawl.await_line("Waiting for an offer of 0.1 cpus and 32 MiB; the most on offer has been 0.05 cpus");
    crawl.interrupt();
    crawl.finish().exits(130, "");
    await_that("the framework is gone", || list(&cluster.get("/frameworks")["frameworks"]).is_empty());
}
