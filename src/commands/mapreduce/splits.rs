//! Shares the input out among mappers. The shares depend on the input alone, not on where it runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anagrammer_kinds::mapreduce::{Piece, split};
use anagrammer_proto::location::Location;
use anyhow::Context;
use walkdir::{DirEntry, WalkDir};

/// Enough to keep a few cores busy, and to even out their loads.
const USUAL_MAPPERS: u64 = 8;
const MOST_MAPPERS: u64 = 1000;
const SMALLEST_BYTES: u64 = 1 << 20;
const LARGEST_BYTES: u64 = 128 << 20;
const MOST_PIECES: usize = 1000;

/// Each mapper's pieces. What can be read only once, such as stdin, is copied to `scratch`.
pub fn share_out(
    inputs: &[Location],
    output: &Location,
    size: Option<u64>,
    scratch: &Path,
) -> anyhow::Result<Vec<Vec<Piece>>> {
    let (mut files, mut shares) = (Vec::new(), Vec::new());
    for (number, input) in inputs.iter().enumerate() {
        match input {
            Location::Path(path) => {
                let copy = scratch.join(format!("input-{number}"));
                files.extend(files_of(path, output, copy).with_context(|| format!("cannot read {input}"))?);
            }
            elsewhere => shares.push(vec![Piece { file: elsewhere.clone(), range: None, label: None }]),
        }
    }
    let total = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<io::Result<u64>>()?;
    let size = size
        .unwrap_or(total.div_ceil(USUAL_MAPPERS).clamp(SMALLEST_BYTES, LARGEST_BYTES))
        .max(total / MOST_MAPPERS + 1);
    let mut room = 0;
    for file in files {
        for (piece, length) in split(&file, size).with_context(|| format!("cannot read {}", file.display()))? {
            match shares.last_mut().filter(|share| length < room && share.len() < MOST_PIECES) {
                Some(share) => share.push(piece),
                None if length == 0 => {}
                None => {
                    shares.push(vec![piece]);
                    room = size;
                }
            }
            room = room.saturating_sub(length);
        }
    }
    Ok(shares)
}

/// As in Hadoop, a folder's files that start with `.` or `_` are not data.
fn files_of(path: &Path, output: &Location, copy: PathBuf) -> anyhow::Result<Vec<PathBuf>> {
    if path == "-" || !(path.metadata()?.is_file() || path.is_dir()) {
        io::copy(&mut File::open(if path == "-" { "/dev/stdin".as_ref() } else { path })?, &mut File::create(&copy)?)?;
        return Ok(vec![copy]);
    }
    let mut root = Location::Path(path.into());
    root.anchor(&std::env::current_dir()?);
    let is_data = |entry: &DirEntry| {
        entry.depth() == 0
            || !(matches!(entry.file_name().as_encoded_bytes()[0], b'.' | b'_') || output.path() == Some(entry.path()))
    };
    let entries = WalkDir::new(root.path().unwrap_or(path))
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_data);
    let paths = entries.map(|entry| Ok(entry?.into_path())).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

/// For another host, which should be sent its own bytes and not the whole file.
pub fn cut_out(piece: &mut Piece, copy: PathBuf) -> io::Result<()> {
    let (Location::Path(path), Some((start, end))) = (&piece.file, piece.range) else { return Ok(()) };
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    io::copy(&mut file.take(end - start), &mut File::create(&copy)?)?;
    *piece = Piece { label: Some(piece.to_string()), file: Location::Path(copy), range: None };
    Ok(())
}
