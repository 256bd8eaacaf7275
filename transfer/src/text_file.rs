//! Reads a text file as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::io::Read;
use std::path::Path;

use anagrammer_proto::api::MAX_REQUEST_BYTES;
use anyhow::{Context, ensure};

/// `-` is stdin. Lines end in `\n`, however they ended in the file.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source)
            .take(MAX_REQUEST_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_REQUEST_BYTES, "it is too large: the limit is {} MiB", MAX_REQUEST_BYTES >> 20);
        let is_text = |line: &[u8]| str::from_utf8(line).is_ok() && !line.contains(&0);
        let bad_line =
            (1..).zip(bytes.split(|byte| *byte == b'\n')).find(|(_, line)| !is_text(line)).map(|(number, _)| number);
        ensure!(
            bad_line.is_none(),
            "line {} is not text in UTF-8, or in UTF-16 with a byte-order mark",
            bad_line.unwrap_or(0)
        );
        Ok(String::from_utf8(bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
