//! Reads a text file as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::io::Read;
use std::path::Path;

use anagrammer_proto::api::MAX_REQUEST_BYTES;
use anagrammer_unix::{os_text, stdio};
use anyhow::{Context, bail, ensure};
use encoding_rs::{Encoding, UTF_8};

/// Reads a file, or for `-` stdin. Lines end in `\n`, however they ended there.
pub fn read(path: &Path) -> anyhow::Result<String> {
    read_with(path, |bytes| text_of(&bytes))
}

/// Like [`read`], for lines that may be file names: bytes that are not UTF-8 are kept, as [`os_text`] keeps them.
pub fn read_lines(path: &Path) -> anyhow::Result<String> {
    read_with(path, |bytes| match Encoding::for_bom(&bytes) {
        Some((encoding, _)) if encoding != UTF_8 => text_of(&bytes),
        mark => checked(&os_text::encode_bytes(&bytes[mark.map_or(0, |(_, length)| length)..]), false),
    })
}

/// Opens a file, or for `-` stdin.
pub fn open(path: &Path) -> anyhow::Result<Box<dyn Read + Send>> {
    if path == "-" {
        return Ok(Box::new(stdio::stdin()));
    }
    Ok(Box::new(std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}

/// Like [`read`], for any source. `expected_bytes` only sizes the buffer.
pub fn decode(source: impl Read, expected_bytes: u64) -> anyhow::Result<String> {
    text_of(&bytes_of(source, expected_bytes)?)
}

/// Whether a text starts with the byte-order mark of UTF-32, which no decoder of ours reads.
pub fn is_utf32(start: &[u8]) -> bool {
    start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff")
}

fn read_with(path: &Path, decode: impl Fn(Vec<u8>) -> anyhow::Result<String>) -> anyhow::Result<String> {
    bytes_of(open(path)?, 0).and_then(decode).with_context(|| format!("cannot read {}", path.display()))
}

fn bytes_of(source: impl Read, expected_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity((expected_bytes as usize).min(MAX_REQUEST_BYTES) + 1);
    source.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_REQUEST_BYTES, "it is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20);
    Ok(bytes)
}

fn text_of(bytes: &[u8]) -> anyhow::Result<String> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    checked(&text, is_malformed)
}

fn checked(text: &str, is_malformed: bool) -> anyhow::Result<String> {
    let replaced = if is_malformed { text.find(char::REPLACEMENT_CHARACTER) } else { None };
    if let Some(at) = memchr::memchr(0, text.as_bytes()).or(replaced) {
        let line = text[..at].matches('\n').count() + 1;
        bail!("line {line} is not text in UTF-8, or in UTF-16 with a byte-order mark");
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() })
}

#[test]
fn lines_keep_bytes_that_are_not_utf8() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| read_lines(file.path()).unwrap()).unwrap();
    assert_eq!(os_text::decode(&lines(b"\xef\xbb\xbfmen\xfc\r\n")).as_encoded_bytes(), b"men\xfc\n");
    assert!(read(file.path()).is_err());
    assert_eq!(lines(b"\xff\xfe\xfc\0\n\0"), "ü\n");
}
