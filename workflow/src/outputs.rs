//! Who makes which file.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::pattern::{Pattern, escape};
use smallvec::SmallVec;

use crate::disk::{folders_above, has_ending, starting_with};
use crate::step::Step;

/// The declared outputs of all steps, by their keys.
#[derive(Default)]
pub struct Outputs {
    named: BTreeMap<String, SmallVec<[Maker; 1]>>,
    /// What steps may make, beyond what they are known to.
    unknown: Vec<Unknown>,
}

/// Members that declare an output.
#[derive(Clone)]
pub struct Maker {
    pub step: usize,
    pub members: Range<u32>,
    /// Whether they say that it is a folder or an archive, which several may add to.
    pub is_folder: bool,
}

struct Unknown {
    step: usize,
    pattern: Pattern,
}

/// A declared output that a pattern has come across.
pub struct Found<'o> {
    pub key: &'o str,
    pub makers: &'o [Maker],
    /// The key, or the folder above it, that matches. `None` if it may be a folder with matches in it.
    pub matched: Option<&'o str>,
}

impl Outputs {
    pub fn add(&mut self, index: usize, step: &Step) {
        let placeholders = step.placeholders();
        for template in &step.outputs {
            let is_folder = template.ends_with('/') || template.starts_with("jar:");
            let mut add = |name: &str, members| {
                let key = step.disk.key(name);
                // The whole folder says nothing of who makes what.
                if !key.is_empty() {
                    self.named.entry(key).or_default().push(Maker { step: index, members, is_folder });
                }
            };
            if is_pattern(template) || !step.is_listed() {
                let template = if is_pattern(template) { template.clone() } else { escape(template) };
                for name in step.item_patterns().iter().flat_map(|item| placeholders.expand(&template, item)) {
                    self.unknown.push(Unknown { step: index, pattern: Pattern::for_outputs(&step.disk.key(&name)) });
                }
            } else if !placeholders.are_in(template) {
                add(template, step.members());
            } else {
                for (member, item) in step.listed_items() {
                    placeholders.expand(template, &item).iter().for_each(|name| add(name, member..member + 1));
                }
            }
        }
    }

    pub fn remove(&mut self, step: usize) {
        self.unknown.retain(|unknown| unknown.step != step);
        self.named.retain(|_, makers| {
            makers.retain(|maker| maker.step != step);
            !makers.is_empty()
        });
    }

    /// Those that declare just this.
    pub fn makers(&self, key: &str) -> &[Maker] {
        self.named.get(key).map_or(&[], SmallVec::as_slice)
    }

    /// Those that declare a folder above it.
    pub fn makers_above(&self, key: &str) -> impl Iterator<Item = &Maker> {
        folders_above(key).flat_map(|folder| self.makers(folder))
    }

    /// The outputs in a folder, at any depth.
    pub fn below(&self, key: &str) -> impl Iterator<Item = (&str, &[Maker])> {
        starting_with(&self.named, &format!("{key}/")).map(|(key, makers)| (key.as_str(), makers.as_slice()))
    }

    /// The outputs that match, or that may hold a match.
    pub fn matching<'o>(&'o self, pattern: &Pattern) -> Vec<Found<'o>> {
        let prefix = pattern.prefix();
        let above = folders_above(&prefix).filter_map(|folder| self.named.get_key_value(folder));
        let mut found = Vec::from_iter(above.map(|(key, makers)| Found { key, makers, matched: None }));
        for (key, makers) in starting_with(&self.named, &prefix) {
            let is_folder = makers.iter().any(|maker| maker.is_folder);
            let matched = match is_folder {
                true => pattern.matched(&format!("{key}/")).map(|matched| &key[..matched.len().min(key.len())]),
                false => pattern.matched(key),
            };
            // Where any name would do for a folder's, one with an ending is taken for a file's.
            let may_be_folder = || is_folder || !has_ending(key) || (key.contains('/') && !pattern.is_recursive());
            if matched.is_some() || (may_be_folder() && pattern.may_match_in(key)) {
                found.push(Found { key, makers, matched });
            }
        }
        found
    }

    /// The steps that may make a match, though none is known.
    pub fn may_match(&self, pattern: &Pattern) -> impl Iterator<Item = usize> {
        self.unknown.iter().filter(|unknown| pattern.may_overlap(&unknown.pattern)).map(|unknown| unknown.step)
    }

    /// The steps that may make this, or the folder that it is in, though that is not known.
    pub fn may_make(&self, key: &str) -> impl Iterator<Item = usize> {
        self.unknown.iter().filter(|unknown| unknown.pattern.matched(key).is_some()).map(|unknown| unknown.step)
    }

    /// The same for something in the folder with this key.
    pub fn may_make_in(&self, key: &str) -> impl Iterator<Item = usize> {
        self.unknown.iter().filter(|unknown| unknown.pattern.may_match_in(key)).map(|unknown| unknown.step)
    }

    /// Whether any step may write it.
    pub fn may_write(&self, key: &str) -> bool {
        !self.makers(key).is_empty() || self.makers_above(key).next().is_some() || self.may_make(key).next().is_some()
    }
}

/// Many patterns, such as one for each member, of which few start like any one key.
#[derive(Default)]
pub struct PatternSet {
    by_prefix: BTreeMap<String, Vec<Pattern>>,
}

impl PatternSet {
    pub fn insert(&mut self, pattern: Pattern) {
        self.by_prefix.entry(pattern.prefix()).or_default().push(pattern);
    }

    /// Whether one matches the key, or a folder above it.
    pub fn covers(&self, key: &str) -> bool {
        let mut candidates = (0..=key.len()).filter_map(|end| self.by_prefix.get(key.get(..end)?)).flatten();
        !self.by_prefix.is_empty() && candidates.any(|pattern| pattern.matched(key).is_some())
    }
}
