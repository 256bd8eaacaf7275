//! Puts values into a shell's text, quoted so that the shell reads none of them as code.

use std::ops::Range;

use anagrammer_proto::row::Row;

use super::invocation::Syntax;
use super::shell::{self, MARK, Occurrence, Quoting, is_name_letter};
use super::{Placeholder, Turn, replace};
use crate::units::is_digits;

/// Fills in the text's placeholders. A word with a place for a plain value or an input is repeated for each.
pub fn expand(
    text: &str,
    placeholders: &[Placeholder],
    syntax: Syntax,
    row: &Row,
    inputs: &[String],
) -> Result<String, String> {
    let marked = replace(text, placeholders, |_| MARK.into());
    let occurrences = shell::occurrences(&marked);
    if occurrences.len() != placeholders.len() {
        return Err("an argument contains a NUL byte".into());
    }
    let mut writer = Writer { marked: &marked, placeholders, occurrences, syntax, row, text: String::new() };
    // A word is repeated only for what there is not exactly one of.
    let only = Turn { plain: row.plain().first().unwrap_or(&""), input: inputs.first().map_or("", String::as_str) };
    let is_list = |placeholder: &Placeholder| {
        (placeholder.is_plain() && row.plain().len() != 1) || (placeholder.is_input() && inputs.len() != 1)
    };
    let mut done = 0;
    for word in writer.repeated_words(is_list)? {
        writer.write(done..word.start, only)?;
        for (number, turn) in Turn::all(&placeholders[writer.places_in(&word)], row, inputs).enumerate() {
            writer.text += if number > 0 { " " } else { "" };
            writer.write(word.clone(), turn)?;
        }
        done = word.end;
    }
    writer.write(done..marked.len(), only)?;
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
    /// Where the words are that have a placeholder for a list.
    fn repeated_words(&self, is_list: impl Fn(&Placeholder) -> bool) -> Result<Vec<Range<usize>>, String> {
        let mut words = Vec::<Range<usize>>::new();
        for (placeholder, occurrence) in self.placeholders.iter().zip(&self.occurrences) {
            if !is_list(placeholder) || occurrence.quoting == Quoting::Comment {
                continue;
            }
            let argument = occurrence.word.as_ref().filter(|word| word.is_argument && self.syntax == Syntax::Posix);
            match argument.map(|word| &word.span) {
                Some(span) if words.last() == Some(span) => {}
                Some(span) if words.last().is_none_or(|last| last.end <= span.start) => words.push(span.clone()),
                _ => {
                    let written = placeholder.written;
                    let when = if placeholder.is_plain() { "in a batch " } else { "" };
                    return Err(format!(
                        "{when}{written} stands for several words, so in a shell's text it must be a command's \
                         argument. To use them one by one, write: for item in {written}; do ...; done"
                    ));
                }
            }
        }
        Ok(words)
    }

    /// Which of the placeholders are in this part of the template.
    fn places_in(&self, span: &Range<usize>) -> Range<usize> {
        let before = |end| self.occurrences.partition_point(|occurrence| occurrence.at < end);
        before(span.start)..before(span.end)
    }

    /// Writes a part of the template.
    fn write(&mut self, span: Range<usize>, turn: Turn) -> Result<(), String> {
        let mut done = span.start;
        let places = self.places_in(&span);
        for (placeholder, occurrence) in self.placeholders[places.clone()].iter().zip(&self.occurrences[places]) {
            self.text += &self.marked[done..occurrence.at];
            done = occurrence.at + MARK.len();
            let quoting = if self.syntax == Syntax::Posix {
                occurrence.quoting
            } else {
                Quoting::Unsure("in this kind of shell")
            };
            let would_join = self.text.trim_end_matches(is_name_letter).ends_with('$')
                || self.marked[done..].starts_with(['<', '>']);
            self.text += &quote(placeholder, placeholder.value(self.row, turn), quoting, would_join)?;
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
