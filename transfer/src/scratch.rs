//! A temporary folder that goes even after a crash: its owner holds a lock on it, and whoever next makes one
//! beside it removes those that nobody holds.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anagrammer_unix::folders::{entries, is_on_network, is_ours, remove_tree};

const PREFIX: &str = ".anagrammer-scratch-";

/// A private temporary folder, which is removed when this is dropped.
pub struct Scratch {
    folder: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes one in `parent`, and first removes those there that are abandoned.
    pub fn new(parent: &Path) -> io::Result<Scratch> {
        Scratch::sweep(parent, |_| {});
        Scratch::without_sweep(parent)
    }

    /// Makes one in `parent`, and leaves the others there alone.
    pub fn without_sweep(parent: &Path) -> io::Result<Scratch> {
        let make = |folder: &Path| DirBuilder::new().mode(0o700).create(folder);
        loop {
            let ((), folder) = tempfile::Builder::new().prefix(&prefix(parent)).make_in(parent, make)?.keep()?;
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

    /// Removes the abandoned ones in `parent`, each after a call of `before_removal`.
    pub fn sweep(parent: &Path, before_removal: impl Fn(&Path)) {
        let prefix = prefix(parent);
        for entry in entries(parent) {
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
                && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && is_ours(&metadata))
                && let Ok(Some(_lock)) = claim(&entry.path())
            {
                before_removal(&entry.path());
                _ = remove_tree(&entry.path());
            }
        }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = remove_tree(&self.folder);
    }
}

/// A lock on a folder is not seen from another machine, so where several share `parent`, each sweeps only its own.
fn prefix(parent: &Path) -> String {
    if !is_on_network(parent) {
        return PREFIX.into();
    }
    let machine = blake3::hash(rustix::system::uname().nodename().to_bytes());
    format!("{PREFIX}{}-", &machine.to_hex()[..8])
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
