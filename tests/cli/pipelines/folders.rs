//! `FolderReader`.

use std::io::Write;

use crate::support::{Folder, Server, await_that};

const COUNTING: &str = "collectionreader: {class: FolderReader, folders: files, settle: 50ms}\nannotators: [regex.Email]\nconsumers: [EntityCount]";

#[test]
fn it_keeps_watching_and_waits_for_writers() {
    let folder = Folder::new();
    folder.write_settled("files/binary", b"\x00\x01");
    folder.write("one.yml", COUNTING);
    let mut slow = std::fs::File::create(folder.path("files/0 slow.txt")).unwrap();
    write!(slow, "a@example.org ").unwrap();
    slow.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    let mut running = folder.start("pipeline one.yml");
    running.await_line("line 1 is not text");
    folder.write("files/new/later.txt", "");
    await_that("the later file is read", || !folder.counted().is_empty());
    write!(slow, "b@example.org").unwrap();
    drop(slow);
    await_that("the slow file is read", || folder.counted().len() == 2);
    assert!(folder.read("entityCount.tsv").ends_with("slow.txt\t2\n"));
    folder.write("files/new/later.txt", "c@example.org");
    await_that("the empty file is read once it has text", || folder.counted().len() == 3);
    running.interrupt();
    running.finish().exits(130, "");
    folder.run("pipeline one.yml --until-idle").exits(1, "1 skipped");
}

#[test]
fn links_that_lead_nowhere_or_in_a_circle_are_reported() {
    let folder = Folder::new();
    folder.write_documents(0..1);
    folder.write("one.yml", COUNTING);
    folder.sh("ln -s . files/circle; ln -s missing files/nowhere; ln -s self files/self");
    folder.run("pipeline one.yml --until-idle").exits(1, "1 document\n3 skipped");
}

#[test]
fn a_killed_server_neither_skips_nor_repeats() {
    for through_memory in [false, true] {
        let folder = Folder::new();
        folder.write_documents(0..3000);
        folder.write_pipelines("Memory", "", "annotators: [{class: Program, command: cat}]\nconsumers: [EntityCount]");
        if !through_memory {
            folder.write("processor.yml", COUNTING.replace("regex.Email", "{class: Program, command: cat}"));
            folder.write("config.yml", "pipelines: [{file: processor.yml, multiplicity: 3}]");
        }
        let mut server = Server::start(&folder, "");
        folder.run("pipeline config.yml --submit").ok();
        for batch in 1..4 {
            let before = folder.counted().len();
            folder.write_documents(3000 * batch..3000 * (batch + 1));
            await_that("more is read", || folder.counted().len() > before);
            drop(server);
            server = Server::start(&folder, "");
        }
        await_that("all are read", || folder.distinct() == 12_000);
        assert_eq!(folder.counted().len(), 12_000);
        let total = || folder.ask("show 1")["pipeline"]["documents"].as_u64().unwrap();
        await_that("all are in the total", || total() >= 12_000);
        assert_eq!(total(), 12_000);
    }
}

#[test]
fn a_frozen_copys_files_go_to_another_and_are_not_written_twice() {
    let folder = Folder::new();
    folder.write_documents(0..20);
    let freeze_once = "if mkdir once 2>/dev/null; then echo $PPID >frozen; kill -STOP $PPID; fi";
    folder.write("freeze.sh", format!(r#"while read -r line; do {freeze_once}; printf '%s\n' "$line"; done"#));
    folder.write("one.yml", COUNTING.replace("regex.Email", "{class: Program, command: [sh, freeze.sh]}"));
    folder.write("config.yml", "pipelines: [{file: one.yml, multiplicity: 2}]");
    let running = folder.start("pipeline config.yml --until-idle");
    await_that("the other copy has done them all", || folder.distinct() == 20);
    folder.sh("kill -CONT $(cat frozen)");
    running.finish().exits(0, "20 documents");
    assert_eq!(folder.counted().len(), 20);
}
