//! Writes what consumers have made, on this machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anagrammer_unix::{os_text, stdio};
use anyhow::{Context, ensure};
use parking_lot::Mutex;

use super::ledger::{Append, Ledger};
use crate::calls::{Finished, Output};
use crate::consumers::Destination;
use crate::pipeline::Pipeline;
use crate::spec::Spec;

/// Pipelines may append to the same file, and each must know where its lines will land.
static APPENDING: Mutex<()> = Mutex::new(());

pub struct Outputs {
    /// For each consumer.
    destinations: Vec<Destination>,
    pub dead_letters: PathBuf,
    /// The submitter's, as the server's own may allow more.
    umask: u32,
}

fn unwritable(path: &Path) -> impl Fn() -> String {
    move || format!("cannot write {}", path.display())
}

impl Outputs {
    pub fn new(spec: &Spec, pipeline: &Pipeline) -> Outputs {
        let name = format!("{}.dead.jsonl", spec.name.replace('/', "_"));
        Outputs {
            destinations: pipeline.consumers.iter().map(|consumer| consumer.destination.clone()).collect(),
            dead_letters: spec.folder().join(os_text::path(&name)),
            umask: spec.umask.unwrap_or(0),
        }
    }

    fn make_folder(&self, folder: &Path) -> std::io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o777 & !self.umask).create(folder)
    }

    fn open_to_append(&self, path: &Path) -> std::io::Result<File> {
        File::options().create(true).append(true).mode(0o666 & !self.umask).open(path)
    }

    fn open_with_folder(&self, path: &Path) -> anyhow::Result<File> {
        let folder = path.parent().unwrap_or(path);
        self.make_folder(folder).and_then(|()| self.open_to_append(path)).with_context(unwritable(path))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        let paths = self.destinations.iter().filter_map(|destination| match destination {
            Destination::Stdout => None,
            Destination::Append(path) | Destination::Files { folder: path, .. } => Some(path.clone()),
        });
        paths.chain([self.dead_letters.clone()]).collect()
    }

    /// Makes the files and folders, so that a mistake shows before the pipeline starts.
    pub fn prepare(&self) -> anyhow::Result<()> {
        self.destinations.iter().try_for_each(|destination| match destination {
            Destination::Stdout => Ok(()),
            Destination::Append(file) => self.open_with_folder(file).map(drop),
            Destination::Files { folder, .. } => self.make_folder(folder).with_context(unwritable(folder)),
        })
    }

    /// Writes the output of those documents that the ledger lacks, adds them to it, and gives them.
    pub fn write<'a>(&self, finished: &'a [Finished], ledger: &Mutex<Ledger>) -> anyhow::Result<Vec<&'a Finished>> {
        // What nobody would deliver again after a crash must be on disk before it is acknowledged.
        let must_sync = ledger.lock().is_stored() || finished.iter().any(|document| !document.ticket.is_repeatable);
        let files = self.write_files(finished)?;
        if must_sync {
            anagrammer_transfer::sync_all(&files)?;
        }
        let mut ledger = ledger.lock();
        let new = Vec::from_iter(finished.iter().filter(|document| !ledger.has(document.ticket.key)));
        let tickets = new.iter().map(|document| document.ticket);
        let keys = Vec::from_iter(tickets.filter(|ticket| ticket.is_repeatable).map(|ticket| ticket.key));
        for file in self.append_lines(&new, &keys, &mut ledger)? {
            if must_sync && file.metadata().is_ok_and(|metadata| metadata.is_file()) {
                file.sync_data()?;
            }
        }
        ledger.add(&keys);
        Ok(new)
    }

    /// Appends to files and prints, all or nothing. Gives the files that it has appended to.
    fn append_lines(&self, documents: &[&Finished], keys: &[u128], ledger: &mut Ledger) -> anyhow::Result<Vec<File>> {
        let mut printed = String::new();
        let mut lines = BTreeMap::<&Path, Vec<u8>>::new();
        for Output { consumer, text, .. } in documents.iter().flat_map(|document| &document.outputs) {
            let Some(consumer) = *consumer else {
                lines.entry(&self.dead_letters).or_default().extend(text.as_bytes());
                continue;
            };
            match self.destinations.get(consumer) {
                Some(Destination::Append(file)) => {
                    lines.entry(file).or_default().extend(os_text::decode(text).as_encoded_bytes())
                }
                Some(Destination::Stdout) => printed += text,
                _ => {}
            }
        }
        let _appending = APPENDING.lock();
        let mut files = Vec::new();
        let mut appends = Vec::new();
        for (path, text) in lines {
            let file = self.open_with_folder(path)?;
            appends.push(Append { file: os_text::encode(path), offset: file.metadata()?.len(), text });
            files.push(file);
        }
        ledger.intend(keys, &appends).context("cannot write the server's state")?;
        let write_all = || {
            for (mut file, append) in files.iter().zip(&appends) {
                file.write_all(&append.text).with_context(unwritable(&os_text::path(&append.file)))?;
            }
            // What is printed cannot be taken back, so it comes last.
            stdio::stdout().write_all(printed.as_bytes()).context("cannot write to stdout")
        };
        // The copy will try again, and half a line must not stand before that.
        write_all()
            .inspect_err(|_| files.iter().zip(&appends).for_each(|(file, append)| _ = file.set_len(append.offset)))?;
        Ok(files)
    }

    /// Writes the outputs that are a file each. Gives those files, and the folders that they are in.
    fn write_files(&self, finished: &[Finished]) -> anyhow::Result<Vec<PathBuf>> {
        let mut written = Vec::new();
        let mut folders = Vec::new();
        for output in finished.iter().flat_map(|document| &document.outputs) {
            let Some(Destination::Files { folder, ending }) = output.consumer.and_then(|at| self.destinations.get(at))
            else {
                continue;
            };
            ensure!(!output.name.contains('/'), "\"{}\" is not a file's name", output.name);
            let draft = folder.join(format!(".{:016x}.draft", rand::random::<u64>()));
            let path = folder.join(os_text::path(&format!("{}.{ending}", output.name)));
            if !folders.contains(folder) {
                self.make_folder(folder).with_context(unwritable(folder))?;
                folders.push(folder.clone());
            }
            let drafted = self.open_to_append(&draft).and_then(|mut file| file.write_all(output.text.as_bytes()));
            let whole = drafted.and_then(|()| fs::rename(&draft, &path));
            whole.inspect_err(|_| _ = fs::remove_file(&draft)).with_context(unwritable(&path))?;
            written.push(path);
        }
        Ok([written, folders].concat())
    }
}
