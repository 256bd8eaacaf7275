//! Each document in the shape that Baleen's consumer of this name writes.

use std::path::PathBuf;

use serde_json::json;

use super::{Consumer, Destination};
use crate::config::Class;
use crate::document::Document;

pub const CLASS: Class<Box<dyn Consumer>> = Class {
    name: "json.AllAnnotationsJsonConsumer",
    keys: &["outputDirectory"],
    build: |params| Ok(Box::new(AllAnnotations(params.path(&params.text_or("outputDirectory", "jsonOutput")?)))),
};

struct AllAnnotations(PathBuf);

impl Consumer for AllAnnotations {
    fn destination(&self) -> Destination {
        Destination::Files(self.0.clone(), "json")
    }

    fn render(&self, document: &Document) -> String {
        let sofa = json!({
            "type": "uima.cas.Sofa", "sofaNum": 1, "sofaID": "_InitialView",
            "mimeType": "text", "sofaString": document.text,
        });
        let annotations = Vec::from_iter(document.annotations.iter().map(|annotation| annotation.json.get()));
        format!("{{\"sofa\":{sofa},\"annotations\":[{}]}}\n", annotations.join(","))
    }
}
