//! Jobs' input files, fetched once for each host and user, and kept by content.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::is_blob_name;
use anagrammer_unix::folders::is_ours;
use anyhow::ensure;

use crate::files::hash_of;

const MAX_BYTES: u64 = 4 << 30;
/// What a file counts for at least, so that their number is bounded too.
const BLOCK_BYTES: u64 = 16 << 10;
/// Between two tries for a lock.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// A folder of files that are named by their hashes. It drops the least recently used beyond 4 GiB.
pub struct Cache {
    /// The folder in which each user has a cache folder.
    pub parent: PathBuf,
    max_bytes: u64,
    /// Bytes fetched since the last trim. It starts high, so that the first fetch trims what others left.
    fetched: AtomicU64,
}

impl Cache {
    /// The cache in `parent`. Nothing is made until it is used.
    pub fn new(parent: PathBuf) -> Cache {
        Cache { parent, max_bytes: MAX_BYTES, fetched: MAX_BYTES.into() }
    }

    /// This user's cache folder, which is made if need be. Fails if it is not private.
    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let folder = self.parent.join(format!("anagrammer-cache-{user}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let metadata = folder.symlink_metadata()?;
        let is_private = is_ours(&metadata) && metadata.mode() & 0o077 == 0;
        ensure!(is_private, "others can write to {}, so it cannot be trusted; remove it", folder.display());
        Ok(folder)
    }

    /// Those who want the same file wait for one fetch. `name` is a hash.
    pub(crate) fn lock(&self, name: &str, is_stopped: &dyn Fn() -> bool) -> anyhow::Result<File> {
        ensure!(is_blob_name(name), "\"{name}\" is not a hash");
        let lock = File::create(self.folder()?.join(format!("{}.lock", &name[..2])))?;
        let mut pause = Duration::from_millis(1);
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(fs::TryLockError::Error(error)) => return Err(error.into()),
                Err(fs::TryLockError::WouldBlock) => ensure!(!is_stopped(), "it was stopped"),
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Writes the file to `target`. If the cache lacks it, `fetch` must write it to the path that it is given.
    pub fn copy(
        &self,
        blob: &str,
        target: &Path,
        is_stopped: &dyn Fn() -> bool,
        fetch: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let _lock = self.lock(blob, is_stopped)?;
        if !self.copy_out(blob, target)? {
            fetch(target)?;
            self.keep(blob, target)?;
        }
        Ok(())
    }

    /// A copy, not a link: a job may change its files. False if the file is not there, or is damaged.
    pub(crate) fn copy_out(&self, blob: &str, target: &Path) -> anyhow::Result<bool> {
        let Ok(mut source) = File::open(self.folder()?.join(blob)) else { return Ok(false) };
        source.set_modified(SystemTime::now())?;
        std::io::copy(&mut source, &mut File::create(target)?)?;
        Ok(hash_of(target)? == blob)
    }

    pub(crate) fn keep(&self, blob: &str, source: &Path) -> anyhow::Result<()> {
        let folder = self.folder()?;
        let size = source.metadata()?.len().max(BLOCK_BYTES);
        // A cache that cannot take the file is no reason to fail the job. What is cut short fails its next check.
        if size <= self.max_bytes {
            _ = fs::copy(source, folder.join(blob));
        }
        if self.fetched.fetch_add(size, Ordering::Relaxed) + size > self.max_bytes / 16 {
            self.fetched.store(0, Ordering::Relaxed);
            self.trim(&folder)?;
        }
        Ok(())
    }

    /// Keeps the most recently used files that fit.
    fn trim(&self, folder: &Path) -> std::io::Result<()> {
        let files = folder.read_dir()?.flatten().map(|entry| entry.path());
        let files = files.filter(|path| path.file_stem().and_then(|stem| stem.to_str()).is_some_and(is_blob_name));
        let mut files: Vec<_> = files.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len().max(BLOCK_BYTES);
            if total > self.max_bytes {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[test]
fn a_file_is_fetched_again_once_it_is_damaged_or_crowded_out() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache { max_bytes: 2 * BLOCK_BYTES, ..Cache::new(folder.path().into()) };
    let is_fetched = |content: &str| {
        let target = folder.path().join("target");
        let mut fetched = false;
        let fetch = |path: &Path| Ok(fs::write(path, content).map(|()| fetched = true)?);
        cache.copy(&blake3::hash(content.as_bytes()).to_hex(), &target, &|| false, fetch).unwrap();
        assert_eq!(fs::read_to_string(target).unwrap(), content);
        fetched
    };
    assert_eq!(["a", "a"].map(is_fetched), [true, false]);
    let cached = cache.folder().unwrap().join(blake3::hash(b"a").to_string());
    fs::write(&cached, "x").unwrap();
    assert!(is_fetched("a"));
    File::open(&cached).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(["b", "c", "b", "a"].map(is_fetched), [true, true, false, true]);
}
