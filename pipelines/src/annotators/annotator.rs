//! What every annotator provides.

use crate::config::Class;
use crate::document::Document;

pub type AnnotatorClass = Class<Box<dyn Annotator>>;

pub trait Annotator {
    /// Before the first document. An error here is the host's.
    fn start(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// An error here is the document's.
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()>;
}
