//! Pipelines under `serve` and on Mesos.

use crate::support::{Broker, Cluster, Folder, Server, await_that, list};

#[test]
fn a_server_lists_rescales_measures_and_cancels() {
    let folder = Folder::new();
    let broker = Broker::start("Redis");
    let server = Server::start(&folder, "");
    folder.write_documents(0..300);
    folder.write_pipelines(
        "Redis",
        &format!("{}redis.user: default\nredis.pass: sesame", broker.keys()),
        "annotators: [regex.Email]\nconsumers: [EntityCount, print.Entities]",
    );
    assert_eq!(folder.run("pipeline config.yml --submit").ok().out, "1\n2\n");
    let show = || folder.ask("show receiver");
    await_that("all are counted", || show()["pipeline"]["documents"] == 300 && show()["pipeline"]["queue_depth"] == 0);
    assert!(!show().to_string().contains("sesame"));
    let metrics = server.text("GET /metrics", "").1;
    assert!(
        metrics.contains("pipeline_documents_total{job_id=\"1\",pipeline=\"receiver\"} 300")
            && metrics.contains("pipeline_documents_per_second{"),
        "{metrics}"
    );
    let (_, running) = server.call("GET /api/v1/pipelines", "");
    let (_, document) = server.call("GET /api/v1/openapi.json", "");
    let described = &document["components"]["schemas"]["JobView"]["properties"]["pipeline"]["properties"];
    assert_eq!(list(&running).len(), 2);
    assert!(running[0]["pipeline"].as_object().unwrap().keys().eq(described.as_object().unwrap().keys()));
    for copies in [1, 4] {
        folder.run(&format!("scale receiver {copies}")).ok();
        await_that("the copies have come or gone", || {
            show()["counts"]["running"] == copies && show()["counts"]["queued"] == 0
        });
        folder.write_documents(folder.distinct()..folder.distinct() + 100);
        await_that("they work", || folder.distinct() == if copies == 1 { 400 } else { 500 });
    }
    folder.run("submit --wait -- true").ok();
    folder.run("scale last 2").exits(2, "not a pipeline");
    folder.run("cancel receiver sender").ok();
    folder.run("wait receiver sender").exits(1, "5 cancelled");
    assert_eq!((folder.run("logs receiver").out.matches("Value:").count(), list(&folder.ask("jobs")).len()), (500, 3));
}

#[test]
fn on_mesos_folders_and_output_stay_here_and_a_lost_copy_comes_back() {
    let folder = Folder::new();
    let broker = Broker::start("Redis");
    let mut cluster = Cluster::start("--agents 2");
    cluster.sh(&format!("mount -t tmpfs -o ro none {}", folder.path("").display()));
    folder.write_documents(0..50);
    folder.write("terms.txt", "soon");
    folder.write("pass.sh", "exec cat");
    let stages = "annotators: [{class: gazetteer.File, fileName: terms.txt}, {class: Program, command: sh pass.sh}]\nconsumers: [EntityCount, print.Entities, Html5]";
    folder.write_pipelines("Redis", &broker.keys(), stages);
    let running = folder.start(&format!("pipeline config.yml --master {}", cluster.master));
    await_that("the first are counted", || folder.distinct() == 50);
    assert_eq!(cluster.tasks().iter().filter(|task| task["state"] == "TASK_RUNNING").count(), 4);
    cluster.kill_executors("generic");
    folder.write_documents(50..100);
    await_that("the others are counted", || folder.distinct() == 100);
    running.interrupt();
    assert!(running.finish().exits(130, "").out.contains("Value: soon"));
    assert_eq!(folder.sh("ls html | wc -l"), "100\n");
}

#[test]
fn a_loopback_broker_is_refused_for_agents_elsewhere() {
    let folder = Folder::new();
    let mut cluster = Cluster::start("--apart");
    folder.write_documents(0..1);
    folder.write_pipelines("Redis", "", "");
    let broker = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/broker");
    let program = env!("CARGO_BIN_EXE_anagrammer");
    let here = folder.path("");
    let said = cluster.sh(&format!(
        "cd {}; {broker} redis . 6379 >/dev/null & until redis-cli ping >/dev/null 2>&1; do sleep 0.01; done
        ! XDG_STATE_HOME=$PWD {program} pipeline config.yml --until-idle --master $MESOS_MASTER 2>&1",
        here.display()
    ));
    assert!(said.contains("redis.host is localhost, a loopback address"), "{said}");
}
