//! The specs and results of finder and definer jobs. A member's item is its word.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::resources::Resources;

/// What one word job takes.
pub const WORD_JOB: Resources = Resources::new(0.1, 32.0, 0.0);

/// The definition of a word that the dictionary lacks. It is an answer like any other.
pub const NOT_A_WORD: &str = "Not a real word";

/// A finder's spec: which words count as related.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Find {
    /// The same letters.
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
