//! Writes a crawl's graph for Graphviz.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::{Word, WordGraph};

const LINE_WIDTH: usize = 26;
/// With more edges than this, those that found no word fade into the background.
const CROWDED: usize = 300;
/// By distance from the seed, which has the first. The others repeat.
const FILLS: [&str; 5] = ["#ffd666", "#dcebfa", "#dff3e3", "#f3e4f5", "#fbe6da"];

impl WordGraph {
    pub(super) fn write_dot(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "graph anagrams {{")?;
        writeln!(out, r#"  graph [layout=neato, overlap=false, sep="+8", outputorder=edgesfirst, pad=0.3];"#)?;
        writeln!(
            out,
            r##"  node [shape=box, style="rounded,filled", color="#8795a5", fontname=Helvetica, fontsize=10];"##
        )?;
        writeln!(out, r##"  edge [color="#4a5a6b", penwidth=1.4, len=2.2];"##)?;
        // In two parts of about equal cost, as the other cores are idle by now.
        let split = self.word_count() * 2 / 3;
        let second_part = || {
            let mut text = Vec::new();
            Self::write_words(self.words().skip(split), &mut text)?;
            self.write_edges(&mut text).map(|()| text)
        };
        std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, second_part);
            Self::write_words(self.words().take(split), out)?;
            let text = match helper {
                Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(_) => second_part(),
            };
            out.write_all(&text?)
        })
    }

    fn write_words<'a>(words: impl Iterator<Item = &'a Word>, out: &mut impl Write) -> io::Result<()> {
        for word in words {
            write!(out, r#"  {} [label=<<font point-size="16"><b>{}</b></font>"#, Id(&word.text), Html(&word.text))?;
            for line in word.definition().map(|text| textwrap::wrap(text, LINE_WIDTH)).unwrap_or_default() {
                write!(out, "<br/>{}", Html(&line))?;
            }
            match word.depth as usize {
                0 => writeln!(out, r##">, fillcolor="{}", color="#b37400", penwidth=3];"##, FILLS[0])?,
                depth => writeln!(out, r#">, fillcolor="{}"];"#, FILLS[1 + (depth - 1) % (FILLS.len() - 1)])?,
            }
        }
        Ok(())
    }

    fn write_edges(&self, out: &mut impl Write) -> io::Result<()> {
        for discovery in [true, false] {
            if !discovery {
                // Too long to be on any shortest path, so only the edges that found a word shape the picture.
                let opacity = if self.relation_count() > CROWDED { "28" } else { "70" };
                writeln!(out, r##"  edge [color="#8795a5{opacity}", penwidth=0.8, len=99];"##)?;
            }
            for relation in self.relations().filter(|relation| relation.discovery == discovery) {
                writeln!(out, "  {} -- {};", Id(&relation.from.text), Id(&relation.to.text))?;
            }
        }
        writeln!(out, "}}")
    }
}

struct Id<'a>(&'a str);

impl Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("\"")?;
        escape(f, self.0, |byte| match byte {
            b'"' => Some("\\\""),
            b'\\' => Some("\\\\"),
            _ => None,
        })?;
        f.write_str("\"")
    }
}

struct Html<'a>(&'a str);

impl Display for Html<'_> {
    /// Graphviz reads `\N` and its like even in HTML labels.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        escape(f, self.0, |byte| match byte {
            b'&' => Some("&amp;"),
            b'<' => Some("&lt;"),
            b'>' => Some("&gt;"),
            b']' => Some("&#93;"),
            b'\\' => Some("\\\\"),
            _ => None,
        })
    }
}

fn escape(f: &mut fmt::Formatter, text: &str, replacement: impl Fn(u8) -> Option<&'static str>) -> fmt::Result {
    let mut written = 0;
    for (at, byte) in text.bytes().enumerate() {
        if let Some(escaped) = replacement(byte) {
            write!(f, "{}{escaped}", &text[written..at])?;
            written = at + 1;
        }
    }
    f.write_str(&text[written..])
}
