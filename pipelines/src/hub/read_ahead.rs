//! Reads the next batch of files while a copy works on the last one, so that neither waits for the other.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use foldhash::HashMap;

use crate::folder_reader::{FolderReader, Reading};

#[derive(Default)]
pub struct ReadAhead {
    thread: Option<JoinHandle<HashMap<u128, Vec<u8>>>>,
}

impl ReadAhead {
    pub fn start(reader: Arc<FolderReader>, files: Vec<(u128, PathBuf)>, max_bytes: usize) -> ReadAhead {
        if files.is_empty() {
            return ReadAhead::default();
        }
        let read = move || {
            let mut documents = HashMap::default();
            let mut bytes = 0;
            for (key, path) in files {
                if let Reading::Document(json) = reader.read(key, &path) {
                    bytes += json.len();
                    documents.insert(key, json);
                }
                if bytes > max_bytes {
                    break;
                }
            }
            documents
        };
        // Without a thread, the caller reads them all.
        ReadAhead { thread: std::thread::Builder::new().spawn(read).ok() }
    }

    /// The documents by their files' keys. A file that is not among them is for the caller to read.
    pub fn finish(self) -> HashMap<u128, Vec<u8>> {
        self.thread.and_then(|thread| thread.join().ok()).unwrap_or_default()
    }
}
