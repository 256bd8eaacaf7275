//! Finds terms as whole words, in time that does not depend on how many there are.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use anyhow::ensure;
use foldhash::fast::RandomState;

use super::Annotator;
use crate::config::Params;
use crate::document::{Document, Entity};
use crate::types::entity_named;

pub struct Gazetteer {
    /// The hash of each term's first word, its first two and so on. Small enough for the processor's cache, and
    /// most words end here.
    beginnings: foldhash::HashSet<u32>,
    /// With a space after each word.
    terms: foldhash::HashSet<Box<str>>,
    hasher: RandomState,
    case_sensitive: bool,
    class: String,
    sub_type: Option<String>,
}

/// A run of letters and digits is a word. So is each other mark, and each character of scripts without spaces.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let joins = |c: char| {
        c.is_ascii_alphanumeric()
            || (!c.is_ascii()
                && (c.is_alphanumeric() || ('\u{300}'..'\u{370}').contains(&c))
                && !('\u{3040}'..'\u{a000}').contains(&c))
    };
    let mut letters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = letters.find(|(_, c)| !c.is_whitespace())?;
        while joins(first) && letters.next_if(|(_, c)| joins(*c)).is_some() {}
        Some(start..letters.peek().map_or(text.len(), |(at, _)| *at))
    })
}

impl Gazetteer {
    /// Each line has a term, or several with the separator between.
    pub fn build<'a>(lines: impl Iterator<Item = &'a str>, params: &Params) -> anyhow::Result<Box<dyn Annotator>> {
        let mut gazetteer = Gazetteer {
            beginnings: Default::default(),
            terms: Default::default(),
            hasher: RandomState::default(),
            case_sensitive: params.flag("caseSensitive", false)?,
            class: params.with("type", "Entity", entity_named)?,
            sub_type: params.text("subtype")?,
        };
        let (separator, mut phrase) = (params.text_or("termSeparator", ",")?, String::new());
        for term in lines.flat_map(|line| line.split(&separator)).filter(|term| !term.trim().is_empty()) {
            phrase.clear();
            for word in words(term) {
                let hash = gazetteer.extend(&mut phrase, &term[word]);
                gazetteer.beginnings.insert(hash);
            }
            gazetteer.terms.insert(phrase.as_str().into());
        }
        ensure!(!gazetteer.terms.is_empty(), "it has no terms");
        Ok(Box::new(gazetteer))
    }

    /// Adds a word, and gives the hash of the phrase.
    fn extend(&self, phrase: &mut String, word: &str) -> u32 {
        let (from, word) = (phrase.len(), if word == "’" { "'" } else { word });
        if self.case_sensitive || word.is_ascii() {
            phrase.push_str(word)
        } else {
            phrase.push_str(&word.to_lowercase())
        }
        if !self.case_sensitive {
            phrase[from..].make_ascii_lowercase();
        }
        phrase.push(' ');
        let mut hasher = self.hasher.build_hasher();
        hasher.write(phrase.as_bytes());
        hasher.finish() as u32
    }
}

impl Annotator for Gazetteer {
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()> {
        let (words, mut phrase) = (Vec::from_iter(words(&document.text)), String::new());
        for (at, first) in words.iter().enumerate() {
            phrase.clear();
            for word in &words[at..] {
                if !self.beginnings.contains(&self.extend(&mut phrase, &document.text[word.clone()])) {
                    break;
                }
                if self.terms.contains(phrase.as_str()) {
                    document.add(Entity::new(&self.class, self.sub_type.as_deref(), first.start..word.end));
                }
            }
        }
        Ok(())
    }
}
