//! The record of the files that a workflow has written into its folder. It outlives the workflow's jobs.
//!
//! It is a file of JSON lines, to which whoever writes an output adds: an executor, `run` or `fetch`. The last line
//! about a path counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::location::normalized;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};

use crate::files::OnDisk;

/// One line. Its path is absolute.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// The workflow has written this.
    Wrote(FileEntry),
    /// This file or folder is the user's, even if a member changes it.
    Source(String),
    /// What it wrote there has been moved aside.
    Moved(String),
}

/// What a record says. Paths start from the workflow's folder, unless they lead elsewhere.
#[derive(Default)]
pub struct Written {
    folder: PathBuf,
    files: BTreeMap<String, FileEntry>,
    sources: BTreeSet<String>,
    lines: usize,
}

/// Adds lines to a record in one write.
pub fn append(record: &Path, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    let text = encoded(lines)?;
    let mut file = File::options().append(true).create(true).open(record)?;
    // A file system without locks risks only a line that comes while the record is being shortened.
    _ = file.lock_shared();
    file.write_all(&text)
}

/// Notes that these files have been written into `folder`.
pub fn note(record: &Path, folder: &Path, files: &[FileEntry]) -> io::Result<()> {
    append(record, files.iter().map(|file| wrote(folder, &file.path, file)))
}

fn wrote(folder: &Path, path: &str, file: &FileEntry) -> Line {
    let path = absolute(folder, path);
    Line::Wrote(FileEntry { path, blob: file.blob.clone(), link: file.link.clone(), ..FileEntry::default() })
}

/// A path as a line has it.
pub fn absolute(folder: &Path, path: &str) -> String {
    os_text::encode(normalized(&folder.join(os_text::decode(path.trim_end_matches('/')))))
}

/// The line break comes first, so that a line which a crash has cut short spoils no other.
fn encoded(lines: impl IntoIterator<Item = Line>) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for line in lines {
        text.push(b'\n');
        serde_json::to_writer(&mut text, &line)?;
    }
    Ok(text)
}

impl Written {
    /// Reads the record of the workflow in `folder`. One that does not exist is empty.
    pub fn read(record: &Path, folder: &Path) -> io::Result<Written> {
        let mut written = Written { folder: folder.into(), ..Written::default() };
        let file = match File::open(record) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(written),
            file => file?,
        };
        let inside = format!("{}/", os_text::encode(folder).trim_end_matches('/'));
        let relative = |path: &str| path.strip_prefix(&inside).unwrap_or(path).to_string();
        for line in BufReader::new(file).split(b'\n') {
            written.lines += 1;
            match serde_json::from_slice(&line?) {
                Ok(Line::Wrote(mut file)) => _ = written.files.insert(relative(&std::mem::take(&mut file.path)), file),
                Ok(Line::Source(path)) => _ = written.sources.insert(relative(&path)),
                Ok(Line::Moved(path)) => _ = written.files.remove(&relative(&path)),
                Err(_) => {}
            }
        }
        let sources = &written.sources;
        written
            .files
            .retain(|path, _| !crate::tree::folders_above(path).chain([&**path]).any(|up| sources.contains(up)));
        Ok(written)
    }

    /// The paths of all that the workflow has written, sorted.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Whether the workflow has written this, and it is still there as it was left.
    pub fn is_unchanged(&self, path: &str) -> bool {
        self.files.get(path).is_some_and(|file| file.is_at(&self.folder.join(os_text::decode(path))))
    }

    /// Whether this is known to be the user's.
    pub fn is_source(&self, path: &str) -> bool {
        self.sources.contains(path)
    }

    /// Writes the record anew if most of its lines no longer count.
    pub fn shorten(&self, record: &Path) -> io::Result<()> {
        if self.lines <= 2 * (self.files.len() + self.sources.len()) + 100 {
            return Ok(());
        }
        let mut file = File::options().write(true).open(record)?;
        _ = file.lock();
        let Written { folder, files, sources, .. } = Written::read(record, &self.folder)?;
        let sources = sources.iter().map(|path| Line::Source(absolute(&folder, path)));
        let text = encoded(sources.chain(files.iter().map(|(path, file)| wrote(&folder, path, file))))?;
        file.write_all(&text)?;
        file.set_len(text.len() as u64)
    }
}
