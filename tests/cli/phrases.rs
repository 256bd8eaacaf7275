//! `anagrammer phrases`, beside Debian's `an`.

use crate::support::{Folder, Server, await_that};

/// Neither the order of the lines nor that of a line's words is part of the answer.
fn combinations(text: &str) -> Vec<Vec<&str>> {
    let mut lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    lines.iter_mut().for_each(|words| words.sort_unstable());
    lines.sort_unstable();
    lines
}

#[test]
fn the_answers_are_those_of_an() {
    let folder = Folder::new();
    folder.sh("grep -x '[a-z]*' /usr/share/dict/american-english >list");
    for (phrase, ours, theirs) in [
        ("Dirty room!", "", ""),
        ("astronomers", "", ""),
        ("banana bandana", "--min-length 2", "-m 2"),
        ("eleven plus two", "--max-words 3", "-l 3"),
        ("a decimal point", "--max-words 4 --min-length 3", "-l 4 -m 3"),
        ("the morse code", "--containing dots --max-words 2", "-c dots -l 2"),
    ] {
        let arguments = format!("phrases '{phrase}' --words list {ours}");
        let found = folder.run(&arguments).ok().out;
        let expected = folder.sh(&format!("/usr/games/an -d list {theirs} '{phrase}'"));
        assert!(!found.is_empty() && combinations(&found) == combinations(&expected), "{phrase}");
        assert_eq!(folder.run(&format!("{arguments} --count")).ok().out, format!("{}\n", found.lines().count()));
    }
}

#[test]
fn a_reader_that_stops_ends_a_search_that_would_not() {
    let folder = Folder::new();
    let phrase = "the quick brown fox jumps over the lazy dog again and again";
    assert_eq!(folder.sh(&format!("bash -o pipefail -c \"anagrammer phrases '{phrase}' | head -n 3 | wc -l\"")), "3\n");
}

#[test]
fn bad_input_is_refused_by_name() {
    let folder = Folder::new();
    folder.run("phrases '12 !'").exits(2, "no letters");
    folder.run("phrases 'dirty room' --containing mops").exits(2, "lacks the p");
    folder.run("phrases room --words absent").exits(2, "absent");
    folder.run(&format!("phrases {}", "abcdefghijklmnopqrstuvwxyz".repeat(20))).exits(2, "too long");
}

#[test]
fn a_server_gives_the_same_phrases_and_graph() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    folder.write("list", "dirty\nroom\nmoor\ndormitory");
    let phrases = |options: &str| folder.run(&format!("phrases 'dirty room' --words list {options}")).ok().out;
    assert_eq!((phrases("--submit"), phrases("").lines().count()), (phrases(""), 3));
    folder.run("listen 30 --find step --submit -o there.json").ok();
    folder.run("listen 30 --find step -o here.json").ok();
    assert_eq!(folder.read("there.json"), folder.read("here.json"));
}

#[test]
fn an_interrupt_cancels_a_submitted_search() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    let search = folder.start("phrases 'the quick brown fox jumps over the lazy dog again and again' --count --submit");
    await_that("it runs", || folder.ask("jobs")[0]["state"] == "running");
    search.interrupt();
    search.finish().exits(130, "");
    assert_eq!(folder.ask("show 1")["state"], "cancelled");
}

#[test]
fn a_list_from_a_pipe_travels_to_the_server() {
    let folder = Folder::new();
    let _server = Server::start(&folder, "");
    assert_eq!(folder.sh("printf 'rat\\ntar\\n' | anagrammer phrases art --words /dev/stdin --submit"), "rat\ntar\n");
    folder.sh("printf 'rat\\ntar\\n' | anagrammer crawl art --words /dev/stdin --submit -o graph.json");
    assert_eq!(
        folder.json("graph.json")["nodes"][1]["definition"],
        "(n.) any of various long-tailed rodents similar to but larger than a mouse"
    );
}
