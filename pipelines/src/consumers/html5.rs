//! A page for each document, with its entities marked.

use html_escape::{encode_double_quoted_attribute, encode_text};

use crate::document::Document;
use crate::types::last_part;

const STYLE: &str = ":root { color-scheme: light dark; font: 16px/1.7 system-ui, sans-serif }
body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1rem; opacity: .7; overflow-wrap: anywhere }
main { white-space: pre-wrap; overflow-wrap: anywhere }
.baleen { background: #f5b40055; border-radius: 3px; padding: .1em 0 }";

/// Marks must nest, so an entity that sticks out of another is cut off where that one ends.
pub fn page(document: &Document, css: Option<&str>) -> String {
    let title = encode_text(&document.source);
    let css = css.map(encode_double_quoted_attribute);
    let style =
        css.map_or(format!("<style>{STYLE}</style>"), |css| format!("<link rel=\"stylesheet\" href=\"{css}\">"));
    let mut page =
        format!("<!doctype html>\n<meta charset=\"utf-8\">\n<title>{title}</title>\n{style}\n<h1>{title}</h1>\n<main>");
    let mut entities = document.entities().into_iter().peekable();
    let mut ends = Vec::new();
    let mut at = 0;
    for letter in document.text.chars() {
        while let Some(entity) = entities.next_if(|entity| entity.begin <= at) {
            let name = encode_double_quoted_attribute(last_part(&entity.class));
            page += &format!("<span class=\"baleen {name}\" title=\"{name}\">");
            ends.push(entity.end.min(ends.last().copied().unwrap_or(usize::MAX)));
        }
        page += &encode_text(letter.encode_utf8(&mut [0; 4]));
        at += letter.len_utf16();
        while ends.pop_if(|end| *end <= at).is_some() {
            page += "</span>";
        }
    }
    page + &"</span>".repeat(ends.len()) + "</main>\n"
}
