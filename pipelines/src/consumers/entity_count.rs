use std::path::PathBuf;

use super::{Consumer, Destination, on_one_line};
use crate::config::Class;
use crate::document::Document;

pub const CLASS: Class<Box<dyn Consumer>> = Class {
    name: "EntityCount",
    keys: &["outputFile"],
    build: |params| Ok(Box::new(EntityCount(params.path(&params.text_or("outputFile", "entityCount.tsv")?)))),
};

struct EntityCount(PathBuf);

impl Consumer for EntityCount {
    fn destination(&self) -> Destination {
        Destination::Append(self.0.clone())
    }

    fn render(&self, document: &Document) -> String {
        format!("{}\t{}\n", on_one_line(&document.source), document.entities().len())
    }
}
