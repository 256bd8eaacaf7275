//! `regex.Custom`: finds the matches of the user's own pattern.

use anyhow::{Context, ensure};
use fancy_regex::Regex;

use super::annotator::AnnotatorClass;
use super::finder::{self, Finder, WHOLE_DOCUMENT};
use crate::config::Class;
use crate::document::Entity;
use crate::types::entity_named;

pub const CLASS: AnnotatorClass = Class {
    name: "regex.Custom",
    keys: &["pattern", "type", "subType", "group", "caseSensitive", "confidence", WHOLE_DOCUMENT],
    build: |params| {
        let flags = if params.flag("caseSensitive", false)? { "" } else { "(?i)" };
        let pattern = params.text("pattern")?.context("it needs a pattern")?;
        let pattern = Regex::new(&format!("{flags}{}", from_java(&pattern))).context("pattern")?;
        let group = params.number("group")?.unwrap_or(0);
        ensure!(group < pattern.captures_len(), "group: the pattern has no group {group}");
        let class = params.with("type", "Entity", entity_named)?;
        let confidence: f64 = params.number("confidence")?.unwrap_or(1.0);
        ensure!(confidence.is_finite(), "confidence must be a number");
        finder::annotator(Custom { pattern, group, class, sub_type: params.text("subType")?, confidence }, params)
    },
};

struct Custom {
    pattern: Regex,
    group: usize,
    class: String,
    sub_type: Option<String>,
    confidence: f64,
}

impl Finder for Custom {
    /// As in Baleen, the span is the whole match, and the group gives the value.
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>> {
        let mut found = Vec::new();
        for groups in self.pattern.captures_iter(text) {
            let groups = groups?;
            let Some(whole) = groups.get(0).filter(|whole| !whole.range().is_empty()) else { continue };
            let value = groups.get(self.group).map(|group| group.as_str().into());
            let entity = Entity::new(&self.class, self.sub_type.as_deref(), whole.range());
            found.push(Entity { value, confidence: self.confidence, ..entity });
        }
        Ok(found)
    }
}

/// Baleen's patterns are Java's. A few of their escapes are missing in `fancy_regex`, or mean something else.
fn from_java(mut pattern: &str) -> String {
    let mut ours = String::new();
    while let Some((before, escape)) = pattern.split_once('\\') {
        ours += before;
        let mut letters = escape.chars();
        let letter = letters.next();
        pattern = letters.as_str();
        match letter {
            Some('Q') => {
                let (quoted, rest) = pattern.split_once(r"\E").unwrap_or((pattern, ""));
                ours += &regex::escape(quoted);
                pattern = rest;
            }
            // Here they would be hexadecimal digits, and the edges of words.
            Some('h') => ours += r"[\t\p{Zs}]",
            Some('H') => ours += r"[^\t\p{Zs}]",
            Some(letter @ ('<' | '>')) => ours.push(letter),
            other => ours.extend(['\\'].into_iter().chain(other)),
        }
    }
    ours + pattern
}
