//! Annotators add to a document. Each is one file, and one line here.

mod custom;
mod email;
mod finder;
mod gazetteer;
mod gazetteer_file;
mod gazetteer_list;
mod ip_v4;
mod java_pattern;
mod money;
mod pattern;
mod plural;
mod program;
mod telephone;
mod url;

use crate::config::Class;
use crate::document::Document;

pub const ANNOTATORS: &[Class<Box<dyn Annotator>>] = &[
    email::CLASS,
    url::CLASS,
    ip_v4::CLASS,
    telephone::CLASS,
    money::CLASS,
    custom::CLASS,
    gazetteer_list::CLASS,
    gazetteer_file::CLASS,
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
