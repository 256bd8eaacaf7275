//! Writes a crawl's graph as data.

use std::io::{self, Write};

use anagrammer_proto::words::Find;
use serde::Serialize;

use super::WordGraph;

#[derive(Serialize)]
struct Document<'a> {
    seed: &'a str,
    find: Find,
    nodes: Vec<Node<'a>>,
    edges: Vec<[&'a str; 2]>,
}

#[derive(Serialize)]
struct Node<'a> {
    word: &'a str,
    definition: Option<&'a str>,
    depth: u32,
}

impl WordGraph {
    pub(super) fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let document = Document {
            seed: &self.word(0).text,
            find: self.find,
            nodes: self
                .words()
                .map(|word| Node { word: &word.text, definition: word.definition(), depth: word.depth })
                .collect(),
            edges: self.relations().map(|relation| [relation.from.text.as_str(), &relation.to.text]).collect(),
        };
        serde_json::to_writer(&mut *out, &document)?;
        writeln!(out)
    }
}
