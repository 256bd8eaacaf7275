//! SRT and WebVTT, as people save them: a cue is a line with `-->` and the text that follows it.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, ensure};
use regex::Regex;

const MAX_BYTES: u64 = 32 << 20;
/// A cue that is timed to a cut often misses it by a frame or two.
const SLACK_SECONDS: f64 = 0.085;

static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"</?[a-zA-Z0-9][^<>]*>|\{\\[^}]*\}").expect("it is valid"));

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
    let is_timing =
        |line: &str| line.contains("->") && line.starts_with(|c: char| c.is_ascii_digit()) && line.contains(':');
    let is_counter = |at: usize| {
        lines[at].parse::<u32>().is_ok()
            && lines[at + 1..].iter().find(|line| !line.is_empty()).is_some_and(|line| is_timing(line))
    };
    let is_vtt =
        lines.iter().find(|line| !line.is_empty()).is_some_and(|first| first.to_uppercase().starts_with("WEBVTT"));
    let mut cues = Vec::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| is_timing(line)) {
        let span = line.split_once("->").and_then(|(start, rest)| {
            Some((seconds(start.trim_end_matches('-'))?, seconds(rest.split_whitespace().next()?)?))
        });
        let (start, end) =
            span.with_context(|| format!("line {} is not two times such as 00:00:01,500 --> 00:00:03,000", at + 1))?;
        // In SRT, blank lines inside a cue are an accident. In WebVTT a note or the next cue's name follows one.
        let own = (at + 1..lines.len()).take_while(|at| !is_timing(lines[*at]) && !is_counter(*at)).map(|at| lines[at]);
        let own = own.skip_while(|line| line.is_empty() && !is_vtt).take_while(|line| !(is_vtt && line.is_empty()));
        let plain = MARKUP.replace_all(&Vec::from_iter(own).join(" "), "").into_owned();
        let text = Vec::from_iter(html_escape::decode_html_entities(&plain).split_whitespace()).join(" ");
        cues.push(Cue { start, end, text });
    }
    ensure!(
        !cues.is_empty() || is_vtt || text.trim().is_empty(),
        "they are neither SRT nor WebVTT: no line has times with --> between"
    );
    cues.retain(|cue| !cue.text.is_empty());
    Ok(cues)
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
