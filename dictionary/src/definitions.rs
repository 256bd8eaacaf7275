//! Where definitions come from.

use std::collections::BTreeMap;

use crate::WordNet;
use crate::inflection::Part;
use crate::sorted_table::{row, rows};

/// Short glosses for the pronouns, prepositions and the like that WordNet leaves out.
const FUNCTION_WORDS: &str = include_str!("function_words.txt");
const SYNONYMS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/synonyms.txt"));

/// A source of words' definitions.
pub enum Definitions {
    /// An installed WordNet.
    WordNet(WordNet),
    /// Sorted lines of a word, a tab and its definition: the part of WordNet that is sent to agents.
    Glossary(Vec<u8>),
    /// The built-in stand-in, which has synonyms only.
    Synonyms,
}

impl Definitions {
    /// One line on what a normalized word means, if it is known.
    pub fn define(&self, word: &str) -> Option<String> {
        // Function words come first, because WordNet knows "are" only as a unit of area and "as" only as arsenic.
        let gloss = row(FUNCTION_WORDS.as_bytes(), word).filter(|gloss| gloss.starts_with('('));
        gloss.map(String::from).or_else(|| match self {
            Definitions::WordNet(wordnet) => wordnet.define(word),
            Definitions::Glossary(table) => rows(table, &[word, "\t"].concat()).next().map(String::from),
            Definitions::Synonyms => synonyms(word),
        })
    }

    /// A compressed file for [`Self::from_glossary`] that defines these words as `self` does.
    pub fn glossary<'a>(&self, words: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let entries: BTreeMap<_, _> = words.filter_map(|word| Some((word, self.define(word)?))).collect();
        let table: String = entries.iter().flat_map(|(word, definition)| [word, "\t", definition, "\n"]).collect();
        lz4_flex::block::compress_prepend_size(table.as_bytes())
    }

    /// Unpacks what [`Self::glossary`] made.
    pub fn from_glossary(packed: &[u8]) -> std::io::Result<Definitions> {
        let table = lz4_flex::block::decompress_size_prepended(packed);
        table.map(Definitions::Glossary).map_err(|error| std::io::Error::other(format!("the glossary: {error}")))
    }
}

fn synonyms(word: &str) -> Option<String> {
    row(SYNONYMS, word).map(|synonyms| format!("like {synonyms}")).or_else(|| {
        let mut bases = Part::ALL.into_iter().flat_map(|part| part.bases(word));
        bases.find_map(|base| Some(format!("{base}: like {}", row(SYNONYMS, &base)?)))
    })
}

#[test]
fn the_function_words_are_sorted_for_searching() {
    assert!(FUNCTION_WORDS.lines().is_sorted());
}
