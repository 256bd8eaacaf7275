//! A pipeline's totals and its copies, through restarts and scaling.

use crate::support::{Broker, Folder, Server, await_that};

#[test]
fn a_copy_that_outlives_its_server_is_not_counted_again() {
    let broker = Broker::start("Redis");
    let folder = Folder::new();
    let mut server = Server::start(&folder, "--capacity 0");
    let _worker = server.worker(&folder, "");
    folder.write_documents(0..5);
    let stages = "annotators: [{class: Program, command: [sed, -u, /user0@/Q3]}]\nconsumers: [EntityCount]";
    folder.write_pipelines("Redis", &broker.keys(), stages);
    folder.run("pipeline config.yml --submit").ok();
    let total = |job: &str, of: &str| folder.ask(&format!("show {job}"))["pipeline"][of].as_u64().unwrap();
    for written in 5..8 {
        await_that("all are counted", || {
            folder.distinct() as u64 == written - 1
                && total("sender", "documents") >= written
                && total("receiver", "documents") >= written - 1
                && total("receiver", "dead_letters") >= 1
        });
        assert_eq!(total("sender", "documents"), written);
        assert_eq!([total("receiver", "documents"), total("receiver", "dead_letters")], [written - 1, 1]);
        let options = format!("serve --capacity 0 --port {}", server.port());
        drop(server);
        server = Server::start_as(&folder, &options);
        folder.write_documents(written as usize..written as usize + 1);
    }
}

#[test]
fn scaling_down_drops_the_copies_that_wait_also_after_a_restart() {
    let folder = Folder::new();
    folder.write_documents(0..1);
    folder.write("note.sh", "echo $$ >>started; exec cat");
    folder.write("one.yml", "collectionreader: {class: FolderReader, folders: files}\nannotators: [{class: Program, command: [sh, note.sh]}]\nconsumers: [EntityCount]");
    let server = Server::start(&folder, "--capacity 1");
    folder.run("pipeline one.yml --submit --cpus 0.9").ok();
    await_that("it works", || folder.distinct() == 1);
    folder.run("scale one 3").ok();
    folder.run("scale one 1").ok();
    assert_eq!(folder.ask("show one")["counts"]["queued"], 0);
    // A copy that is told to end does so within a batch or two.
    for number in 1..6 {
        folder.write_documents(number..number + 1);
        await_that("it still works", || folder.distinct() == number + 1);
    }
    assert_eq!(folder.read("started").lines().count(), 1);
    drop(server);
    let _server = Server::start(&folder, "--capacity 4");
    await_that("only one copy is left", || {
        let counts = &folder.ask("show one")["counts"];
        counts["running"] == 1 && counts["queued"] == 0
    });
    assert_eq!(folder.ask("show one")["pipeline"]["copies"], 1);
}
