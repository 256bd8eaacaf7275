//! Cuts input files into pieces at line ends, and feeds a piece to a mapper.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

const BUFFER_BYTES: usize = 128 << 10;
const GZIP: &[u8] = b"\x1f\x8b";

/// xz, zstd, zip and LZ4.
const OTHER_PACKINGS: [&[u8]; 4] = [b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\x04\x22\x4d\x18"];

/// A file, or some of its lines.
#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Piece {
    /// Where it is.
    pub file: Location,
    /// The first byte, and the one after the last. By default, all.
    pub range: Option<(u64, u64)>,
    /// What to call it, if the file is a copy.
    pub label: Option<String>,
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.label, self.range) {
            (Some(label), _) => f.write_str(label),
            (None, Some((start, end))) => write!(f, "{} (bytes {start} to {end})", self.file),
            (None, None) => self.file.fmt(f),
        }
    }
}

/// Pieces of about `size` bytes, each with its length. A file that is compressed or in UTF-16 stays whole.
pub fn split(path: &Path, size: u64) -> io::Result<Vec<(Piece, u64)>> {
    let mut file = BufReader::new(File::open(path)?);
    let length = file.get_ref().metadata()?.len();
    let piece = |range| Piece { file: Location::Path(path.into()), range, label: None };
    let start = file.fill_buf()?;
    if length <= size || [GZIP, b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| start.starts_with(mark)) {
        return Ok(vec![(piece(None), length)]);
    }
    let even = length.div_ceil(length.div_ceil(size));
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < length {
        let from = file.seek(SeekFrom::Start(start + even - 1))?;
        let end = length.min(from + file.skip_until(b'\n')? as u64);
        pieces.push((piece(Some((start, end))), end - start));
        start = end;
    }
    Ok(pieces)
}

impl Piece {
    /// The file as the submitter knows it, without any login.
    pub fn name(&self) -> String {
        match (&self.label, &self.file) {
            (Some(label), _) => label.clone(),
            (None, Location::Path(path)) => os_text::encode(path),
            (None, other) => other.to_string(),
        }
    }

    /// Writes its lines in UTF-8, each ended by a bare line feed. `path` is where the file is on this host.
    pub(super) fn feed(&self, path: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
        let unreadable = || format!("cannot read {self}");
        let (start, end) = self.range.unwrap_or((0, u64::MAX));
        let mut file = File::open(path).with_context(unreadable)?;
        file.seek(SeekFrom::Start(start))?;
        let mut raw = BufReader::with_capacity(BUFFER_BYTES, file.take(end.saturating_sub(start)));
        // Only a file's first bytes say how it is coded. The same bytes further on are data.
        if start == 0 {
            let text = decoded(&mut raw).with_context(unreadable)?;
            copy_lines(BufReader::with_capacity(BUFFER_BYTES, text), out).with_context(unreadable)?;
        } else {
            copy_lines(&mut raw, out).with_context(unreadable)?;
        }
        ensure!(self.range.is_none() || raw.get_ref().limit() == 0, "{self} was cut short while it was being read");
        Ok(())
    }
}

fn decoded<'a>(mut raw: impl BufRead + 'a) -> anyhow::Result<impl Read + 'a> {
    let first = raw.fill_buf()?;
    let is_bzip2 = first.starts_with(b"BZh") && first.get(4..10) == Some(b"1AY&SY");
    let is_packed = is_bzip2 || OTHER_PACKINGS.iter().any(|mark| first.starts_with(mark));
    ensure!(!is_packed, "it is compressed, and not with gzip; unpack it first");
    ensure!(!anagrammer_transfer::text_file::is_utf32(first), "it is in UTF-32; save it as UTF-8");
    let is_zipped = first.starts_with(GZIP);
    let raw: Box<dyn Read> =
        if is_zipped { Box::new(flate2::bufread::MultiGzDecoder::new(raw)) } else { Box::new(raw) };
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw))
}

/// Drops the carriage return before each line feed, and ends the last line. Any other carriage return is data.
fn copy_lines(mut text: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
    let mut last = b'\n';
    while let chunk @ &[.., end] = text.fill_buf()? {
        // One at the end of a chunk was held back until the next byte was known.
        if last == b'\r' && chunk[0] != b'\n' {
            out.write_all(b"\r")?;
        }
        let mut from = 0;
        for at in memchr::memchr_iter(b'\r', chunk).filter(|at| matches!(chunk.get(at + 1), None | Some(b'\n'))) {
            out.write_all(&chunk[from..at])?;
            from = at + 1;
        }
        out.write_all(&chunk[from..])?;
        last = end;
        let length = chunk.len();
        text.consume(length);
    }
    match last {
        b'\n' => Ok(()),
        b'\r' => out.write_all(b"\r\n"),
        _ => out.write_all(b"\n"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn pieces_hold_every_line_once(text in "[aé\t\r\n\n\u{feff}]{0,90}", size in 1..40u64) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("\u{feff}{text}.")).unwrap();
            let mut fed = Vec::new();
            for (piece, _) in split(file.path(), size).unwrap() {
                piece.feed(file.path(), &mut fed).unwrap();
            }
            prop_assert_eq!(String::from_utf8(fed).unwrap(), text.replace("\r\n", "\n") + ".\n");
        }

        #[test]
        fn line_ends_do_not_depend_on_where_reads_stop(text in "[a\r\n]{0,20}[a\r]", capacity in 1..5usize) {
            let mut fed = Vec::new();
            copy_lines(BufReader::with_capacity(capacity, text.as_bytes()), &mut fed).unwrap();
            prop_assert_eq!(String::from_utf8(fed).unwrap(), text.replace("\r\n", "\n") + "\n");
        }
    }

    #[test]
    fn a_piece_that_is_no_longer_all_there_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a\nb\nc\nd\n").unwrap();
        let pieces = split(file.path(), 4).unwrap();
        file.as_file().set_len(6).unwrap();
        let error = pieces[1].0.feed(file.path(), &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("was cut short"), "{error}");
    }
}
