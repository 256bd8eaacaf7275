//! Each document as it travels.

use std::path::PathBuf;

use super::{Consumer, Destination};
use crate::config::Class;
use crate::document::Document;

pub const CLASS: Class<Box<dyn Consumer>> = Class {
    name: "json.Documents",
    keys: &["outputDirectory"],
    build: |params| Ok(Box::new(Documents(params.path(&params.text_or("outputDirectory", "jsonOutput")?)))),
};

struct Documents(PathBuf);

impl Consumer for Documents {
    fn destination(&self) -> Destination {
        Destination::Files(self.0.clone(), "json")
    }

    fn render(&self, document: &Document) -> String {
        String::from_utf8_lossy(&document.to_json(|_| true)).into_owned() + "\n"
    }
}
