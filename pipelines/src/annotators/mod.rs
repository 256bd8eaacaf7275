//! Annotators add to a document. Each is one entry in [`ANNOTATORS`].

mod custom;
mod finder;
mod gazetteer;
mod money;
mod patterns;
mod plural;
mod program;

use crate::config::Class;
use crate::document::Document;

type AnnotatorClass = Class<Box<dyn Annotator>>;

pub const ANNOTATORS: &[AnnotatorClass] = &[
    patterns::EMAIL,
    patterns::URL,
    patterns::IP_V4,
    patterns::TELEPHONE,
    money::CLASS,
    custom::CLASS,
    gazetteer::LIST,
    gazetteer::FILE,
    program::CLASS,
];

pub trait Annotator {
    /// Before the first document. An error here is the host's.
    fn start(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    /// An error here is the document's.
    fn annotate(&mut self, document: &mut Document) -> anyhow::Result<()>;
}
