//! What the annotators that look for entities in text share.

use super::annotator::Annotator;
use crate::config::Params;
use crate::document::{Document, Entity};

/// The parameter that every finder takes.
pub const WHOLE_DOCUMENT: &str = "wholeDocument";

pub trait Finder {
    /// Spans count from the start of `text`.
    fn find(&self, text: &str) -> anyhow::Result<Vec<Entity<'_>>>;
}

struct InText<F> {
    finder: F,
    takes_whole_document: bool,
}

/// As in Baleen, it keeps to the parts that are marked as text, in a document that has such marks.
pub fn annotator(finder: impl Finder + 'static, params: &Params) -> anyhow::Result<Box<dyn Annotator>> {
    Ok(Box::new(InText { finder, takes_whole_document: params.flag(WHOLE_DOCUMENT, false)? }))
}

impl<F: Finder> Annotator for InText<F> {
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()> {
        let whole = 0..document.text.len();
        let blocks = document.text_blocks().filter(|_| !self.takes_whole_document);
        for block in blocks.unwrap_or_else(|| vec![whole]) {
            for entity in self.finder.find(&document.text[block.clone()])? {
                let span = block.start + entity.span.start..block.start + entity.span.end;
                document.add(Entity { span, ..entity });
            }
        }
        Ok(())
    }
}
