//! Writes a crawl's graph for Graphviz.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::WordGraph;

const LINE_WIDTH: usize = 26;
/// By distance from the seed, which has the first. The others repeat.
const FILLS: [&str; 5] = ["#ffd666", "#dcebfa", "#dff3e3", "#f3e4f5", "#fbe6da"];

impl WordGraph {
    pub fn write_dot(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "graph anagrams {{")?;
        writeln!(out, "  graph [{}, outputorder=edgesfirst, pad=0.3];", self.layout())?;
        writeln!(
            out,
            r##"  node [shape=box, style="rounded,filled", color="#8795a5", fontname=Helvetica, fontsize=10];"##
        )?;
        writeln!(out, r##"  edge [color="#4a5a6b", penwidth=1.4];"##)?;
        for word in self.words() {
            write!(out, r#"  {} [label=<<font point-size="16"><b>{}</b></font>"#, Id(&word.text), Html(&word.text))?;
            for line in word.definition().map(|text| textwrap::wrap(text, LINE_WIDTH)).unwrap_or_default() {
                write!(out, "<br/>{}", Html(&line))?;
            }
            match word.depth as usize {
                0 => writeln!(out, r##">, fillcolor="{}", color="#b37400", penwidth=3];"##, FILLS[0])?,
                depth => writeln!(out, r#">, fillcolor="{}"];"#, FILLS[1 + (depth - 1) % (FILLS.len() - 1)])?,
            }
        }
        for discovery in [true, false] {
            if !discovery {
                writeln!(out, r##"  edge [color="#8795a550", penwidth=0.8, weight=0, constraint=false];"##)?;
            }
            for relation in self.relations().filter(|relation| relation.discovery == discovery) {
                writeln!(out, "  {} -- {};", Id(&relation.from.text), Id(&relation.to.text))?;
            }
        }
        writeln!(out, "}}")
    }

    fn layout(&self) -> &'static str {
        "layout=twopi, overlap=false"
    }
}

struct Id<'a>(&'a str);

impl Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("\"")?;
        escape(f, self.0, &[('"', "\\\""), ('\\', "\\\\")])?;
        f.write_str("\"")
    }
}

struct Html<'a>(&'a str);

impl Display for Html<'_> {
    /// Graphviz reads `\N` and its like even in HTML labels.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        escape(f, self.0, &[('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\\', "\\\\"), (']', "&#93;")])
    }
}

fn escape(f: &mut fmt::Formatter, text: &str, escapes: &[(char, &str)]) -> fmt::Result {
    let mut written = 0;
    for (at, letter) in text.char_indices() {
        if let Some((_, escaped)) = escapes.iter().find(|(special, _)| *special == letter) {
            write!(f, "{}{escaped}", &text[written..at])?;
            written = at + letter.len_utf8();
        }
    }
    f.write_str(&text[written..])
}
