//! Word lists, and the one form in which words are compared and shown.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::Error;
use crate::hunspell::{self, Affixes};

const MAX_WORD_CHARS: usize = 200;
const MAX_LIST_BYTES: u64 = 256 << 20;

/// The word in lower case, composed, with single spaces and none at either end. An error says what is wrong with it.
pub fn normalize(word: &str) -> Result<Cow<'_, str>, String> {
    // Most are in that form already, and finding this out is far quicker.
    if word.len() <= MAX_WORD_CHARS && word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return Ok(word.into());
    }
    let parts: Vec<_> = word.split(|c: char| c.is_whitespace() || c == '\u{feff}').filter(|p| !p.is_empty()).collect();
    let word: String = parts.join(" ").to_lowercase().nfc().collect();
    if word.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        Err("is not text in UTF-8, or in UTF-16 with a byte-order mark".into())
    } else if word.chars().count() > MAX_WORD_CHARS {
        Err(format!("is longer than {MAX_WORD_CHARS} letters"))
    } else {
        Ok(word.into())
    }
}

/// Distinct, normalized words in alphabetical (code point) order, one a line.
pub struct WordList(Cow<'static, str>);

impl WordList {
    /// American English, without names, possessives and lone letters.
    pub fn built_in() -> WordList {
        WordList(include_str!(concat!(env!("OUT_DIR"), "/words.txt")).into())
    }

    /// The list that [`Self::text`] has come from.
    pub fn from_normalized(text: String) -> WordList {
        WordList(text.into())
    }

    /// Reads one word a line, or a Hunspell dictionary.
    pub fn read(path: &Path) -> Result<WordList, Error> {
        let (encoding, affixes) = match WordList::affix_file(path) {
            Some(file) => {
                let bytes = read_bytes(&file)?;
                let encoding =
                    hunspell::encoding(&bytes).map_err(|problem| Error::Malformed { path: file, problem })?;
                (encoding, Affixes::parse(&encoding.decode(&bytes).0))
            }
            None => (encoding_rs::UTF_8, Affixes::default()),
        };
        let bytes = read_bytes(path)?;
        let text = encoding.decode(&bytes).0;
        let affixes = (is_dic(path) || hunspell::is_dictionary(&text)).then_some(&affixes);
        WordList::parse(&text, affixes).map_err(|problem| Error::Malformed { path: path.into(), problem })
    }

    /// The `.aff` beside a Hunspell dictionary.
    pub fn affix_file(list: &Path) -> Option<PathBuf> {
        Some(list.with_extension("aff")).filter(|file| is_dic(list) && file.is_file())
    }

    fn parse(text: &str, affixes: Option<&Affixes>) -> Result<WordList, String> {
        let mut words = String::with_capacity(text.len());
        let mut forbidden = HashSet::new();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let mut problem = None;
            let mut take = |word: &str, is_allowed: bool| match normalize(word) {
                Ok(plain) if is_allowed => words.extend([&plain, "\n"]),
                // A dictionary may forbid a word in one letter case and allow it in another.
                Ok(_) => _ = forbidden.insert(word.to_string()),
                Err(found) => problem = Some(found),
            };
            match affixes {
                Some(_) if number == 1 && hunspell::is_count(line) => {}
                Some(affixes) => affixes.expand(line, &mut take),
                None => take(line, true),
            }
            if let Some(problem) = problem {
                return Err(format!("line {number} {problem}"));
            }
            if words.len() as u64 > MAX_LIST_BYTES {
                return Err(too_long());
            }
        }
        let mut words: Vec<_> = words.lines().filter(|word| !word.is_empty() && !forbidden.contains(*word)).collect();
        words.sort();
        words.dedup();
        if words.is_empty() { Err("the list has no words".into()) } else { Ok(WordList(words.join("\n").into())) }
    }

    /// The words, in order.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// The list as a file that [`Self::read`] reads back.
    pub fn text(&self) -> &str {
        &self.0
    }
}

fn is_dic(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("dic"))
}

fn too_long() -> String {
    format!("a word list may hold {} MiB at most", MAX_LIST_BYTES >> 20)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut file = File::open(path).map_err(Error::reading(path))?.take(MAX_LIST_BYTES + 1);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::reading(path))?;
    if file.limit() == 0 { Err(Error::Malformed { path: path.into(), problem: too_long() }) } else { Ok(bytes) }
}
