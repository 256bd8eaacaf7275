//! Consumers make text of a document wherever it is, and the hub writes that. Each is one file, and one line here.

mod all_annotations;
mod documents;
mod entity_count;
mod html5;
mod print_entities;

use std::path::PathBuf;

use crate::config::Class;
use crate::document::Document;

pub const CONSUMERS: &[Class<Box<dyn Consumer>>] =
    &[print_entities::CLASS, entity_count::CLASS, all_annotations::CLASS, documents::CLASS, html5::CLASS];

/// On the submitter's machine.
#[derive(Clone)]
pub enum Destination {
    Stdout,
    Append(PathBuf),
    /// A file for each document in this folder, with this ending.
    Files(PathBuf, &'static str),
}

pub trait Consumer {
    fn destination(&self) -> Destination;

    fn render(&self, document: &Document) -> String;
}

/// The source's name, and a hash that tells it from others of that name.
pub fn file_stem(document: &Document) -> String {
    let hash = crate::calls::key_of(&[document.source.as_bytes(), b"\0", document.text.as_bytes()]);
    let name = document.source.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches('.');
    let name = String::from_iter(name.chars().filter(|c| !c.is_control()).take(50));
    format!("{name}{}{:016x}", if name.is_empty() { "" } else { "-" }, hash as u64)
}

/// For a value that must stay on its line.
fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
