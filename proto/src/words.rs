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

/// A finder's spec: which words count as related.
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
    #[serde(borrow)]
    pub task_id: Cow<'a, str>,
    #[serde(borrow)]
    pub word: Cow<'a, str>,
}

/// A definer's result.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition<'a> {
    pub definition: Cow<'a, str>,
    #[serde(borrow)]
    pub task_id: Cow<'a, str>,
    #[serde(borrow)]
    pub word: Cow<'a, str>,
}

/// A finder's other spec. Each member's item is then a [`Branch`], in JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct PhraseSpec {
    pub letters: String,
    pub min_length: u32,
    pub max_words: Option<u32>,
    pub counts_only: bool,
}

/// A path in the search, and where it ends. Results are printed in the order of their paths.
#[derive(Debug, Serialize, Deserialize)]
pub struct Branch(pub Vec<u32>, pub u32);

/// A finder's result for a branch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Phrases {
    pub count: u128,
    pub found: String,
    /// What it has left for other jobs.
    pub rest: Vec<Branch>,
}
