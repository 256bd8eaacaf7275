//! A temporary folder that goes even after a crash: its owner holds a lock on it, and whoever next makes one
//! beside it removes those that nobody holds.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anagrammer_unix::folders::remove_tree;

const PREFIX: &str = ".anagrammer-scratch-";

/// Only its owner can look inside.
pub struct Scratch {
    folder: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Scratch> {
        Scratch::sweep(parent, |_| {});
        Scratch::without_sweep(parent)
    }

    pub fn without_sweep(parent: &Path) -> io::Result<Scratch> {
        let make = |folder: &Path| DirBuilder::new().mode(0o700).create(folder);
        loop {
            let ((), folder) = tempfile::Builder::new().prefix(PREFIX).make_in(parent, make)?.keep()?;
            match claim(&folder) {
                Ok(Some(lock)) if folder.exists() => return Ok(Scratch { folder, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    _ = fs::remove_dir(folder);
                    return Err(error);
                }
                // Another's sweep came between making and locking.
                _ => {}
            }
        }
    }

    /// Removes the abandoned ones, each after `before_removal`.
    pub fn sweep(parent: &Path, before_removal: impl Fn(&Path)) {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
            let user = rustix::process::geteuid().as_raw();
            if entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
                && let Ok(Some(_lock)) = claim(&entry.path())
            {
                before_removal(&entry.path());
                _ = remove_tree(&entry.path());
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = remove_tree(&self.folder);
    }
}

/// `None` if another holds it.
fn claim(folder: &Path) -> io::Result<Option<File>> {
    let lock = File::open(folder)?;
    // Some network file systems have no locks. There a folder is never swept, as its owner cannot be told.
    Ok(match lock.try_lock() {
        Ok(()) => Some(lock),
        Err(fs::TryLockError::Error(_)) => folder.read_dir()?.next().is_none().then_some(lock),
        Err(fs::TryLockError::WouldBlock) => None,
    })
}
