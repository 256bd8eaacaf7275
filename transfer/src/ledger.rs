//! Which attempts' files the runs of one command have written, and under which names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use anagrammer_proto::api::AttemptView;
use anagrammer_proto::files::FileEntry;

/// One line of JSON for each attempt, in the run's state folder.
pub struct Ledger {
    file: File,
    delivered: HashMap<String, Vec<FileEntry>>,
    /// What the earlier runs last wrote under each name.
    by_name: HashMap<String, FileEntry>,
}

/// What stays the same when a result is copied into a resumed run's job.
#[derive(Clone, Copy)]
pub struct AttemptKey<'a> {
    /// In RFC 3339.
    pub started: Option<&'a str>,
    /// Where it ran.
    pub host: &'a str,
    /// What it left.
    pub files: &'a [FileEntry],
}

impl<'a> From<&'a AttemptView> for AttemptKey<'a> {
    fn from(attempt: &'a AttemptView) -> AttemptKey<'a> {
        AttemptKey { started: attempt.started.as_deref(), host: &attempt.host, files: &attempt.files }
    }
}

impl Ledger {
    /// Each `step` of a workflow has one of its own, so that none has to read what the others have written.
    pub fn open(state: &Path, step: Option<&str>) -> io::Result<Ledger> {
        let suffix = step.map_or(String::new(), |name| format!("-{:.16}", blake3::hash(name.as_bytes()).to_hex()));
        let file =
            File::options().create(true).read(true).append(true).open(state.join(format!("delivered{suffix}")))?;
        let mut delivered = HashMap::new();
        let mut by_name = HashMap::new();
        for line in BufReader::new(&file).split(b'\n') {
            // The files of a line that a crash cut short are delivered again.
            if let Ok((key, files)) = serde_json::from_slice::<(String, Vec<FileEntry>)>(&line?) {
                by_name.extend(files.iter().map(|file| (file.path.clone(), file.clone())));
                delivered.insert(key, files);
            }
        }
        Ok(Ledger { file, delivered, by_name })
    }

    /// Whether no run has written anything.
    pub fn is_empty(&self) -> bool {
        self.delivered.is_empty()
    }

    /// The attempt's files, under the names that they got.
    pub fn delivered(&self, attempt: AttemptKey) -> Option<&[FileEntry]> {
        self.delivered.get(&key(attempt)).map(Vec::as_slice)
    }

    /// What the earlier runs last wrote under this name.
    pub fn last_written(&self, name: &str) -> Option<&FileEntry> {
        self.by_name.get(name)
    }

    /// Notes that the attempt's files have been written under these names.
    pub fn add(&mut self, attempt: AttemptKey, files: Vec<FileEntry>) -> io::Result<()> {
        let key = key(attempt);
        // The line break comes first, so that a line that was cut short does not spoil this one.
        self.file.write_all(format!("\n{}", serde_json::to_string(&(&key, &files))?).as_bytes())?;
        self.delivered.insert(key, files);
        Ok(())
    }
}

fn key(attempt: AttemptKey) -> String {
    let identity = serde_json::json!([attempt.started, attempt.host, attempt.files]);
    blake3::hash(identity.to_string().as_bytes()).to_string()
}
