//! SRT and WebVTT, as people save them: a cue is a line with `-->` and the text that follows it.

use std::path::Path;
use std::sync::LazyLock;

use anagrammer_transfer::text_file::is_utf32;
use anyhow::{Context, ensure};
use regex::{Captures, Regex};

use crate::pattern;

const MAX_BYTES: u64 = 32 << 20;
/// A cue that is timed to a cut often misses it by a frame or two.
const SLACK_SECONDS: f64 = 0.085;

/// Only what players know is markup. Anything else in brackets is shown, and so is text.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?xi)
        (?<path> \b[a-z]:\\[^\s<{]* )                     # Not markup, whatever follows its backslashes.
        | (?<space> <br\s*/?> | </?(p|div)> | (?-i: \\[Nnh] ) )
        | <(/\s*)? (b|i|u|s|c|v|em|strong|font|span|lang|ruby|rt|rp|sub|sup|small|big|strike|p|div) (\.[^\s<>]+)?
            (\s+ [\w:-]+ \s*=\s* ("[^"<>]*" | '[^'<>]*' | [^\s<>]*))* \s*/?>
        | <(v|lang) (\.[^\s<>]+)? \s [^<>]* >             # WebVTT's speaker and language.
        | <(\d+:)?\d\d:\d\d[.,]\d+>                       # WebVTT's time within a cue.
        | \{\\[^}]*\}                                     # SubStation's overrides.
        | \{[cfhopsy]:[^{}\s][^{}]*\}                     # MicroDVD's.
        | \{/?[bius]\}
        "#,
    )
});

struct Cue {
    start: f64,
    end: f64,
    text: String,
}

#[derive(Default)]
pub struct Subtitles {
    /// Latest first.
    coming: Vec<Cue>,
    showing: Vec<Cue>,
}

impl Subtitles {
    pub fn read(&mut self, file: &Path) -> anyhow::Result<()> {
        ensure!(file.metadata()?.len() <= MAX_BYTES, "they are over {} MiB", MAX_BYTES >> 20);
        let bytes = std::fs::read(file)?;
        ensure!(!is_utf32(&bytes), "they are in UTF-32; save them as UTF-8");
        // SRT has no one encoding. A byte-order mark overrides the guess.
        let mut detector = chardetng::EncodingDetector::new();
        detector.feed(&bytes, true);
        self.coming.extend(parse(&detector.guess(None, true).decode(&bytes).0)?.into_iter().rev());
        self.coming.sort_by(|a, b| b.start.total_cmp(&a.start));
        Ok(())
    }

    /// The cues that show at some time in this span, one a line. Spans must come in order.
    pub fn text(&mut self, start: f64, end: f64) -> String {
        while let Some(cue) = self.coming.pop_if(|cue| cue.start < end) {
            self.showing.push(cue);
        }
        self.showing.retain(|cue| cue.end > start || cue.start >= start);
        let overlaps = |cue: &&Cue| {
            cue.end.min(end) - cue.start.max(start) >= SLACK_SECONDS.min((cue.end - cue.start).min(end - start) / 2.0)
        };
        Vec::from_iter(self.showing.iter().filter(overlaps).map(|cue| cue.text.as_str())).join("\n")
    }
}

fn parse(text: &str) -> anyhow::Result<Vec<Cue>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines =
        Vec::from_iter(text.lines().map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')));
    let is_counter = |at: usize| {
        lines[at].parse::<u32>().is_ok()
            && lines[at + 1..].iter().find(|line| !line.is_empty()).is_some_and(|line| is_timing(line))
    };
    let is_vtt =
        lines.iter().find(|line| !line.is_empty()).is_some_and(|first| first.to_uppercase().starts_with("WEBVTT"));
    let mut cues = Vec::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| is_timing(line)) {
        let (start, end) = span(line)
            .with_context(|| format!("line {} is not two times such as 00:00:01,500 --> 00:00:03,000", at + 1))?;
        // In SRT, blank lines inside a cue are an accident. In WebVTT a note or the next cue's name follows one.
        let own = (at + 1..lines.len()).take_while(|at| !is_timing(lines[*at]) && !is_counter(*at)).map(|at| lines[at]);
        let own = own.skip_while(|line| line.is_empty() && !is_vtt).take_while(|line| !(is_vtt && line.is_empty()));
        cues.push(Cue { start, end, text: without_markup(&Vec::from_iter(own).join(" ")) });
    }
    let is_subtitles = !cues.is_empty() || is_vtt || text.trim().is_empty();
    ensure!(is_subtitles, "they are neither SRT nor WebVTT: no line has times with --> between");
    cues.retain(|cue| !cue.text.is_empty() && cue.start < cue.end);
    Ok(cues)
}

/// A short arrow is also common in text, as in "9:30 -> 10:00", so it counts only between times with fractions.
fn is_timing(line: &str) -> bool {
    let has_arrow = line.contains("-->") || (line.contains([',', '.']) && span(line).is_some());
    has_arrow && line.starts_with(|c: char| c.is_ascii_digit()) && line.contains(':')
}

fn span(line: &str) -> Option<(f64, f64)> {
    let (start, rest) = line.split_once("->")?;
    Some((seconds(start.trim_end_matches('-'))?, seconds(rest.split_whitespace().next()?)?))
}

fn without_markup(text: &str) -> String {
    let plain = MARKUP.replace_all(text, |found: &Captures| match found.name("path") {
        Some(path) => path.as_str().to_string(),
        None if found.name("space").is_some() => " ".into(),
        None => String::new(),
    });
    Vec::from_iter(html_escape::decode_html_entities(&plain).split_whitespace()).join(" ")
}

/// `[HH:]MM:SS[.mmm]`, with a comma or a point.
fn seconds(time: &str) -> Option<f64> {
    let parts = time.trim().replace(',', ".").split(':').map(|part| part.parse().ok()).collect::<Option<Vec<f64>>>()?;
    (2..=3).contains(&parts.len()).then(|| parts.iter().fold(0.0, |sum, part| sum * 60.0 + part))
}

#[test]
fn untidy_files_give_the_same_cues() {
    let untidy = [
        "1\n00:00:01,000 --> 00:00:02,500\nTom & <i>Jo</i>\nare 1 < 2\n\n2\n00:01:00,000 --> 00:01:01,000\n42\n",
        "\n1\r\n0:00:01.0-->0:00:02.5 X1:4\r\n{\\an8}Tom & Jo \r\nare 1 < 2\r\n2\r\n00:01:00,000 --> 00:01:01,000\r\n42",
        "1\r\r\n00:00:01,000 --> 00:00:02,500\r\r\nTom & Jo\r\r\nare 1 < 2\r\r\n\r\r\n2\r\r\n00:01:00,000 --> 00:01:01,000\r\r\n42",
        "WEBVTT - x\n\nNOTE a\n\nfirst\n00:01.000 --> 00:02.500 line:0\n<v A>Tom &amp; Jo<00:01.500>\nare 1 &lt; 2\n\nlast\n01:00.000 --> 01:01.000\n42",
    ];
    for text in untidy {
        let cues = Vec::from_iter(parse(text).unwrap().into_iter().map(|cue| (cue.start, cue.end, cue.text)));
        assert_eq!(cues, [(1.0, 2.5, "Tom & Jo are 1 < 2".into()), (60.0, 61.0, "42".to_string())], "{text:?}");
    }
}

#[test]
fn markup_goes_and_all_else_stays() {
    for (marked, plain) in [
        (r##"<FONT color="#ff0000" face='A B' size=3>red</font> <B>and</ b> {b}bold{/b}"##, "red and bold"),
        (r"one\Ntwo\hthree\nfour<br>five<br />six", "one two three four five six"),
        (r"{y:i}{C:$0000ff}{\pos(1,2)\i1}quiet", "quiet"),
        ("<v.loud Mr Li><c.a.b>so</c> <lang en-GB>it</lang> <01:00:01.500>goes</v>", "so it goes"),
        ("&lt;i&gt; is a tag", "<i> is a tag"),
    ] {
        assert_eq!(without_markup(marked), plain);
    }
    for text in ["4<5 and 9>8", "a<b and c>d", "<<Salut>>", "<sighs> <jo@example.org>", "{a, b} {x: 1}", r"C:\new\home"]
    {
        assert_eq!(without_markup(text), text);
    }
}

#[test]
fn a_cue_of_no_length_is_dropped_and_an_arrow_in_text_is_kept() {
    let cues = parse("00:01,0 --> 00:01,0\nnever\n\n00:02,0 -> 00:03,0\n9:30 -> 10:00\n1: a->b\n").unwrap();
    assert_eq!(Vec::from_iter(cues.into_iter().map(|cue| cue.text)), ["9:30 -> 10:00 1: a->b"]);
}
