//! Short glosses for the pronouns, prepositions and the like that WordNet leaves out.

use crate::sorted_table::row;

const GLOSSES: &str = include_str!("function_words.txt");

pub fn define(word: &str) -> Option<String> {
    row(GLOSSES.as_bytes(), word).filter(|gloss| gloss.starts_with('(')).map(String::from)
}

#[test]
fn the_table_is_sorted_for_searching() {
    assert!(GLOSSES.lines().is_sorted());
}
