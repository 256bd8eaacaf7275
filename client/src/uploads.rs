//! Sends the server the files that travel with jobs, each content once.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anagrammer_proto::files::FileEntry;
use anagrammer_transfer::bundle::{Bundle, LARGEST_CONTENT_BYTES};
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::map_in_parallel;
use anagrammer_transfer::tree::Tree;
use anagrammer_unix::os_text;

use crate::{Client, Error};

const HASHES_PER_REQUEST: usize = 10_000;
/// The server says nothing while it copies a file, so that must not outlast our patience.
const LARGEST_COPIED_BYTES: u64 = 2 << 30;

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
            let is_large = |source: &Path| source.metadata().is_ok_and(|found| found.len() > LARGEST_CONTENT_BYTES);
            let (large, small): (Vec<_>, Vec<_>) = missing.into_iter().partition(|(_, source)| is_large(source));
            map_in_parallel(&large, |(blob, source)| send_large(client, blob, source))?;
            send_in_bundles(client, small.into_iter().map(|(blob, source)| (blob.as_str(), source.as_path())))?;
        }
        Ok(())
    }
}

/// A server on this machine is quicker to read the file itself, if it can see it and may read it.
fn send_large(client: &Client, blob: &str, source: &Path) -> Result<(), Error> {
    let route = format!("/blobs/{blob}");
    let path = os_text::encode(std::path::absolute(source)?);
    let may_copy = client.local_state.is_some() && source.metadata()?.len() <= LARGEST_COPIED_BYTES;
    if !may_copy || client.rest().send::<()>("POST", &route, &path).is_err() {
        client.rest().upload(&route, source)?;
    }
    Ok(())
}

/// `files` are hashes, each with a small file that had it.
fn send_in_bundles<'a>(client: &Client, files: impl Iterator<Item = (&'a str, &'a Path)>) -> Result<(), Error> {
    let mut bundle = Bundle::default();
    let mut files = files.peekable();
    while let Some((blob, source)) = files.next() {
        let content = fs::read(source)?;
        if blake3::hash(&content).to_hex().as_str() != blob {
            return Err(Error::Invalid(format!("{} changed while it was sent", source.display())));
        }
        bundle.push(Some(&content));
        if bundle.is_full() || files.peek().is_none() {
            client.rest().request("PUT", "/blobs", std::mem::take(&mut bundle).bytes)?;
        }
    }
    Ok(())
}
