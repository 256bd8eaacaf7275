//! Word lists, and the one form in which words are compared and shown.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::Error;

const MAX_WORD_CHARS: usize = 200;
const MAX_LIST_BYTES: u64 = 256 << 20;

/// Lower case, composed, with single spaces and none at either end. The error says what is wrong with the word.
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

    pub fn read(path: &Path) -> Result<WordList, Error> {
        let malformed = |problem| Error::Malformed { path: path.into(), problem };
        let file = File::open(path).map_err(Error::reading(path))?;
        let mut decoded = encoding_rs_io::DecodeReaderBytes::new(file).take(MAX_LIST_BYTES + 1);
        let mut bytes = Vec::new();
        decoded.read_to_end(&mut bytes).map_err(Error::reading(path))?;
        if decoded.limit() == 0 {
            return Err(malformed(format!("a word list may hold {} MiB at most", MAX_LIST_BYTES >> 20)));
        }
        let mut words = String::with_capacity(bytes.len());
        for (number, line) in (1..).zip(String::from_utf8_lossy(&bytes).lines()) {
            for word in line.split('\r') {
                words += &normalize(word).map_err(|problem| malformed(format!("line {number} {problem}")))?;
                words.push('\n');
            }
        }
        let mut words: Vec<_> = words.lines().filter(|word| !word.is_empty()).collect();
        words.sort();
        words.dedup();
        if words.is_empty() {
            Err(malformed("the list has no words".into()))
        } else {
            Ok(WordList(words.join("\n").into()))
        }
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// The list as a file that [`Self::read`] reads back.
    pub fn text(&self) -> &str {
        &self.0
    }
}
