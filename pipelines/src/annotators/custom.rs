use anyhow::{Context, ensure};
use fancy_regex::Regex;

use super::Annotator;
use crate::config::Class;
use crate::document::{Document, Entity};
use crate::types::entity_named;

pub const CLASS: Class<Box<dyn Annotator>> = Class {
    name: "regex.Custom",
    keys: &["pattern", "type", "subType", "group", "caseSensitive", "confidence"],
    build: |params| {
        let flags = if params.flag("caseSensitive", false)? { "" } else { "(?i)" };
        let pattern = Regex::new(&(flags.to_string() + &params.text("pattern")?.context("it needs a pattern")?))
            .context("pattern")?;
        let group = params.number("group")?.unwrap_or(0);
        ensure!(group < pattern.captures_len(), "group: the pattern has no group {group}");
        let (class, confidence) =
            (params.with("type", "Entity", entity_named)?, params.number("confidence")?.unwrap_or(1.0));
        Ok(Box::new(Custom { pattern, group, class, sub_type: params.text("subType")?, confidence }))
    },
};

struct Custom {
    pattern: Regex,
    group: usize,
    class: String,
    sub_type: Option<String>,
    confidence: f64,
}

impl Annotator for Custom {
    /// As in Baleen, the span is the whole match, and the group gives the value.
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()> {
        let mut found = Vec::new();
        for groups in self.pattern.captures_iter(&document.text) {
            let groups = groups?;
            let Some(whole) = groups.get(0).filter(|whole| !whole.range().is_empty()) else { continue };
            let value = groups.get(self.group).map(|group| group.as_str().into());
            found.push(Entity {
                value,
                confidence: self.confidence,
                ..Entity::new(&self.class, self.sub_type.as_deref(), whole.range())
            });
        }
        found.into_iter().for_each(|entity| document.add(entity));
        Ok(())
    }
}
