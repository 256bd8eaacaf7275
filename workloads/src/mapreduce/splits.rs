//! Shares the input out among mappers. The shares depend on the input alone, not on where it runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anagrammer_kinds::Job;
use anagrammer_kinds::mapreduce::{Piece, split};
use anagrammer_spec::location::Location;
use anyhow::Context;

use super::Spec;
use super::inputs::{Snapshot, copy_whole, list_files, list_objects, spool};

/// Enough to keep a few cores busy, and to even out their loads.
const USUAL_MAPPERS: u64 = 8;
const MOST_MAPPERS: u64 = 1000;
const SMALLEST_BYTES: u64 = 1 << 20;
const LARGEST_BYTES: u64 = 128 << 20;
const MOST_PIECES: usize = 1000;
/// Starting the mapper's command for a file takes about as long as mapping this much, so no file counts for less.
const LEAST_FILE_BYTES: u64 = 16 << 10;

/// Each mapper's pieces. Those that must be copies are put into `folder`.
pub fn share_out(spec: &Spec, job: &Job, folder: &Path, is_here: bool) -> anyhow::Result<(Vec<Vec<Piece>>, Snapshot)> {
    let fetcher = job.fetcher();
    let mut shares = Vec::new();
    let mut files = Vec::new();
    for (number, input) in spec.inputs.iter().enumerate() {
        let whole = |file| vec![Piece { file, range: None, label: None }];
        match input {
            Location::Path(path) => {
                let found = files_of(&fetcher.here(path), spec, folder.join(format!("input-{number}")));
                files.extend(found.with_context(|| format!("cannot read {input}"))?);
            }
            Location::Jar(archive, entry) if let Some(path) = archive.path() => {
                shares.push(whole(Location::Jar(Location::Path(fetcher.here(path)).into(), entry.clone())));
            }
            Location::S3(root) if root.is_folder() => {
                let found = list_objects(&fetcher, root, spec.output.as_ref(), &folder.join(format!("input-{number}")));
                let objects = found.with_context(|| format!("cannot read {input}"))?;
                let size = share_size(objects.iter().map(|object| object.bytes), spec.split);
                let piece = |name| Piece { file: Location::S3(root.join(name)), range: None, label: None };
                shares.extend(gather(objects.iter().map(|object| (piece(&object.name), object.bytes)), size));
            }
            _ => shares.push(whole(input.clone())),
        }
    }
    // Files that came with the job cannot change, but they go when this attempt ends.
    let is_shipped = |path: &Path| path.starts_with(&job.work);
    let mut snapshot = Snapshot::default();
    for file in files.iter().filter(|file| !is_shipped(file)) {
        snapshot.add(file)?;
    }
    shares.extend(pack(&files, spec.split)?);
    for (number, piece) in shares.iter_mut().flatten().enumerate() {
        // Another host should be sent its own bytes, and not the whole file.
        if piece.file.path().is_some_and(is_shipped) || (piece.range.is_some() && !is_here) {
            piece.label = Some(job.in_submitters_terms(&piece.name()));
            cut_out(piece, folder.join(format!("piece-{number}")))?;
        }
    }
    Ok((shares, snapshot))
}

fn files_of(path: &Path, spec: &Spec, copy: PathBuf) -> anyhow::Result<Vec<PathBuf>> {
    if spool(path, &copy)? { Ok(vec![copy]) } else { list_files(path, spec.output.as_ref()) }
}

/// Cuts large files and gathers small ones, into shares of about `size` bytes.
fn pack(files: &[PathBuf], size: Option<u64>) -> anyhow::Result<Vec<Vec<Piece>>> {
    let lengths = files.iter().map(|file| Ok(file.metadata()?.len())).collect::<io::Result<Vec<u64>>>()?;
    let size = share_size(lengths.into_iter(), size);
    let mut pieces = Vec::new();
    for file in files {
        pieces.extend(split(file, size).with_context(|| format!("cannot read {}", file.display()))?);
    }
    Ok(gather(pieces.into_iter().filter(|(_, length)| *length > 0), size))
}

/// How many bytes a mapper gets of files with these lengths.
fn share_size(lengths: impl Iterator<Item = u64>, chosen: Option<u64>) -> u64 {
    let total: u64 = lengths.map(|length| length.max(LEAST_FILE_BYTES)).sum();
    let usual = total.div_ceil(USUAL_MAPPERS).clamp(SMALLEST_BYTES, LARGEST_BYTES);
    chosen.unwrap_or(usual).max(total / MOST_MAPPERS + 1)
}

/// Puts pieces, each with its length, into shares of about `size` bytes.
fn gather(pieces: impl Iterator<Item = (Piece, u64)>, size: u64) -> Vec<Vec<Piece>> {
    let mut shares = Vec::<Vec<Piece>>::new();
    let mut room = 0;
    for (piece, length) in pieces {
        let length = length.max(LEAST_FILE_BYTES);
        match shares.last_mut().filter(|share| length < room && share.len() < MOST_PIECES) {
            Some(share) => share.push(piece),
            None => {
                shares.push(vec![piece]);
                room = size;
            }
        }
        room = room.saturating_sub(length);
    }
    shares
}

/// Points the piece at a copy of its bytes.
fn cut_out(piece: &mut Piece, copy: PathBuf) -> io::Result<()> {
    let Some(path) = piece.file.path() else { return Ok(()) };
    let (start, end) = piece.range.unwrap_or((0, u64::MAX));
    // The line feed before the piece goes along, so that its first bytes are not taken for a file's.
    let from = start.saturating_sub(1);
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(from))?;
    copy_whole(file.take(end - from), &copy)?;
    piece.range = piece.range.map(|_| (start - from, end - from));
    piece.file = match &piece.file {
        Location::Jar(_, entry) => Location::Jar(Location::Path(copy).into(), entry.clone()),
        _ => Location::Path(copy),
    };
    Ok(())
}
