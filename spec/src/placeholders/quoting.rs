//! Puts values into a shell's text, quoted so that the shell reads none of them as code.

use std::ops::Range;

use anagrammer_proto::row::Row;

use super::invocation::Syntax;
use super::shell::{self, MARK, Occurrence, Quoting, is_name_letter};
use super::{Placeholder, replace};
use crate::units::is_digits;

/// Fills in the text's placeholders. In a batch, each word that has a place for a plain value is repeated for each.
pub fn expand(text: &str, placeholders: &[Placeholder], syntax: Syntax, row: &Row) -> Result<String, String> {
    let marked = replace(text, placeholders, |_| MARK);
    let occurrences = shell::occurrences(&marked);
    if occurrences.len() != placeholders.len() {
        return Err("an argument contains a NUL byte".into());
    }
    let mut writer = Writer { marked: &marked, placeholders, occurrences, syntax, row, text: String::new() };
    if let [only] = row.plain() {
        writer.write(0..marked.len(), only)?;
        return Ok(writer.text);
    }
    let mut done = 0;
    for word in writer.repeated_words()? {
        writer.write(done..word.start, "")?;
        for (number, value) in row.plain().iter().enumerate() {
            writer.text += if number > 0 { " " } else { "" };
            writer.write(word.clone(), value)?;
        }
        done = word.end;
    }
    writer.write(done..marked.len(), "")?;
    Ok(writer.text)
}

struct Writer<'a> {
    /// The template, with a mark in place of each placeholder.
    marked: &'a str,
    placeholders: &'a [Placeholder<'a>],
    /// One for each placeholder.
    occurrences: Vec<Occurrence>,
    syntax: Syntax,
    row: &'a Row<'a>,
    /// What has been written so far.
    text: String,
}

impl Writer<'_> {
    /// Where the words are that have a place for a plain value.
    fn repeated_words(&self) -> Result<Vec<Range<usize>>, String> {
        let mut words = Vec::<Range<usize>>::new();
        for (placeholder, occurrence) in self.placeholders.iter().zip(&self.occurrences) {
            if !placeholder.is_plain() || occurrence.quoting == Quoting::Comment {
                continue;
            }
            let argument = occurrence.word.as_ref().filter(|word| word.is_argument && self.syntax == Syntax::Posix);
            match argument.map(|word| &word.span) {
                Some(span) if words.last() == Some(span) => {}
                Some(span) if words.last().is_none_or(|last| last.end <= span.start) => words.push(span.clone()),
                _ => {
                    let written = placeholder.written;
                    return Err(format!(
                        "in a batch {written} stands for several words, so in a shell's text it must be a command's \
                         argument. To use them one by one, write: for item in {written}; do ...; done"
                    ));
                }
            }
        }
        Ok(words)
    }

    /// Writes a part of the template, given the plain value whose turn it is.
    fn write(&mut self, span: Range<usize>, plain: &str) -> Result<(), String> {
        let mut done = span.start;
        let first = self.occurrences.partition_point(|occurrence| occurrence.at < span.start);
        for (placeholder, occurrence) in self.placeholders[first..].iter().zip(&self.occurrences[first..]) {
            if occurrence.at >= span.end {
                break;
            }
            self.text += &self.marked[done..occurrence.at];
            done = occurrence.at + MARK.len();
            let quoting = if self.syntax == Syntax::Posix {
                occurrence.quoting
            } else {
                Quoting::Unsure("in this kind of shell")
            };
            let would_join = self.text.trim_end_matches(is_name_letter).ends_with('$')
                || self.marked[done..].starts_with(['<', '>']);
            self.text += &quote(placeholder, placeholder.value(self.row, plain), quoting, would_join)?;
        }
        self.text += &self.marked[done..span.end];
        Ok(())
    }
}

/// A number goes in as it is, as in `{1..{}}`, unless it `would_join` its neighbours, and become part of `$name` or `2>`.
fn quote(placeholder: &Placeholder, value: &str, quoting: Quoting, would_join: bool) -> Result<String, String> {
    let written = placeholder.written;
    let escaped = placeholder.part(value).replace('\'', r"'\''");
    let is_number = is_digits(value);
    Ok(match quoting {
        Quoting::Comment => written.replace('\n', " "),
        Quoting::Single => escaped,
        Quoting::Unsure(_) if is_number => escaped,
        Quoting::Bare | Quoting::Double if is_number && !would_join => escaped,
        Quoting::Bare => format!("'{escaped}'"),
        Quoting::Double => format!("\"'{escaped}'\""),
        Quoting::Unsure(place) => {
            let what = if placeholder.is_plain() { "a line" } else { "a value" };
            return Err(format!(
                "{written} cannot be quoted safely {place}, so {what} could run as a command. \
                 Give it to the shell as an argument instead, as in: sh -c 'wc -l \"$1\"' sh {written}"
            ));
        }
    })
}
