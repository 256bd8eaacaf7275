//! The crawl's command line, files and messages.

use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::support::{Folder, Running, Server, list};

fn laid_out(folder: &Folder) -> Value {
    let drawn = Command::new("dot")
        .arg("-Tjson")
        .arg(folder.path("result.dot"))
        .output()
        .expect("Graphviz is missing: use tools/test");
    assert!(drawn.status.success() && drawn.stderr.is_empty(), "{}", String::from_utf8_lossy(&drawn.stderr));
    serde_json::from_slice(&drawn.stdout).unwrap()
}

#[test]
fn graphviz_draws_every_word_without_overlap() {
    let folder = Folder::new();
    for limit in [5, 42, 200] {
        folder.run(&format!("word {limit} --find step")).ok();
        let number = |text: &str| text.parse::<f64>().unwrap();
        let boxes: Vec<_> = list(&laid_out(&folder)["objects"])
            .iter()
            .map(|node| {
                let (x, y) = node["pos"].as_str().unwrap().split_once(',').unwrap();
                let half = |side: &str| number(node[side].as_str().unwrap()) * 36.0;
                (number(x), number(y), half("width"), half("height"))
            })
            .collect();
        assert_eq!(boxes.len(), limit);
        for (at, a) in boxes.iter().enumerate() {
            assert!(boxes[..at].iter().all(|b| (a.0 - b.0).abs() >= a.2 + b.2 || (a.1 - b.1).abs() >= a.3 + b.3));
        }
    }
}

#[test]
fn markup_in_words_stays_text() {
    let folder = Folder::new();
    let words = [r#""<b>&\n]"#, r#"<b>&"]n\"#, r#"\"n]&<b>"#];
    folder.write("list.txt", words.join("\n"));
    folder.run(&format!("'{}' --words list.txt", words[0])).ok();
    let graph = laid_out(&folder);
    let shown = list(&graph["objects"])
        .iter()
        .map(|node| list(&node["_ldraw_"]).iter().find_map(|op| op["text"].as_str()).unwrap());
    assert_eq!(shown.collect::<Vec<_>>(), words);
    assert_eq!(list(&graph["edges"]).len(), 3);
}

#[test]
fn a_picture_comes_from_graphviz() {
    let folder = Folder::new();
    folder.run("listen -o words.SVG").ok();
    assert!(folder.read("words.SVG").contains(">tinsel</text>"));
}

#[test]
fn a_summary_that_cannot_be_written_is_a_failure() {
    assert!(Folder::new().sh("anagrammer listen 2>&1 >/dev/full || echo status $?").ends_with("status 1\n"));
}

#[test]
fn hints_come_when_they_help() {
    let folder = Folder::new();
    folder.run("word").exits(0, "--find within");
    folder.run("job").exits(0, "`anagrammer jobs`");
    assert!(!folder.run("listen").ok().err.contains("--find"));
}

#[test]
fn what_was_meant_as_a_command_is_refused_and_not_crawled() {
    let folder = Folder::new();
    folder.write("result.dot", "old");
    for (arguments, word, command) in [
        ("kill 7", "kill", "cancel"),
        ("kill -9 --all", "kill", "cancel"),
        ("STOP 7", "stop", "cancel"),
        ("status", "status", "jobs"),
        ("stauts --json", "stauts", "jobs"),
        ("server", "server", "serve"),
        ("cancle 7", "cancle", "cancel"),
        ("mapred", "mapred", "mapreduce"),
        ("job 7", "job", "jobs"),
        ("--state elsewhere jobs", "jobs", "jobs"),
    ] {
        let ran = folder.run(arguments).exits(2, &format!("`anagrammer {command}"));
        assert!(ran.err.contains(&format!("`anagrammer crawl {word}`")), "{}", ran.err);
    }
    assert_eq!(folder.read("result.dot"), "old");
    for crawl in ["crawl stop", "stop local", "stop --master local", "stop --find exact", "tops", "opst"] {
        assert!(folder.run(crawl).ok().out.contains("\npots "), "{crawl}");
    }
}

#[test]
fn a_hunspell_dictionary_travels_with_its_affixes() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("en.dic", "3\ninlet/S\nlisten/S po:verb\nsilent\n");
    folder.write("en.aff", "SET UTF-8\nSFX S Y 1\nSFX S 0 s .\n");
    folder.run("listen --words en.dic --submit -o found.json").ok();
    let graph = folder.json("found.json");
    assert_eq!(Vec::from_iter(list(&graph["nodes"]).iter().map(|node| &node["word"])), ["listen", "inlets", "silent"]);
}

#[test]
fn a_commands_name_is_a_word_when_a_master_follows() {
    assert!(Folder::new().run("crawl local 1").ok().out.starts_with("crawl "));
    assert!(Folder::new().run("show local").exits(0, "`anagrammer show -- local`").out.starts_with("show "));
}

#[test]
fn a_command_that_cannot_be_a_crawl_may_name_something_local() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.run("submit --wait --name local -- true").ok();
    assert_eq!(folder.ask("show local")["state"], "succeeded");
}

#[test]
fn without_wordnet_it_runs_on_synonyms_and_says_so_once() {
    let folder = Folder::new();
    let ran = Running::start(folder.command("listen").env("WNSEARCHDIR", folder.path("none"))).finish().ok();
    assert_eq!(ran.err.matches("wordnet-base").count(), 1);
    assert!(ran.out.contains("like hear"));
}

#[test]
fn bad_input_is_named_and_leaves_the_old_file_alone() {
    let folder = Folder::new();
    folder.write("result.dot", "old");
    for (arguments, named) in [
        ("listen local many", "\"many\""),
        ("listen -3", "\"-3\""),
        ("listen 4.5", "\"4.5\""),
        ("listen nowhere 5", "\"nowhere\""),
        ("listen --words missing.txt", "missing.txt"),
        ("listen --wordnet missing", "index.noun"),
        ("listen -o missing/out.dot", "missing/out.dot"),
        ("' '", "empty"),
    ] {
        folder.run(arguments).exits(2, named);
    }
    assert_eq!(folder.read("result.dot"), "old");
}

#[test]
fn a_master_that_is_silent_or_absent_is_named() {
    let folder = Folder::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let absent = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    folder.write("result.dot", "old");
    let crawls =
        [silent.local_addr().unwrap(), absent].map(|address| (folder.start(&format!("listen {address}")), address));
    for (crawl, address) in crawls {
        crawl.finish().exits(1, &address.to_string());
    }
    assert_eq!(folder.read("result.dot"), "old");
}
