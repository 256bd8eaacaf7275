//! The file that lists what all workflows have written into one folder. It outlives their jobs.
//!
//! It has JSON lines, to which whoever writes an output adds: an executor, `run` or `fetch`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use anagrammer_spec::location::normalized;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};

/// One line. Its path is absolute.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    /// The workflow of this name has these steps from now on.
    Workflow(String, Vec<KnownStep>),
    /// A step has written this.
    Wrote(String, Version),
    /// This file or folder is the user's, even if the step with this id changes it.
    Source(String, u64),
    /// What was written there has been moved aside.
    Moved(String),
}

/// A step, with the hashes by which it is recognised.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct KnownStep {
    /// What its files are listed under.
    pub id: u64,
    /// Of its `out`.
    pub outputs: u64,
    /// Of its `out`, its `in` and its list.
    pub shape: u64,
}

/// A file, a link or a folder as one step left it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub(super) step: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) blob: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) link: Option<String>,
    /// Its mtime, in nanoseconds.
    pub(super) modified: Option<i64>,
}

/// What the lines add up to. Paths start from the folder, unless they lead elsewhere.
#[derive(Default)]
pub struct Record {
    pub(super) folder: PathBuf,
    /// Each workflow's steps, by its name.
    pub workflows: BTreeMap<String, Vec<KnownStep>>,
    /// The last version from each step that has written the path, oldest first.
    pub(super) files: BTreeMap<String, Vec<Version>>,
    pub(super) sources: BTreeMap<u64, BTreeSet<String>>,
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

impl Record {
    /// Reads the record of `folder`. One that does not exist is empty.
    pub fn read(record: &Path, folder: &Path) -> io::Result<Record> {
        let file = match File::open(record) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Record { folder: folder.into(), ..Record::default() });
            }
            file => file?,
        };
        _ = file.lock_shared();
        Record::parse(&file, folder)
    }

    fn parse(file: &File, folder: &Path) -> io::Result<Record> {
        let mut record = Record { folder: folder.into(), ..Record::default() };
        let inside = format!("{}/", os_text::encode(folder).trim_end_matches('/'));
        let relative = |path: &str| path.strip_prefix(&inside).unwrap_or(path).to_string();
        for line in BufReader::new(file).split(b'\n') {
            record.lines += 1;
            match serde_json::from_slice(&line?) {
                Ok(Line::Workflow(name, steps)) => _ = record.workflows.insert(name, steps),
                Ok(Line::Wrote(path, version)) => {
                    let versions = record.files.entry(relative(&path)).or_insert_with(|| Vec::with_capacity(1));
                    versions.retain(|earlier| earlier.step != version.step);
                    versions.push(version);
                }
                Ok(Line::Source(path, step)) => _ = record.sources.entry(step).or_default().insert(relative(&path)),
                Ok(Line::Moved(path)) => _ = record.files.remove(&relative(&path)),
                Err(_) => {}
            }
        }
        Ok(record)
    }

    /// Writes the record anew if most of its lines no longer count.
    pub fn shorten(&self, record: &Path) -> io::Result<()> {
        let versions: usize = self.files.values().map(Vec::len).sum();
        let sources: usize = self.sources.values().map(BTreeSet::len).sum();
        if self.lines <= 2 * (versions + sources + self.workflows.len()) + 100 {
            return Ok(());
        }
        let mut file = File::options().read(true).write(true).open(record)?;
        _ = file.lock();
        let text = encoded(Record::parse(&file, &self.folder)?.into_lines(&self.folder))?;
        file.rewind()?;
        file.write_all(&text)?;
        file.set_len(text.len() as u64)
    }

    /// Adds all of it to the record of the folder that its own has been renamed to.
    pub fn copy_to(self, record: &Path, folder: &Path) -> io::Result<()> {
        append(record, self.into_lines(folder))
    }

    fn into_lines(self, folder: &Path) -> Vec<Line> {
        let mut lines = Vec::from_iter(self.workflows.into_iter().map(|(name, steps)| Line::Workflow(name, steps)));
        for (step, paths) in self.sources {
            lines.extend(paths.iter().map(|path| Line::Source(absolute(folder, path), step)));
        }
        for (path, versions) in self.files {
            lines.extend(versions.into_iter().map(|version| Line::Wrote(absolute(folder, &path), version)));
        }
        lines
    }
}
