//! Finds a map/reduce's input files, and notices if they change.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::{Location, S3Path};
use anagrammer_transfer::files::write_private;
use anagrammer_transfer::{Fetcher, Listed};
use anagrammer_unix::{os_text, stdio};
use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

/// The files of /proc and /sys state a size of 0 or of one page, whatever they hold.
const PAGE_BYTES: u64 = 4096;
const SNAPSHOT_FILE: &str = "snapshot.json";

/// Copies an input that can be read only once, or whose size is not known, as with stdin or a pipe.
/// Says whether it was such a one. A copy that is there already is kept.
pub fn spool(path: &Path, copy: &Path) -> io::Result<bool> {
    if copy.exists() {
        return Ok(true);
    }
    if path == "-" {
        return copy_whole(stdio::stdin(), copy).map(|()| true);
    }
    let metadata = path.metadata()?;
    let is_own_descriptor = path.starts_with("/dev/fd") || path == "/dev/stdin";
    let has_size = || {
        let holds_as_much = || std::fs::read(path).is_ok_and(|content| content.len() as u64 == metadata.len());
        metadata.is_file() && (metadata.blocks() > 0 || metadata.len() > PAGE_BYTES || holds_as_much())
    };
    if metadata.is_dir() || (!is_own_descriptor && has_size()) {
        return Ok(false);
    }
    copy_whole(File::open(path)?, copy).map(|()| true)
}

/// Writes a file that is whole if it is there at all.
pub(super) fn copy_whole(mut source: impl Read, copy: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(copy.parent().unwrap_or(copy))?;
    io::copy(&mut source, draft.as_file_mut())?;
    draft.persist(copy)?;
    Ok(())
}

/// The file, or the files below the folder. As in Hadoop, those that start with `.` or `_` are not data.
pub fn list_files(root: &Path, output: Option<&Location>) -> anyhow::Result<Vec<PathBuf>> {
    let output = output.and_then(Location::path);
    let is_data = |entry: &DirEntry| {
        let is_hidden = matches!(entry.file_name().as_encoded_bytes().first(), Some(b'.' | b'_'));
        entry.depth() == 0 || !(is_hidden || output == Some(entry.path()))
    };
    let parts_folder = output.and_then(|folder| folder.canonicalize().ok());
    let mut files = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_data) {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        if parts_folder.as_ref().is_some_and(|folder| is_part_in(folder, entry.path())) {
            bail!("the input {} would be replaced by the output; choose another --output", entry.path().display());
        }
        files.push(entry.into_path());
    }
    Ok(files)
}

/// The same for a folder in S3. The list is kept in the file `copy`, so that it is the same after a restart.
pub fn list_objects(
    fetcher: &Fetcher,
    root: &S3Path,
    output: Option<&Location>,
    copy: &Path,
) -> anyhow::Result<Vec<Listed>> {
    if copy.exists() {
        return Ok(serde_json::from_slice(&std::fs::read(copy)?)?);
    }
    let mut objects = fetcher.list(root)?;
    ensure!(!objects.is_empty(), "there is no object with that prefix");
    objects.retain(|object| object.bytes > 0 && !object.name.split('/').any(|part| part.starts_with(['.', '_'])));
    if let Some(Location::S3(output)) = output
        && output.join("").is_below(root)
    {
        let is_same_folder = output.prefix() == root.prefix();
        let has_parts = objects.iter().any(|object| object.name.starts_with("part-") && !object.name.contains('/'));
        ensure!(!(is_same_folder && has_parts), "it would be replaced by the output; choose another --output");
        objects.retain(|object| is_same_folder || !root.join(&object.name).is_below(output));
    }
    write_private(copy, &serde_json::to_vec(&objects)?)?;
    Ok(objects)
}

fn is_part_in(folder: &Path, file: &Path) -> bool {
    let file = file.canonicalize().unwrap_or_default();
    let is_part = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-"));
    is_part && file.parent() == Some(folder)
}

/// The input files as they were when they were shared out.
///
/// Mappers read at different times, so a file that changes gives lines that were never in it together.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot(Vec<Version>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Version {
    path: String,
    inode: u64,
    length: u64,
    modified: std::time::SystemTime,
}

impl Version {
    fn of(file: &Path) -> io::Result<Version> {
        let metadata = file.metadata()?;
        let modified = metadata.modified()?;
        Ok(Version { path: os_text::encode(file), inode: metadata.ino(), length: metadata.len(), modified })
    }
}

impl Snapshot {
    pub fn add(&mut self, file: &Path) -> io::Result<()> {
        self.0.push(Version::of(file)?);
        Ok(())
    }

    pub fn check_unchanged(&self) -> anyhow::Result<()> {
        for version in &self.0 {
            let file = os_text::path(&version.path);
            ensure!(
                Version::of(&file).is_ok_and(|now| now == *version),
                "{} changed while it was being read; for a file that is still written to, give a copy, or - and `<FILE`",
                file.display()
            );
        }
        Ok(())
    }

    /// After a restart, the mappers that are done must have read these same files. `folder` keeps the first snapshot.
    pub fn check_same_as_at_first(&self, folder: &Path) -> anyhow::Result<()> {
        let file = folder.join(SNAPSHOT_FILE);
        if !file.exists() {
            return Ok(write_private(&file, &serde_json::to_vec(self)?)?);
        }
        let first: Snapshot = serde_json::from_slice(&std::fs::read(file)?).context("its snapshot is damaged")?;
        first.check_unchanged()?;
        ensure!(first.0 == self.0, "files were added to the input while it was being read");
        Ok(())
    }
}
