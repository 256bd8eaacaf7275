//! What the built-in `regex` annotators share.

use regex::{Match, Regex};

use super::Annotator;
use super::finder::{self, Finder};
use crate::config::Params;
use crate::document::Entity;

pub const COMMS_IDENTIFIER: &str = "uk.gov.dstl.baleen.types.common.CommsIdentifier";

/// Makes an entity of a match, or turns it down.
type Judge = fn(Match) -> Option<Entity<'static>>;

struct Pattern(Regex, Judge);

pub fn annotator(pattern: &str, params: &Params, judge: Judge) -> anyhow::Result<Box<dyn Annotator>> {
    finder::annotator(Pattern(Regex::new(pattern)?, judge), params)
}

impl Finder for Pattern {
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>> {
        Ok(self.0.find_iter(text).filter_map(self.1).collect())
    }
}
