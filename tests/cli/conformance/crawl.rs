//! The crawl, wherever it runs.

use serde_json::{Value, json};

use super::Source;
use crate::support::{await_that, list};

on_sources!([local, mesos, slurm, ssh]: finds_and_defines_anagrams);
on_sources!([local] + long [mesos, slurm, ssh]:
    each_relation_has_its_own_graph,
    a_limit_keeps_the_first_words,
);
on_sources!([local, mesos]: an_interrupt_keeps_what_is_known);

impl Source {
    fn crawl(&self, arguments: &str) -> Value {
        self.folder.run(&format!("{arguments} {} -o out.json", self.options())).ok();
        self.folder.json("out.json")
    }
}

fn words(graph: &Value) -> Vec<&str> {
    list(&graph["nodes"]).iter().map(|node| node["word"].as_str().unwrap()).collect()
}

fn finds_and_defines_anagrams(source: &mut Source) {
    let graph = source.crawl("Listen");
    assert_eq!(words(&graph), ["listen", "enlist", "inlets", "silent", "tinsel"]);
    assert_eq!(graph["nodes"][0]["definition"], "(v.) hear with intention");
    assert_eq!(list(&graph["edges"]).len(), 10);

    let graph = source.crawl("nelsit");
    assert_eq!(graph["nodes"][0], json!({"word": "nelsit", "definition": "Not a real word", "depth": 0}));
    assert_eq!(list(&graph["edges"]).len(), 15);
}

fn each_relation_has_its_own_graph(source: &mut Source) {
    source.folder.write("list.txt", "да\nад\nдар\nрад\nрада\nа\nкот\n");
    let edges = |find: &str| {
        let graph = source.crawl(&format!("дар --words list.txt --find {find}"));
        list(&graph["edges"])
            .iter()
            .map(|edge| format!("{}-{}", edge[0], edge[1]).replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(edges("exact"), "дар-рад");
    assert_eq!(edges("within"), "дар-а дар-ад дар-да дар-рад ад-а ад-да да-а рад-а рад-ад рад-да");
    assert_eq!(edges("step"), "дар-ад дар-да дар-рад дар-рада ад-а ад-да ад-рад да-а да-рад рад-рада");
}

fn a_limit_keeps_the_first_words(source: &mut Source) {
    let whole = source.crawl("word --find step");
    let part = source.crawl("word 3000 --find step");
    assert!(words(&whole).len() > 34_000);
    assert_eq!(list(&part["nodes"]), &list(&whole["nodes"])[..3000]);

    source.folder.run("word --find step -o here.json").ok();
    assert!(whole == source.folder.json("here.json"), "the graph depends on where or when it was crawled");
}

fn an_interrupt_keeps_what_is_known(source: &mut Source) {
    let all = source.folder.write_big_list();
    let crawl = source.folder.start(&format!("a {} --find step --words big.txt -o out.json", source.master()));
    match &source.cluster {
        Some(cluster) => cluster.await_running("finder"),
        None => await_that("the executors run", || {
            std::fs::read_dir(format!("/proc/{}/task", crawl.id())).unwrap().count() > 5
        }),
    }
    crawl.interrupt();
    crawl.finish().exits(130, "Interrupted");
    assert!((1..all).contains(&words(&source.folder.json("out.json")).len()));
}
