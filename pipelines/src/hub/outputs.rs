//! Writes what consumers have made, on this machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use super::ledger::{Append, Ledger};
use crate::calls::Finished;
use crate::consumers::Destination;

/// Pipelines may append to the same file, and each must know where its lines will land.
static APPENDING: Mutex<()> = Mutex::new(());

pub struct Outputs {
    /// For each consumer.
    pub destinations: Vec<Destination>,
    pub dead_letters: PathBuf,
}

fn unwritable(path: &Path) -> impl Fn() -> String {
    move || format!("cannot write {}", path.display())
}

fn open_to_append(path: &Path) -> anyhow::Result<File> {
    let open = || {
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| File::options().create(true).append(true).open(path))
    };
    open().with_context(unwritable(path))
}

impl Outputs {
    pub fn paths(&self) -> Vec<PathBuf> {
        let paths = self.destinations.iter().filter_map(|destination| match destination {
            Destination::Stdout => None,
            Destination::Append(path) | Destination::Files(path, _) => Some(path.clone()),
        });
        paths.chain([self.dead_letters.clone()]).collect()
    }

    pub fn prepare(&self) -> anyhow::Result<()> {
        self.destinations.iter().try_for_each(|destination| match destination {
            Destination::Stdout => Ok(()),
            Destination::Append(file) => open_to_append(file).map(drop),
            Destination::Files(folder, _) => fs::create_dir_all(folder).with_context(unwritable(folder)),
        })
    }

    /// Leaves out what the ledger has, and then adds the rest to it. Syncs whatever nobody would deliver again.
    pub fn write(&self, finished: &[Finished], ledger: &Mutex<Ledger>) -> anyhow::Result<()> {
        let must_sync = ledger.lock().is_stored() || finished.iter().any(|one| !one.ticket.is_repeatable);
        let files = self.write_files(finished)?;
        if must_sync {
            anagrammer_transfer::sync_all(&files)?;
        }
        let (mut ledger, appending) = (ledger.lock(), APPENDING.lock());
        let new = Vec::from_iter(finished.iter().filter(|one| !ledger.has(one.ticket.key)));
        let (mut printed, mut lines) = (String::new(), BTreeMap::<&Path, String>::new());
        for output in new.iter().flat_map(|one| &one.outputs) {
            match output.consumer.map(|at| self.destinations.get(at)) {
                None => *lines.entry(&self.dead_letters).or_default() += &output.text,
                Some(Some(Destination::Append(file))) => *lines.entry(file).or_default() += &output.text,
                Some(Some(Destination::Stdout)) => printed += &output.text,
                Some(_) => {}
            }
        }
        let (mut opened, mut appends) = (Vec::new(), Vec::new());
        for (path, text) in lines {
            opened.push(open_to_append(path)?);
            appends.push(Append { file: path.into(), offset: opened[appends.len()].metadata()?.len(), text });
        }
        let keys = Vec::from_iter(new.iter().filter(|one| one.ticket.is_repeatable).map(|one| one.ticket.key));
        ledger.intend(&keys, &appends)?;
        std::io::stdout().write_all(printed.as_bytes())?;
        let appended = opened.iter().zip(&appends).try_for_each(|(mut file, append)| {
            file.write_all(append.text.as_bytes()).with_context(unwritable(&append.file))
        });
        // The copy will try again, and half a line must not stand before it.
        appended
            .inspect_err(|_| opened.iter().zip(&appends).for_each(|(file, append)| _ = file.set_len(append.offset)))?;
        drop(appending);
        let is_regular = |file: &&File| file.metadata().is_ok_and(|metadata| metadata.is_file());
        opened.iter().filter(|_| must_sync).filter(is_regular).try_for_each(File::sync_data)?;
        Ok(ledger.add(&keys)?)
    }

    /// Gives the files, and the folders that they are in.
    fn write_files(&self, finished: &[Finished]) -> anyhow::Result<Vec<PathBuf>> {
        let (mut written, mut folders) = (Vec::new(), Vec::new());
        for output in finished.iter().flat_map(|one| &one.outputs) {
            let Some(Destination::Files(folder, ending)) = output.consumer.and_then(|at| self.destinations.get(at))
            else {
                continue;
            };
            ensure!(!output.name.contains('/'), "\"{}\" is not a file's name", output.name);
            let (draft, path) = (
                folder.join(format!(".{:016x}.draft", rand::random::<u64>())),
                folder.join(format!("{}.{ending}", output.name)),
            );
            if !folders.contains(folder) {
                fs::create_dir_all(folder).with_context(unwritable(folder))?;
                folders.push(folder.clone());
            }
            let whole = fs::write(&draft, &output.text).and_then(|()| fs::rename(&draft, &path));
            whole.inspect_err(|_| _ = fs::remove_file(&draft)).with_context(unwritable(&path))?;
            written.push(path);
        }
        Ok([written, folders].concat())
    }
}
