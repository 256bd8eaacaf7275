//! A temporary folder that goes even after a crash: its owner holds a lock on it, and whoever next makes one
//! beside it removes those that nobody holds.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = ".anagrammer-scratch-";

pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Scratch> {
        Scratch::sweep(parent, |_| {});
        Scratch::without_sweep(parent)
    }

    pub fn without_sweep(parent: &Path) -> io::Result<Scratch> {
        loop {
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent).map_err(|error| error.kind())?;
            // Another's sweep may have come between making and locking.
            if let Some(lock) = claim(folder.path()).filter(|_| folder.path().exists()) {
                return Ok(Scratch { folder, _lock: lock });
            }
        }
    }

    /// Removes the abandoned ones, each after `last_rites`.
    pub fn sweep(parent: &Path, last_rites: impl Fn(&Path)) {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
            let user = rustix::process::geteuid().as_raw();
            if entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
                && let Some(_lock) = claim(&entry.path())
            {
                last_rites(&entry.path());
                _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn claim(folder: &Path) -> Option<File> {
    let lock = File::open(folder).ok()?;
    // Some network file systems have no locks. There a folder is never swept, as its owner cannot be told.
    match lock.try_lock() {
        Ok(()) => Some(lock),
        Err(fs::TryLockError::Error(_)) => folder.read_dir().ok()?.next().is_none().then_some(lock),
        Err(fs::TryLockError::WouldBlock) => None,
    }
}
