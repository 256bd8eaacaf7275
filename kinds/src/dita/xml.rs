//! Reads as much of XML as finding references and transtypes takes.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use quick_xml::events::Event;

const MAX_BYTES: u64 = 256 << 20;

/// The parts of an XML file that can refer to others.
#[derive(Default)]
pub struct Outline {
    pub doctype: String,
    pub elements: Vec<Element>,
    /// Why the reading stopped early, if it did.
    pub fault: Option<String>,
}

pub struct Element {
    pub name: String,
    attributes: BTreeMap<String, String>,
}

impl Element {
    pub fn new<const N: usize>(name: &str, attributes: [(&str, &str); N]) -> Element {
        Element { name: name.into(), attributes: attributes.map(|(name, value)| (name.into(), value.into())).into() }
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute).map(String::as_str)
    }
}

/// The file's text in the encoding that it declares, or nothing if it is not XML.
fn read(file: &Path) -> anyhow::Result<String> {
    let mut source = std::fs::File::open(file)?;
    let mut bytes = Vec::new();
    (&mut source).take(1024).read_to_end(&mut bytes)?;
    let start = UTF_8.decode(&bytes).0.replace('\0', "");
    if start.trim_start().starts_with(|first| first != '<') {
        return Ok(String::new());
    }
    let declaration = start.split("?>").next().unwrap_or_default();
    let label = declaration.split_once("encoding").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
    let encoding = label.and_then(|label| Encoding::for_label(label.as_bytes())).unwrap_or(UTF_8);
    source.take(MAX_BYTES).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
    Ok(encoding.decode(&bytes).0.into())
}

/// All that is between the outermost tags.
pub fn root_content(file: &Path) -> anyhow::Result<String> {
    let text = read(file)?;
    let mut reader = quick_xml::Reader::from_str(&text);
    loop {
        match reader.read_event()? {
            Event::Start(root) => {
                let span = reader.read_to_end(root.name())?;
                return Ok(text.get(span.start as usize..span.end as usize).unwrap_or_default().into());
            }
            Event::Empty(_) => return Ok(String::new()),
            Event::Eof => bail!("{} is not XML", file.display()),
            _ => {}
        }
    }
}

/// Reads a file's outline, which is empty if it is not XML. Only elements that have attributes are listed.
pub fn outline(file: &Path) -> anyhow::Result<Outline> {
    let text = read(file)?;
    let mut outline = Outline::default();
    let mut reader = quick_xml::Reader::from_str(&text);
    loop {
        match reader.read_event() {
            Ok(Event::Eof) => return Ok(outline),
            Ok(Event::DocType(doctype)) => outline.doctype = doctype.to_string(),
            Ok(Event::Start(tag) | Event::Empty(tag)) if tag.attributes().next().is_some() => {
                let mut element = Element::new(tag.name().as_ref(), []);
                for attribute in tag.attributes().flatten() {
                    let value = html_escape::decode_html_entities(&attribute.value);
                    element.attributes.insert(attribute.key.as_ref().to_string(), value.into_owned());
                }
                outline.elements.push(element);
            }
            Ok(_) => {}
            Err(error) => return Ok(Outline { fault: Some(error.to_string()), ..outline }),
        }
    }
}
