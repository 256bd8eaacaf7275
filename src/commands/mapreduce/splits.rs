//! Shares the input out among mappers. The shares depend on the input alone, not on where it runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_kinds::mapreduce::{Piece, split};
use anagrammer_spec::location::Location;
use anagrammer_unix::stdio;
use anyhow::{Context, bail, ensure};
use walkdir::{DirEntry, WalkDir};

/// Enough to keep a few cores busy, and to even out their loads.
const USUAL_MAPPERS: u64 = 8;
const MOST_MAPPERS: u64 = 1000;
const SMALLEST_BYTES: u64 = 1 << 20;
const LARGEST_BYTES: u64 = 128 << 20;
const MOST_PIECES: usize = 1000;

const PAGE_BYTES: u64 = 4096;

/// The input files as they were when they were shared out.
pub struct Snapshot(Vec<(PathBuf, Version)>);

#[derive(PartialEq)]
struct Version {
    inode: u64,
    length: u64,
    modified: SystemTime,
}

impl Version {
    fn of(file: &Path) -> io::Result<Version> {
        let metadata = file.metadata()?;
        Ok(Version { inode: metadata.ino(), length: metadata.len(), modified: metadata.modified()? })
    }
}

impl Snapshot {
    /// Mappers read at different times, so a file that changes gives lines that were never in it together.
    pub fn check_unchanged(&self) -> anyhow::Result<()> {
        for (file, version) in &self.0 {
            ensure!(
                Version::of(file).is_ok_and(|now| now == *version),
                "{} changed while it was being read; for a file that is still written to, give a copy, or - and `<FILE`",
                file.display()
            );
        }
        Ok(())
    }
}

/// Each mapper's pieces. What can be read only once, such as stdin, is copied to `scratch`.
pub fn share_out(
    inputs: &[Location],
    output: &Location,
    size: Option<u64>,
    scratch: &Path,
) -> anyhow::Result<(Vec<Vec<Piece>>, Snapshot)> {
    let mut files = Vec::new();
    let mut shares = Vec::new();
    for (number, input) in inputs.iter().enumerate() {
        match input {
            Location::Path(path) => {
                let copy = scratch.join(format!("input-{number}"));
                files.extend(files_of(path, output, copy).with_context(|| format!("cannot read {input}"))?);
            }
            elsewhere => shares.push(vec![Piece { file: elsewhere.clone(), range: None, label: None }]),
        }
    }
    let parts = output.path().and_then(|folder| folder.canonicalize().ok());
    let is_part = |file: &PathBuf| {
        let file = file.canonicalize().unwrap_or_default();
        file.parent() == parts.as_deref()
            && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-"))
    };
    if let Some(part) = files.iter().find(|file| is_part(file)) {
        bail!("the input {} would be replaced by the output; choose another --output", part.display());
    }
    let versions = files.iter().map(|file| Ok((file.clone(), Version::of(file)?)));
    let snapshot = Snapshot(versions.collect::<io::Result<_>>()?);
    let total: u64 = snapshot.0.iter().map(|(_, version)| version.length).sum();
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
    Ok((shares, snapshot))
}

/// As in Hadoop, a folder's files that start with `.` or `_` are not data.
fn files_of(path: &Path, output: &Location, copy: PathBuf) -> anyhow::Result<Vec<PathBuf>> {
    if path == "-" {
        io::copy(&mut stdio::stdin(), &mut File::create(&copy)?)?;
        return Ok(vec![copy]);
    }
    let metadata = path.metadata()?;
    // The files of /proc and /sys state a size that is not theirs.
    let has_size = metadata.is_file() && (metadata.blocks() > 0 || metadata.len() > PAGE_BYTES);
    if !has_size && !metadata.is_dir() {
        io::copy(&mut File::open(path)?, &mut File::create(&copy)?)?;
        return Ok(vec![copy]);
    }
    let mut root = Location::Path(path.into());
    root.anchor(&anagrammer_unix::folders::current()?);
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
    // The line feed before the piece goes along, so that its first bytes are not taken for a file's.
    let from = start.saturating_sub(1);
    file.seek(SeekFrom::Start(from))?;
    io::copy(&mut file.take(end - from), &mut File::create(&copy)?)?;
    let range = Some((start - from, end - from));
    *piece = Piece { label: Some(piece.to_string()), file: Location::Path(copy), range };
    Ok(())
}
