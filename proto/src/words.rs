//! The specs and results of finder and definer jobs. A member's item is its word.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::resources::Resources;

/// What one word job takes.
pub const WORD_JOB: Resources = Resources::new(0.1, 32.0, 0.0);

/// What a branch of a phrase's search takes. Unlike a word, it keeps a core busy.
pub const PHRASE_JOB: Resources = Resources::new(1.0, 128.0, 0.0);

/// The definition of a word that the dictionary lacks. It is an answer like any other.
pub const NOT_A_WORD: &str = "Not a real word";

/// The spec of a finder's job.
#[derive(Debug, Serialize, Deserialize)]
pub struct FinderSpec {
    /// What to look for.
    pub query: Query,
    /// The hash of a word list among the job's files. Without one, the finder uses the list that it started with.
    pub words: Option<String>,
}

/// What a finder looks for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Query {
    /// The words that are related to each member's word.
    Related(Find),
    /// A phrase's anagrams. Each member's item is a [`Branch`] of the search, in JSON.
    Phrases(PhraseQuery),
}

/// The spec of a definer's job.
#[derive(Debug, Serialize, Deserialize)]
pub struct DefinerSpec {
    /// The hash of a glossary among the job's files. Without one, the definer uses what it started with.
    pub glossary: Option<String>,
}

/// Which words count as related.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Find {
    /// The same letters.
    #[default]
    Exact,
    /// Some or all of the letters.
    Within,
    /// The same letters, or one more or one fewer.
    Step,
}

/// A finder's result. The fields here and below stand in alphabetical order, and so do the keys on the wire.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Anagrams<'a> {
    /// In alphabetical order, with the word itself if it is listed.
    pub anagrams: Vec<Cow<'a, str>>,
    /// The Mesos task that ran it.
    #[serde(borrow)]
    pub task_id: Cow<'a, str>,
    /// The member's word.
    #[serde(borrow)]
    pub word: Cow<'a, str>,
}

/// A definer's result.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition<'a> {
    /// Its commonest sense, or [`NOT_A_WORD`].
    pub definition: Cow<'a, str>,
    /// The Mesos task that ran it.
    #[serde(borrow)]
    pub task_id: Cow<'a, str>,
    /// The member's word.
    #[serde(borrow)]
    pub word: Cow<'a, str>,
}

/// Which anagrams of a phrase are wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhraseQuery {
    /// The letters to use up, in order.
    pub letters: String,
    /// The fewest letters in a word.
    pub min_length: u32,
    /// The most words in an anagram.
    pub max_words: Option<u32>,
    /// Whether to count them without listing them.
    pub counts_only: bool,
}

/// A part of the search for a phrase's anagrams.
#[derive(Debug, Serialize, Deserialize)]
pub struct Branch {
    /// The choices that lead to it. Results are printed in the order of their paths.
    pub path: Vec<u32>,
    /// The last choice goes from its value in the path up to this.
    pub end: u32,
}

/// A finder's result for a branch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Phrases {
    /// How many anagrams it found.
    pub count: u128,
    /// Those anagrams, in the short form that the dictionary's printer reads.
    pub found: String,
    /// What it has left for other members.
    pub rest: Vec<Branch>,
}
