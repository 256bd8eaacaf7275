//! Which attempts' files the runs of one command have written, and under which names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use anagrammer_client::AttemptView;
use anagrammer_proto::files::FileEntry;

/// One line of JSON for each attempt, in the run's state folder.
pub struct Record {
    file: File,
    delivered: HashMap<String, Vec<FileEntry>>,
}

impl Record {
    pub fn open(state: &Path) -> io::Result<Record> {
        let file = File::options().create(true).read(true).append(true).open(state.join("delivered"))?;
        let mut delivered = HashMap::new();
        for line in BufReader::new(&file).split(b'\n') {
            // The files of a line that a crash cut short are delivered again.
            delivered.extend(serde_json::from_slice::<(String, Vec<FileEntry>)>(&line?).ok());
        }
        Ok(Record { file, delivered })
    }

    pub fn is_empty(&self) -> bool {
        self.delivered.is_empty()
    }

    /// The attempt's files, under the names that they got.
    pub fn delivered(&self, attempt: &AttemptView) -> Option<&[FileEntry]> {
        self.delivered.get(&key(attempt)).map(Vec::as_slice)
    }

    pub fn add(&mut self, attempt: &AttemptView, files: Vec<FileEntry>) -> io::Result<()> {
        let key = key(attempt);
        // The line break comes first, so that a line that was cut short does not spoil this one.
        self.file.write_all(format!("\n{}", serde_json::to_string(&(&key, &files))?).as_bytes())?;
        self.delivered.insert(key, files);
        Ok(())
    }
}

/// What stays the same when a result is copied into a resumed run's job.
fn key(attempt: &AttemptView) -> String {
    let identity = serde_json::json!([attempt.started, attempt.host, attempt.files]);
    blake3::hash(identity.to_string().as_bytes()).to_string()
}
