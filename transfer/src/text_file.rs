//! Reads a text file as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::io::Read;
use std::path::Path;

use anagrammer_proto::api::MAX_REQUEST_BYTES;
use anyhow::{Context, bail, ensure};

/// `-` is stdin.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let read = || if path == "-" { decode(std::io::stdin(), 0) } else { decode(std::fs::File::open(path)?, 0) };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Lines end in `\n`, however they ended in the source.
pub fn decode(source: impl Read, expected_bytes: u64) -> anyhow::Result<String> {
    let mut bytes = Vec::with_capacity(expected_bytes as usize + 1);
    source.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_REQUEST_BYTES, "it is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) =
        memchr::memchr(0, text.as_bytes()).or_else(|| is_malformed.then(|| text.find('\u{fffd}')).flatten())
    {
        bail!(
            "line {} is not text in UTF-8, or in UTF-16 with a byte-order mark",
            text[..at].matches('\n').count() + 1
        );
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() })
}
