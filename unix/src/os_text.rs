//! Carries file names, arguments and variables, which on Linux are any bytes, through strings and JSON without loss.
//!
//! UTF-8 stays as it is. Any other byte becomes one of the last 128 code points, U+10FF80 to U+10FFFF, which are for
//! private use. Those code points, should a name hold one, are written byte by byte in the same way.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A byte's stand-in is this plus the byte.
const BASE: u32 = 0x10_FF00;

fn stand_in(byte: u8) -> char {
    char::from_u32(BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn byte_of(letter: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(letter).checked_sub(BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

fn has_stand_in(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|letter| byte_of(letter).is_some())
}

/// The text that stands for a name.
pub fn encode(name: impl AsRef<OsStr>) -> String {
    encode_bytes(name.as_ref().as_bytes())
}

/// The same as [`encode`], for bytes that were read from a file.
pub fn encode_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match byte_of(letter) {
                None => text.push(letter),
                Some(_) => text.extend(letter.to_string().bytes().map(stand_in)),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text
}

/// The name that [`encode`] was given.
pub fn decode(text: &str) -> Cow<'_, OsStr> {
    if !has_stand_in(text) {
        return Cow::Borrowed(OsStr::new(text));
    }
    let mut bytes = Vec::with_capacity(text.len());
    for letter in text.chars() {
        match byte_of(letter) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Cow::Owned(OsString::from_vec(bytes))
}

/// The same as [`decode`], as a path.
pub fn path(text: &str) -> std::path::PathBuf {
    decode(text).into_owned().into()
}

/// For people to read: a byte that is not UTF-8 is written as `\xFC`.
pub fn readable(text: &str) -> Cow<'_, str> {
    if !has_stand_in(text) {
        return Cow::Borrowed(text);
    }
    let shown = |letter| byte_of(letter).map_or_else(|| String::from(letter), |byte| format!("\\x{byte:02X}"));
    Cow::Owned(text.chars().map(shown).collect())
}

/// As [`readable`], with line breaks and other control characters escaped too.
pub fn on_one_line(text: &str) -> String {
    let shown = |letter: char| if letter.is_control() { letter.escape_debug().to_string() } else { letter.into() };
    readable(text).chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_comes_back_as_it_was(bytes: Vec<u8>, text in "[aé\u{10ff7f}-\u{10ffff}]*") {
            let name = OsString::from_vec([&bytes, text.as_bytes()].concat());
            let encoded = encode(&name);
            prop_assert_eq!(decode(&encoded), name);
        }
    }

    #[test]
    fn utf8_stays_plain() {
        assert_eq!(encode("menü 🙂.txt"), "menü 🙂.txt");
    }
}
