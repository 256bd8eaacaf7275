//! Shows a member's output as a terminal would: with its colours, and without what it has written over.

use std::time::{Duration, Instant};

use avt::{Color, Pen, Terminal};
use schemars::JsonSchema;
use serde::Serialize;

const COLUMNS: usize = 400;
/// How far up the cursor can go, as it does for several progress bars.
const ROWS: usize = 50;
/// A few bytes can ask for thousands of rows, so no more than these are kept.
const SCROLLBACK: usize = 4000;
/// The terminal drops its oldest rows only between two feeds.
const FEED_LETTERS: usize = 64;
/// An escape can repeat a letter 65,535 times. A page of those is given up after this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// Has each line feed return the cursor too, as a terminal's driver does.
const NEW_LINE_MODE: &str = "\x1b[20h";

/// A run of text in one style. Line breaks are part of the text.
#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Run {
    pub text: String,
    /// A number in xterm's palette of 256, or `#RRGGBB`.
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    background: Option<String>,
    /// Any of `bold`, `italic`, `underline` and `inverse`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    styles: Vec<&'static str>,
}

impl Run {
    fn new(pen: &Pen) -> Run {
        let name = |color| match color {
            Color::Indexed(number) => number.to_string(),
            Color::RGB(rgb) => format!("#{:02x}{:02x}{:02x}", rgb.r, rgb.g, rgb.b),
        };
        let styles = [
            ("bold", pen.is_bold()),
            ("italic", pen.is_italic()),
            ("underline", pen.is_underline()),
            ("inverse", pen.is_inverse()),
        ];
        Run {
            text: String::new(),
            color: pen.foreground().map(name),
            background: pen.background().map(name),
            styles: styles.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect(),
        }
    }
}

/// What a terminal and its scrollback show after this output.
pub fn render(output: &str) -> Vec<Run> {
    let Ok(mut terminal) = Terminal::with_scrollback(COLUMNS, ROWS, Some(SCROLLBACK)) else { return Vec::new() };
    terminal.feed(NEW_LINE_MODE);
    let mut rest = output;
    let began = Instant::now();
    while !rest.is_empty() {
        if began.elapsed() > PATIENCE {
            terminal.feed("\x18\x1b[m\n[anagrammer: the rest takes too long to draw; download it]");
            break;
        }
        let (some, more) = rest.split_at(rest.ceil_char_boundary(FEED_LETTERS));
        terminal.feed(some);
        rest = more;
    }

    let mut runs = vec![Run::default()];
    let mut pen = Pen::default();
    let mut write = |letter, next: &Pen| {
        if *next != pen {
            pen = *next;
            runs.push(Run::new(next));
        }
        runs.last_mut().into_iter().for_each(|run| run.text.push(letter));
    };
    // Empty rows count only if something follows them.
    let mut line_breaks = 0;
    for row in terminal.screen().all_rows() {
        let is_blank = |cell: &avt::Cell| cell.char() == ' ' && cell.pen().background().is_none();
        let used = row.cells().iter().rposition(|cell| row.wraps_to_next() || !is_blank(cell)).map_or(0, |at| at + 1);
        for cell in row.cells()[..used].iter().filter(|cell| cell.width() > 0) {
            (0..std::mem::take(&mut line_breaks)).for_each(|_| write('\n', &Pen::default()));
            write(cell.char(), cell.pen());
        }
        line_breaks += usize::from(!row.wraps_to_next());
    }
    runs.retain(|run| !run.text.is_empty());
    runs
}

/// The same without styles.
pub fn plain(output: &str) -> String {
    render(output).into_iter().map(|run| run.text).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn escapes_and_returns_do_what_they_do_on_a_terminal() {
        assert_eq!(plain("10%\r50%\rdone\n\na\tb\r\nx\x08y\x1b]0;title\x07\n"), "done\n\na       b\ny");
        assert_eq!(plain("one 1\ntwo 1\n\x1b[2Aone 2\n\x1b[Ktwo"), "one 2\ntwo");
        let red = Run { text: "日本".into(), color: Some("1".into()), styles: vec!["bold"], ..Run::default() };
        assert_eq!(render("\x1b[1;31m日本\x1b[m!"), [red, Run { text: "!".into(), ..Run::default() }]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50, ..ProptestConfig::default() })]

        #[test]
        fn plain_lines_stay_as_they_are(text in "(([a-cé<&] ?){0,600}z\n){0,5}z") {
            prop_assert_eq!(plain(&text), text);
        }
    }
}
