//! Finds the references in topics that are written in Markdown or HTML, and gives them as DITA's elements.

use std::path::Path;
use std::sync::LazyLock;

use anagrammer_spec::location::is_uri;
use anagrammer_transfer::text_file;
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use super::xml::Element;
use crate::pattern;

static HTML_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)[\s{](?:data-)?(src|href|conref|poster|data)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>}]+))"#)
});
/// Text that the toolkit takes from another topic: Jekyll's include, or a `conref` among a block's attributes.
static MARKDOWN_REUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\{%\s*include\s+(\S+)\s*%\}|\{[^{}\n]*\bconref="?([^\s"}]+)"#));

#[derive(Clone, Copy)]
pub enum Format {
    Markdown,
    Html,
}

impl Format {
    /// By a `format` attribute, or by a file's ending.
    pub fn named(name: &str) -> Option<Format> {
        match name.to_ascii_lowercase().as_str() {
            "md" | "markdown" | "mdita" | "mditamap" | "wikidocs" => Some(Format::Markdown),
            "html" | "htm" | "hdita" => Some(Format::Html),
            _ => None,
        }
    }

    pub fn references(self, file: &Path) -> anyhow::Result<Vec<Element>> {
        let bytes = std::fs::read(file)?;
        // An HTML page that is only linked to may be in any encoding.
        let text = text_file::decode(bytes.as_slice(), 0).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(match self {
            Format::Markdown => in_markdown(&text),
            Format::Html => in_html(&text),
        })
    }
}

fn in_markdown(text: &str) -> Vec<Element> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut found = Vec::new();
    let mut html = String::new();
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(Tag::Link { link_type: pulldown_cmark::LinkType::Email, .. }) => {}
            Event::Start(Tag::Link { dest_url, .. }) => found.push(link(&dest_url)),
            Event::Start(Tag::Image { dest_url, .. }) => found.push(embedding(&dest_url)),
            Event::Html(part) | Event::InlineHtml(part) => html += &part,
            _ => {}
        }
    }
    let reused = MARKDOWN_REUSE.captures_iter(text).map(|reuse| embedding(reuse.extract::<1>().1[0]));
    found.into_iter().chain(reused).chain(in_html(&html)).collect()
}

fn in_html(text: &str) -> Vec<Element> {
    let references = HTML_REFERENCE.captures_iter(text).map(|found| {
        let (_, [attribute, target]) = found.extract();
        let target = html_escape::decode_html_entities(target);
        if attribute.eq_ignore_ascii_case("href") { link(&target) } else { embedding(&target) }
    });
    references.collect()
}

/// The toolkit leaves a link to a URL, or to a path from a site's root, as it is.
fn link(target: &str) -> Element {
    let is_external = is_uri(target) || target.starts_with('/') || url::Url::parse(target).is_ok();
    Element::new("xref", [("href", target), ("scope", if is_external { "external" } else { "local" })])
}

fn embedding(target: &str) -> Element {
    Element::new("image", [("href", if target.starts_with("data:") { "" } else { target })])
}
