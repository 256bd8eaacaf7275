//! Finds terms as whole words, in time that does not depend on how many there are.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use anagrammer_transfer::text_file;
use anyhow::ensure;
use foldhash::fast::RandomState;

use super::annotator::{Annotator, AnnotatorClass};
use super::finder::{self, Finder, WHOLE_DOCUMENT};
use super::plural::plurals;
use crate::config::{Class, Params};
use crate::document::Entity;
use crate::types::entity_named;

pub const LIST: AnnotatorClass = Class {
    name: "gazetteer.List",
    keys: &keys("terms"),
    build: |params| Gazetteer::build(params.list("terms").iter().map(String::as_str), params),
};
pub const FILE: AnnotatorClass = Class {
    name: "gazetteer.File",
    keys: &keys("fileName"),
    build: |params| {
        let file = params.ship(&params.text_or("fileName", "gazetteer.txt")?);
        Gazetteer::build(text_file::read(&file)?.lines(), params)
    },
};

const fn keys(source: &'static str) -> [&'static str; 8] {
    [source, "termSeparator", "type", "subtype", "caseSensitive", "exactWhitespace", "plural", WHOLE_DOCUMENT]
}

struct Gazetteer {
    /// The hash of each term's first word, its first two and so on. Small enough for the processor's cache, and
    /// most words end here.
    prefixes: foldhash::HashSet<u32>,
    /// As [`Gazetteer::extend`] spells them.
    terms: foldhash::HashSet<Box<str>>,
    hasher: RandomState,
    case_sensitive: bool,
    spacing: Spacing,
    class: String,
    sub_type: Option<String>,
}

/// How the space between two words must match the term's.
#[derive(Clone, Copy)]
enum Spacing {
    Any,
    Exact,
    /// A run of spaces and tabs counts as one space, and a line's end as itself.
    Collapsed,
}

/// A run of letters and digits is a word. So is each other mark, and each character of scripts without spaces.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let joins = |c: char| match c {
        '\0'..='\x7f' => c.is_ascii_alphanumeric(),
        '\u{300}'..'\u{370}' => true,    // Combining accents.
        '\u{3040}'..'\u{a000}' => false, // Japanese and Chinese.
        _ => c.is_alphanumeric(),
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
    fn build<'a>(lines: impl Iterator<Item = &'a str>, params: &Params) -> anyhow::Result<Box<dyn Annotator>> {
        let spacing = match params.text("exactWhitespace")? {
            None => Spacing::Any,
            Some(_) if params.flag("exactWhitespace", true)? => Spacing::Exact,
            Some(_) => Spacing::Collapsed,
        };
        let mut gazetteer = Gazetteer {
            spacing,
            prefixes: Default::default(),
            terms: Default::default(),
            hasher: RandomState::default(),
            case_sensitive: params.flag("caseSensitive", false)?,
            class: params.with("type", "Entity", entity_named)?,
            sub_type: params.text("subtype")?,
        };
        let separator = params.text_or("termSeparator", ",")?;
        let has_plurals = params.flag("plural", false)?;
        for term in lines.flat_map(|line| line.split(&separator)).map(str::trim).filter(|term| !term.is_empty()) {
            gazetteer.add(term);
            if has_plurals {
                plurals(term).iter().for_each(|plural| gazetteer.add(plural));
            }
        }
        ensure!(!gazetteer.terms.is_empty(), "it has no terms");
        finder::annotator(gazetteer, params)
    }

    fn add(&mut self, term: &str) {
        let mut phrase = String::new();
        let mut end = 0;
        for word in words(term) {
            let hash = self.extend(&mut phrase, &term[end..word.start], &term[word.clone()]);
            self.prefixes.insert(hash);
            end = word.end;
        }
        self.terms.insert(phrase.into());
    }

    /// Adds a word and the space before it, and gives the hash of the phrase.
    fn extend(&self, phrase: &mut String, space: &str, word: &str) -> u32 {
        match self.spacing {
            Spacing::Any => phrase.push(' '),
            Spacing::Exact => phrase.push_str(space),
            Spacing::Collapsed => {
                for letter in space.chars() {
                    if matches!(letter, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}') {
                        phrase.push(letter);
                    } else if !phrase.ends_with(' ') {
                        phrase.push(' ');
                    }
                }
            }
        }
        let from = phrase.len();
        let word = if word == "’" { "'" } else { word };
        if self.case_sensitive || word.is_ascii() {
            phrase.push_str(word)
        } else {
            phrase.push_str(&word.to_lowercase())
        }
        if !self.case_sensitive {
            phrase[from..].make_ascii_lowercase();
        }
        let mut hasher = self.hasher.build_hasher();
        hasher.write(phrase.as_bytes());
        hasher.finish() as u32
    }
}

impl Finder for Gazetteer {
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>> {
        let words = Vec::from_iter(words(text));
        let mut phrase = String::new();
        let mut found = Vec::new();
        for (at, first) in words.iter().enumerate() {
            phrase.clear();
            let mut end = first.start;
            for word in &words[at..] {
                if !self.prefixes.contains(&self.extend(&mut phrase, &text[end..word.start], &text[word.clone()])) {
                    break;
                }
                end = word.end;
                if self.terms.contains(phrase.as_str()) {
                    found.push(Entity::new(&self.class, self.sub_type.as_deref(), first.start..end));
                }
            }
        }
        Ok(found)
    }
}
