//! What the built-in `regex` annotators share.

use regex::{Match, Regex};

use super::Annotator;
use crate::document::{Document, Entity};

pub const COMMS_IDENTIFIER: &str = "uk.gov.dstl.baleen.types.common.CommsIdentifier";

/// Makes an entity of a match, or turns it down.
type Judge = fn(Match) -> Option<Entity<'static>>;

struct Pattern(Regex, Judge);

pub fn annotator(pattern: &str, judge: Judge) -> anyhow::Result<Box<dyn Annotator>> {
    Ok(Box::new(Pattern(Regex::new(pattern)?, judge)))
}

impl Annotator for Pattern {
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()> {
        let found = Vec::from_iter(self.0.find_iter(&document.text).filter_map(self.1));
        found.into_iter().for_each(|entity| document.add(entity));
        Ok(())
    }
}
