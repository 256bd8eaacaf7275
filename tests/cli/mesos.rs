//! The crawl on real Mesos, in small, odd and failing clusters.

use crate::support::{Cluster, Folder, QUICK_PINGS, Server, await_that, list};

/// Upsets a long crawl once it is under way, and expects the whole graph all the same.
fn survives(options: &str, upset: impl FnOnce(&mut Cluster)) {
    let mut cluster = Cluster::start(options);
    let folder = Folder::new();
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
    let cluster = Cluster::start("");
    let folder = Folder::new();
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
#[ignore = "long"]
fn executors_ride_out_a_restart_of_their_agent() {
    survives("", |cluster| cluster.restart("agent0"));
}

#[test]
fn a_crawl_rides_out_a_restart_of_the_master() {
    survives(QUICK_PINGS, |cluster| cluster.restart("master0"));
}

#[test]
#[ignore = "long"]
fn a_crawl_rides_out_a_change_of_leader() {
    survives("--masters 3", Cluster::kill_leader);
}

#[test]
fn a_missing_user_is_named_with_the_option_to_pass() {
    let cluster = Cluster::start("");
    let folder = Folder::new();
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
    let cluster = Cluster::start("--resources 'cpus:0.05;mem:512'");
    let folder = Folder::new();
    let mut crawl = folder.start(&format!("listen {}", cluster.master));
    crawl.await_line("Waiting for an offer of 0.1 cpus and 32 MiB; the most on offer has been 0.05 cpus");
    crawl.interrupt();
    crawl.finish().exits(130, "");
    await_that("the framework is gone", || list(&cluster.get("/frameworks")["frameworks"]).is_empty());
}

#[test]
fn phrases_come_in_the_same_order_as_on_this_machine() {
    let mut cluster = Cluster::start("--agents 2");
    let folder = Folder::new();
    let here = folder.run("phrases 'astronomers rule'").ok().out;
    assert!(folder.run(&format!("phrases 'astronomers rule' --master {}", cluster.master)).ok().out == here);
    cluster.assert_left_clean();

    let mut upset = folder.start(&format!("phrases 'astronomers rule' --master {}", cluster.master));
    let first = upset.read_stdout_line();
    cluster.kill_executors("");
    assert!(first + &upset.finish().ok().out == here);
}

#[test]
fn the_mesos_pages_link_to_ours_and_a_sandbox_says_what_happened() {
    let mut cluster = Cluster::start("");
    let folder = Folder::new();
    let server = Server::start(&folder, &format!("--master {}", cluster.master));
    folder.run("submit --wait --name thumbnails -- sh -c 'exit 3' secret").exits(1, "");
    assert_eq!(cluster.frameworks()[0]["webui_url"], format!("http://{}", server.address));
    assert!(cluster.tasks()[0]["name"].as_str().unwrap().ends_with("thumbnails"));
    let stderr = cluster.sh("cat agent0/slaves/*/frameworks/*/executors/*/runs/latest/stderr");
    assert!(stderr.contains(r#"job=1 member=0 cause="exit code 3""#) && !stderr.contains("secret"), "{stderr}");
}

#[test]
fn a_job_that_fits_nowhere_leaves_the_cluster_to_other_frameworks() {
    let cluster = Cluster::start("");
    let options = format!("--master {}", cluster.master);
    let [ours, theirs] = [Folder::new(), Folder::new()];
    let _servers = [Server::start(&ours, &options), Server::start(&theirs, &options)];
    // With a task running they have the larger share, so each offer comes to us first.
    theirs.run("submit --cpus 0.5 -- sleep 1000").ok();
    cluster.await_running("generic");
    ours.run("submit --cpus 64 -- true").ok();
    await_that("we have had an offer", || !list(&ours.ask("agents")).is_empty());
    theirs.run("submit --cpus 0.25 -- true").ok();
    await_that("their job has run", || theirs.ask("show 2")["state"] == "succeeded");
    ours.run("submit --wait -- true").ok();
}

#[test]
fn attributes_that_look_like_numbers_match_as_they_were_written() {
    let cluster = Cluster::start("--agent-flag 'attributes=os:20.10;rack:07'");
    let folder = Folder::new();
    folder.run(&format!("run --master {} --constraint os=20.10 --constraint rack=07 -- true", cluster.master)).ok();
}

#[test]
fn on_many_agents_jobs_bypass_the_master_and_survive_a_restart() {
    let mut cluster = Cluster::start("--agents 8 --resources 'cpus:1;mem:512'");
    let folder = Folder::new();
    let options = format!("--master {}", cluster.master);
    let server = Server::start(&folder, &options);
    folder.run("submit --array 1-8 -- sh -c 'until [ -e @HERE/go ]; do sleep 0.1; done'").ok();
    folder.run("submit --array 1-2000 -- sh -c 'echo {} >>@HERE/ran'").ok();
    let mut await_links = |count: usize| {
        await_that("the executors connect", || {
            let stderr = cluster.sh("cat agent*/slaves/*/frameworks/*/executors/*/runs/latest/stderr 2>&1; true");
            stderr.matches("straight from the scheduler").count() >= count
        })
    };
    await_links(8);
    drop(server);
    let _server = Server::start(&folder, &options);
    await_links(16);
    let relayed = || cluster.get("/metrics/snapshot")["master/messages_executor_to_framework"].as_f64().unwrap();
    let before = relayed();
    folder.write("go", "");
    folder.run("wait 1 2").exits(0, "2008 succeeded");
    assert_eq!((folder.read("ran").lines().count(), relayed() - before < 20.0), (2000, true));
}
