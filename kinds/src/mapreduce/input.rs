//! Cuts input files into pieces at line ends, and feeds a piece to a mapper.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anagrammer_proto::location::Location;
use anyhow::{Context, ensure};

const BUFFER_BYTES: usize = 128 << 10;
const GZIP: &[u8] = b"\x1f\x8b";

/// xz, zstd, zip and bzip2.
const OTHER_PACKINGS: [&[u8]; 4] = [b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"BZh91AY&SY"];

/// A file, or some of its lines.
#[derive(Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Piece {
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
    let (mut pieces, mut start, even) = (Vec::new(), 0, length.div_ceil(length.div_ceil(size)));
    while start < length {
        let from = file.seek(SeekFrom::Start(start + even - 1))?;
        let end = length.min(from + file.skip_until(b'\n')? as u64);
        pieces.push((piece(Some((start, end))), end - start));
        start = end;
    }
    Ok(pieces)
}

impl Piece {
    /// Writes its lines in UTF-8, each ended by a bare line feed. `path` is where the file is on this host.
    pub(super) fn feed(&self, path: &Path, out: &mut dyn Write) -> anyhow::Result<()> {
        let mut file = File::open(path).with_context(|| format!("cannot read {self}"))?;
        let (start, end) = self.range.unwrap_or((0, u64::MAX));
        file.seek(SeekFrom::Start(start))?;
        let mut raw = BufReader::new(file.take(end.saturating_sub(start)));
        let first = raw.fill_buf().with_context(|| format!("cannot read {self}"))?;
        ensure!(
            start > 0 || !OTHER_PACKINGS.iter().any(|mark| first.starts_with(mark)),
            "{} is compressed, and not with gzip; unpack it first",
            self.file
        );
        let is_zipped = start == 0 && first.starts_with(GZIP);
        let raw: Box<dyn Read> =
            if is_zipped { Box::new(flate2::bufread::MultiGzDecoder::new(raw)) } else { Box::new(raw) };
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw);
        let (mut text, mut last) = (BufReader::with_capacity(BUFFER_BYTES, text), b'\n');
        while let chunk @ &[first, ..] = text.fill_buf().with_context(|| format!("cannot read {self}"))? {
            // A carriage return ends a line too, and a line feed after it adds nothing.
            let (mut from, length) = (usize::from(last == b'\r' && first == b'\n'), chunk.len());
            for at in memchr::memchr_iter(b'\r', chunk) {
                out.write_all(&chunk[from..at]).and_then(|()| out.write_all(b"\n"))?;
                from = at + 1 + usize::from(chunk.get(at + 1) == Some(&b'\n'));
            }
            out.write_all(&chunk[from..])?;
            last = chunk[length - 1];
            text.consume(length);
        }
        Ok(if b"\r\n".contains(&last) { Ok(()) } else { out.write_all(b"\n") }?)
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(5), cases: 64, ..Default::default() })]
    #[test]
    fn pieces_hold_every_line_once(lines in proptest::collection::vec("[a-cé\t ]{0,9}", 1..30), size in 1..40u64, ending in "\r|\r?\n") {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{}.", lines.join(&ending))).unwrap();
        let mut fed = Vec::new();
        for (piece, _) in split(file.path(), size).unwrap() {
            piece.feed(file.path(), &mut fed).unwrap();
        }
        assert_eq!(String::from_utf8(fed).unwrap(), lines.join("\n") + ".\n");
    }
}
