//! The sources of arguments: stdin, files, and the lists after `:::`.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};

use anagrammer_spec::units::MAX_TEXT_BYTES;
use anagrammer_unix::{os_text, say, stdio};
use anyhow::{Context, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};

use super::Record;
use super::amounts::{Escapes, unescape};
use super::options::Input;

const SEPARATORS: [&str; 4] = [":::", ":::+", "::::", "::::+"];

/// Where some arguments come from.
pub(super) struct Source {
    origin: Origin,
    /// Whether it goes in step with the source before it, as after `:::+`.
    pub is_linked: bool,
}

#[derive(PartialEq)]
enum Origin {
    Stdin,
    File(String),
    List(Vec<String>),
}

/// The words up to the first `:::` or `::::`.
pub(super) fn command_of(words: &[String]) -> &[String] {
    words.split(|word| SEPARATORS.contains(&word.as_str())).next().unwrap_or_default()
}

/// The sources that `-a` and the words after the command name. With none, stdin is the source.
pub(super) fn sources_of(files: &[String], words: &[String]) -> anyhow::Result<Vec<Source>> {
    let file = |name: &String, is_linked| Source {
        origin: if name == "-" { Origin::Stdin } else { Origin::File(name.clone()) },
        is_linked,
    };
    // A separator with nothing after it, and no other list, counts for nothing.
    let words = if words.len() == 1 { &[] } else { words };
    if files.is_empty() && words.is_empty() {
        if stdio::stdin().is_terminal() {
            say!("hint: the arguments are read from the terminal, up to Ctrl-D. They can also follow `:::`.");
        }
        return Ok(vec![Source { origin: Origin::Stdin, is_linked: false }]);
    }
    let mut sources = Vec::from_iter(files.iter().map(|name| file(name, false)));
    for list in words.chunk_by(|_, next| !SEPARATORS.contains(&next.as_str())) {
        let [separator, values @ ..] = list else { continue };
        let is_linked = separator.ends_with('+');
        if separator.starts_with("::::") {
            sources.extend(values.iter().map(|name| file(name, is_linked)));
        } else {
            sources.push(Source { origin: Origin::List(values.to_vec()), is_linked });
        }
    }
    let from_stdin = sources.iter().filter(|source| source.origin == Origin::Stdin).count();
    ensure!(from_stdin <= 1, "stdin is named as a source {from_stdin} times, and can be read only once");
    Ok(sources)
}

/// How a source is cut into lines, and a line into columns.
#[derive(Clone)]
pub(super) struct Format {
    delimiter: Vec<u8>,
    column_separator: Option<Regex>,
    trims_columns: bool,
}

impl Format {
    pub fn new(input: &Input) -> anyhow::Result<Format> {
        let delimiter = match &input.delimiter {
            Some(text) => unescape(text, Escapes::All),
            None => vec![if input.null { 0 } else { b'\n' }],
        };
        ensure!(!delimiter.is_empty(), "an empty --delimiter is not supported");
        let pattern = input.colsep.as_deref().or(input.header.as_ref().map(|_| "\t"));
        // As in Perl, the pattern matches bytes.
        let compile = |pattern| RegexBuilder::new(&os_text::readable(pattern)).unicode(false).build();
        let column_separator =
            pattern.map(compile).transpose().context("--colsep has a pattern that is not supported")?;
        Ok(Format { delimiter, column_separator, trims_columns: input.colsep.is_some() })
    }

    /// Splits as Perl does: what a group in the pattern matches is a column too.
    fn split<'a>(&self, line: &'a [u8]) -> Vec<&'a [u8]> {
        let mut columns = Vec::new();
        let mut start = 0;
        for found in self.column_separator.iter().flat_map(|separator| separator.captures_iter(line)) {
            let separator = found.get_match();
            if separator.end() > start {
                columns.push(&line[start..separator.start()]);
                columns.extend(found.iter().skip(1).map(|group| group.map_or(&[][..], |group| group.as_bytes())));
                start = separator.end();
            }
        }
        columns.push(&line[start..]);
        columns
    }
}

/// Reads a source's lines as they are asked for.
pub(super) struct Reader {
    name: String,
    input: Box<dyn BufRead + Send>,
    format: Format,
    has_warned: bool,
}

impl Reader {
    pub fn open(source: Source, format: Format) -> anyhow::Result<Reader> {
        let (name, input): (String, Box<dyn BufRead + Send>) = match source.origin {
            Origin::Stdin => ("stdin".into(), Box::new(BufReader::new(stdio::stdin()))),
            Origin::File(name) => {
                let shown = os_text::readable(&name).into_owned();
                let file = File::open(os_text::path(&name)).with_context(|| format!("cannot read {shown}"))?;
                (shown, Box::new(BufReader::new(file)))
            }
            // A list is read as a file would be, so an argument that holds the delimiter counts as two.
            Origin::List(values) => {
                let ended = |value: &String| [os_text::decode(value).as_encoded_bytes(), &format.delimiter].concat();
                ("the arguments".into(), Box::new(Cursor::new(Vec::from_iter(values.iter().flat_map(ended)))))
            }
        };
        Ok(Reader { name, input, format, has_warned: false })
    }

    /// Reads a line as the names of the columns.
    pub fn read_header(&mut self) -> anyhow::Result<Vec<String>> {
        let line = self.read_line()?.unwrap_or_default();
        let line = line.strip_suffix(b"\r").unwrap_or(&line);
        Ok(self.format.split(line).into_iter().map(os_text::encode_bytes).collect())
    }

    /// The next line, without its delimiter.
    fn read_line(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        let delimiter = self.format.delimiter.as_slice();
        let last_byte = delimiter.last().copied().unwrap_or_default();
        let mut input = self.input.by_ref().take(MAX_TEXT_BYTES as u64);
        let mut line = Vec::new();
        while input.read_until(last_byte, &mut line).with_context(|| format!("cannot read {}", self.name))? > 0 {
            if line.ends_with(delimiter) {
                line.truncate(line.len() - delimiter.len());
                return Ok(Some(line));
            }
        }
        if input.limit() == 0 {
            bail!("a line of {} is too long for a command, which may have {MAX_TEXT_BYTES} bytes", self.name);
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    fn record(&mut self, line: &[u8]) -> Record {
        if line.contains(&0) && !std::mem::replace(&mut self.has_warned, true) {
            say!("warning: no argument can hold a NUL, so those in {} are written as \\0. Did you mean -0?", self.name);
        }
        let is_space = |letter: char| letter.is_ascii_whitespace() || letter == '\x0b';
        let value = |column| {
            let value = os_text::encode_bytes(column);
            if self.format.trims_columns { value.trim_matches(is_space) } else { &value }.replace('\0', r"\0")
        };
        self.format.split(line).into_iter().map(value).collect()
    }
}

impl Iterator for Reader {
    type Item = anyhow::Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.read_line().transpose()?;
        Some(line.map(|line| self.record(&line)))
    }
}
