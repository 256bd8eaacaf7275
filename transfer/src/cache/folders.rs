//! Whole folders in the cache. Each user of one has a shared lock on it, and eviction needs an exclusive one.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_proto::files::is_blob_name;
use anyhow::ensure;
use walkdir::WalkDir;

use super::{Cache, lock_when_free};

const PREFIX: &str = "folder-";
/// Of the hash that names a folder. Its path goes into scripts' `#!` lines, which must be short.
const NAME_LETTERS: usize = 32;
const SIZE_FILE: &str = "size";
const LOCK_FILE: &str = "lock";

/// A folder in the cache, which is not evicted until this is dropped.
pub struct CachedFolder {
    path: PathBuf,
    _in_use: File,
}

impl CachedFolder {
    /// Where it is. The cache has files named `size` and `lock` there.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until nobody else is changing the folder. Others wait in turn until the result is dropped.
    pub fn lock(&self, is_stopped: &dyn Fn() -> bool) -> std::io::Result<File> {
        lock_when_free(File::create(self.path.join(LOCK_FILE))?, is_stopped)
    }
}

impl Cache {
    /// The folder for this hash, which is made if need be.
    pub fn hold(&self, name: &str) -> anyhow::Result<CachedFolder> {
        ensure!(is_blob_name(name), "\"{name}\" is not a hash");
        loop {
            let path = self.folder()?.join(format!("{PREFIX}{}", &name[..NAME_LETTERS]));
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let folder = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                folder => folder?,
            };
            folder.lock_shared()?;
            // It may have been evicted while we waited for the lock.
            let inode = folder.metadata()?.ino();
            if path.metadata().is_ok_and(|found| found.ino() == inode) {
                folder.set_modified(SystemTime::now())?;
                return Ok(CachedFolder { path, _in_use: folder });
            }
        }
    }

    /// Counts what has been put into a folder, and evicts other entries if need be.
    pub fn charge_for(&self, folder: &CachedFolder) {
        let bytes = measure(&folder.path);
        _ = fs::write(folder.path.join(SIZE_FILE), bytes.to_string());
        self.charge(bytes);
    }
}

pub(super) fn is_cached_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

/// Keeps others from taking the folder into use. `None` if one has.
pub(super) fn claim(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|folder| folder.try_lock().is_ok())
}

/// As it was last charged, or else as it is now.
pub(super) fn size(path: &Path) -> u64 {
    let charged = fs::read_to_string(path.join(SIZE_FILE)).ok().and_then(|text| text.parse().ok());
    charged.unwrap_or_else(|| measure(path))
}

fn measure(path: &Path) -> u64 {
    let found = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.path().symlink_metadata().ok());
    found.map(|metadata| metadata.len().max(512 * metadata.blocks())).sum()
}
