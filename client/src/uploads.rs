//! Sends the server the files that travel with jobs, each content once.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::PathBuf;

use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::map_in_parallel;
use anagrammer_transfer::tree::Tree;

use crate::{Client, Error};

const HASHES_PER_REQUEST: usize = 10_000;

impl Client {
    /// Sends the server those of the files that it lacks, and describes all of them for a job's `files`.
    pub fn upload(&self, files: Tree) -> Result<Vec<FileEntry>, Error> {
        let mut uploads = Uploads::default();
        let entries = uploads.add(files)?;
        uploads.send(self)?;
        Ok(entries)
    }
}

/// Files that have been hashed, by where they are.
#[derive(Default)]
pub(crate) struct Uploads {
    by_source: HashMap<PathBuf, FileEntry>,
}

impl Uploads {
    /// Describes the files under their names, and notes them for [`Self::send`].
    pub fn add(&mut self, files: Tree) -> Result<Vec<FileEntry>, Error> {
        let mut entries = Vec::with_capacity(files.len());
        for (path, source) in files {
            let entry = match self.by_source.get(&source) {
                Some(known) => known.clone(),
                None => FileEntry::describe(&source, String::new())
                    .map_err(|error| Error::Invalid(format!("cannot read {}: {error}", source.display())))?,
            };
            entries.push(FileEntry { path, ..entry.clone() });
            self.by_source.insert(source, entry);
        }
        Ok(entries)
    }

    /// Uploads those that the server lacks.
    pub fn send(self, client: &Client) -> Result<(), Error> {
        let sources = self.by_source.iter().filter_map(|(source, entry)| Some((entry.blob.as_ref()?, source)));
        let sources = BTreeMap::from_iter(sources);
        for blobs in Vec::from_iter(sources.keys()).chunks(HASHES_PER_REQUEST) {
            let missing: Vec<String> = client.rest().send("POST", "/blobs", &blobs)?;
            let missing = Vec::from_iter(missing.iter().filter_map(|blob| sources.get_key_value(blob)));
            map_in_parallel(&missing, |(blob, source)| {
                client.rest().request("PUT", &format!("/blobs/{blob}"), File::open(source)?).map(drop)
            })?;
        }
        Ok(())
    }
}
