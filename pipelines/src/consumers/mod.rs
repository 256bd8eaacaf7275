//! Consumers make text of a document wherever it is, and the hub writes that. Each is one entry in [`CONSUMERS`].

mod html5;

use std::path::PathBuf;

use serde_json::json;

use crate::calls::key_of;
use crate::config::{Class, Params};
use crate::document::{Annotation, Document};

pub const CONSUMERS: &[Class<Consumer>] = &[
    Class { name: "print.Entities", keys: &[], build: |_| Ok(Consumer::new(Destination::Stdout, entities)) },
    Class {
        name: "EntityCount",
        keys: &["outputFile"],
        build: |params| {
            let file = params.path(&params.text_or("outputFile", "entityCount.tsv")?);
            Ok(Consumer::new(Destination::Append(file), entity_count))
        },
    },
    Class {
        name: "json.AllAnnotationsJsonConsumer",
        keys: &["outputDirectory"],
        build: |params| Ok(Consumer::new(json_files(params)?, all_annotations)),
    },
    Class {
        name: "json.Documents",
        keys: &["outputDirectory"],
        build: |params| Ok(Consumer::new(json_files(params)?, whole_document)),
    },
    Class {
        name: "Html5",
        keys: &["outputFolder", "css"],
        build: |params| {
            let folder = params.path(&params.text_or("outputFolder", "html")?);
            let css = params.text("css")?;
            let render = move |document: &Document| html5::page(document, css.as_deref());
            Ok(Consumer::new(Destination::Files { folder, ending: "html" }, render))
        },
    },
];

/// Where a consumer's text goes, on the submitter's machine.
#[derive(Clone)]
pub enum Destination {
    Stdout,
    Append(PathBuf),
    /// A file for each document.
    Files {
        folder: PathBuf,
        ending: &'static str,
    },
}

pub struct Consumer {
    pub destination: Destination,
    pub render: Box<dyn Fn(&Document) -> String>,
}

impl Consumer {
    fn new(destination: Destination, render: impl Fn(&Document) -> String + 'static) -> Consumer {
        Consumer { destination, render: Box::new(render) }
    }
}

fn json_files(params: &Params) -> anyhow::Result<Destination> {
    Ok(Destination::Files { folder: params.path(&params.text_or("outputDirectory", "jsonOutput")?), ending: "json" })
}

fn entities(document: &Document) -> String {
    let lines = |Annotation { value, class, begin, end, .. }: &Annotation| {
        let value = value.as_deref().map(|value| format!("\tValue: {}\n", on_one_line(value))).unwrap_or_default();
        format!("{value}\tType: {}\n\tSpan: {begin} -> {end}\n\n", on_one_line(class))
    };
    document.entities().into_iter().map(lines).collect()
}

fn entity_count(document: &Document) -> String {
    format!("{}\t{}\n", on_one_line(&document.source), document.entities().len())
}

/// In the shape that Baleen's `AllAnnotationsJsonConsumer` writes.
fn all_annotations(document: &Document) -> String {
    let sofa = json!({
        "type": "uima.cas.Sofa", "sofaNum": 1, "sofaID": "_InitialView",
        "mimeType": "text", "sofaString": document.text,
    });
    let annotations = Vec::from_iter(document.annotations.iter().map(|annotation| annotation.json.get()));
    format!("{{\"sofa\":{sofa},\"annotations\":[{}]}}\n", annotations.join(","))
}

/// As it is sent through a queue.
fn whole_document(document: &Document) -> String {
    String::from_utf8_lossy(&document.to_json(|_| true)).into_owned() + "\n"
}

/// The source's name, and a hash that tells it from others of that name.
pub fn file_stem(document: &Document) -> String {
    let hash = key_of(&[document.source.as_bytes(), b"\0", document.text.as_bytes()]);
    let name = document.source.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
    let name = String::from_iter(name.chars().filter(|c| !c.is_control()).take(50));
    format!("{name}{}{:016x}", if name.is_empty() { "" } else { "-" }, hash as u64)
}

fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
