//! The words that a crawl has found, and how they are related.

use std::borrow::Cow;

use anagrammer_proto::words::{Find, NOT_A_WORD};
use petgraph::graph::{NodeIndex, UnGraph};
use rustc_hash::FxHashMap;

/// A word that the crawl has found.
pub struct Word {
    /// In lower case.
    pub text: String,
    /// Whether the word list has it. Only a seed can be missing.
    pub listed: bool,
    /// How many steps it is from the seed.
    pub depth: u32,
    definition: Option<String>,
}

impl Word {
    /// `None` if the crawl was interrupted before the definer answered.
    pub fn definition(&self) -> Option<&str> {
        self.definition
            .as_deref()
            .map(|text| if self.listed && text == NOT_A_WORD { "No definition found" } else { text })
    }
}

/// One related pair. `from` was searched first.
pub(super) struct Relation<'a> {
    pub from: &'a Word,
    pub to: &'a Word,
    /// Whether this is how `to` was found.
    pub discovery: bool,
}

/// The seed is word 0, and the others follow in the order in which they were found.
pub struct WordGraph {
    /// Which words count as related.
    pub find: Find,
    graph: UnGraph<Word, bool>,
    nodes: FxHashMap<String, NodeIndex>,
}

impl WordGraph {
    pub(super) fn new(seed: &str, find: Find) -> WordGraph {
        let mut graph = WordGraph { find, graph: UnGraph::default(), nodes: FxHashMap::default() };
        graph.add(seed, false, 0);
        graph
    }

    fn add(&mut self, text: &str, listed: bool, depth: u32) -> NodeIndex {
        let node = self.graph.add_node(Word { text: text.into(), listed, depth, definition: None });
        self.nodes.insert(text.into(), node);
        node
    }

    /// Takes in a finder's answer. Words must be related in the order in which they were found.
    pub(super) fn relate(&mut self, searched: usize, found: &[Cow<str>], limit: usize) {
        let searched = NodeIndex::new(searched);
        for word in found {
            match self.nodes.get(word.as_ref()).copied() {
                Some(known) if known == searched => self.graph[searched].listed = true,
                Some(known) if known < searched && self.has_listed(known, searched) => {}
                Some(known) => _ = self.graph.add_edge(searched, known, false),
                None if self.word_count() < limit => {
                    let new = self.add(word, true, self.graph[searched].depth + 1);
                    self.graph.add_edge(searched, new, true);
                }
                None => {}
            }
        }
    }

    /// Whether the search for `earlier` must have listed `later`, given that it is listed in return.
    /// Asking the graph would take time in proportion to a word's edges.
    fn has_listed(&self, earlier: NodeIndex, later: NodeIndex) -> bool {
        let letters = |node: NodeIndex| self.graph[node].text.chars().count();
        self.find != Find::Within || letters(earlier) == letters(later)
    }

    pub(super) fn define(&mut self, at: usize, definition: String) {
        self.graph[NodeIndex::new(at)].definition = Some(definition);
    }

    /// The word of this number.
    pub fn word(&self, at: usize) -> &Word {
        &self.graph[NodeIndex::new(at)]
    }

    pub(super) fn earlier_relatives(&self, at: usize) -> Vec<usize> {
        let mut earlier =
            Vec::from_iter(self.graph.neighbors(NodeIndex::new(at)).map(NodeIndex::index).filter(|other| *other < at));
        earlier.sort_unstable();
        earlier
    }

    /// How many words there are, the seed included.
    pub fn word_count(&self) -> usize {
        self.graph.node_count()
    }

    /// The words, in the order found.
    pub fn words(&self) -> impl Iterator<Item = &Word> {
        self.graph.node_weights()
    }

    /// How many pairs of words are related.
    pub fn relation_count(&self) -> usize {
        self.graph.edge_count()
    }

    pub(super) fn relations(&self) -> impl Iterator<Item = Relation<'_>> {
        let edges = self.graph.raw_edges().iter();
        edges.map(|edge| Relation {
            from: &self.graph[edge.source()],
            to: &self.graph[edge.target()],
            discovery: edge.weight,
        })
    }
}
