//! The command with its replacement strings, and what is quoted when they are filled in.

use super::options::Options;
use super::shell::Shell;
use super::word::{Syntax, Values, Word};

/// The command, ready to be filled in.
#[derive(Clone)]
pub(super) struct Template {
    words: Vec<Word>,
    quoting: Quoting,
    /// With `-N0` the arguments are empty, and make no word.
    hides_arguments: bool,
    pub shell: Shell,
}

#[derive(Clone, Copy)]
enum Quoting {
    Arguments,
    /// As when the arguments make the command.
    Nothing,
    /// Every word, as with `-q`.
    Words,
}

impl Template {
    pub fn new(command: &[String], syntax: &Syntax, options: &Options, shell: Shell) -> Template {
        let mut words = Vec::from_iter(command.iter().map(|word| Word::parse(word, syntax)));
        if !options.input.pipe && !words.iter().any(Word::has_replacement) {
            words.push(Word::parse(syntax.placeholder, syntax));
        }
        let hides_arguments = !options.input.pipe && options.input.per_command() == Some(0);
        let quoting = if options.quote {
            Quoting::Words
        } else if hides_arguments || words.first().is_some_and(Word::starts_with_replacement) {
            Quoting::Nothing
        } else {
            Quoting::Arguments
        };
        Template { words, quoting, hides_arguments, shell }
    }

    pub fn has_slot(&self) -> bool {
        self.words.iter().any(Word::has_slot)
    }

    /// The text for the shell.
    pub fn fill_in(&self, values: Values) -> String {
        let mut filled = Vec::new();
        for word in &self.words {
            match self.quoting {
                Quoting::Arguments => filled.extend(word.expand(values, Some(&self.shell))),
                Quoting::Nothing => filled.extend(word.expand(values, None)),
                Quoting::Words => {
                    let may_vanish = self.hides_arguments && word.takes_any_of(values.arguments.len());
                    let kept = word.expand(values, None).into_iter().filter(|text| !(may_vanish && text.is_empty()));
                    filled.extend(kept.map(|text| self.shell.quote(&text).into_owned()));
                }
            }
        }
        filled.join(" ")
    }
}
