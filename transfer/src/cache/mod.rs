//! What a host keeps for a user between jobs: files by their content, notes, and the folders that set-ups have made.
//!
//! Nothing in it is trusted or needed. A file is checked against its hash at each use, and what is missing is fetched
//! or made again.

mod budget;
mod folders;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::is_blob_name;
use anagrammer_unix::folders::is_ours;
use anyhow::ensure;

pub use self::folders::CachedFolder;
use crate::files::hash_of;

/// Between two tries for a lock.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// A folder of entries that are named by hashes. Beyond its budget, it drops the least recently used.
#[derive(Clone)]
pub struct Cache {
    /// The folder in which each user has a cache folder.
    pub parent: PathBuf,
    /// The budget that the user has chosen, if any. See [`Self::budget`].
    pub max_bytes: Option<u64>,
}

impl Cache {
    /// The cache in `parent`, with the default budget. Nothing is made until it is used.
    pub fn new(parent: PathBuf) -> Cache {
        Cache { parent, max_bytes: None }
    }

    /// This user's cache folder, which is made if need be. Fails if it is not private.
    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let folder = self.parent.join(format!("anagrammer-cache-{user}"));
        let metadata = folder.symlink_metadata().or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            folder.symlink_metadata()
        })?;
        let is_private = is_ours(&metadata) && metadata.mode() & 0o077 == 0;
        ensure!(is_private, "others can write to {}, so it cannot be trusted; remove it", folder.display());
        Ok(folder)
    }

    /// Writes the file to `target`. If the cache lacks it, `fetch` must write it to the path that it is given.
    pub fn copy(
        &self,
        blob: &str,
        target: &Path,
        is_stopped: &dyn Fn() -> bool,
        fetch: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.copy_out(blob, target)? {
            return Ok(());
        }
        let _lock = self.lock(blob, is_stopped)?;
        if !self.copy_out(blob, target)? {
            fetch(target)?;
            self.keep(blob, target);
        }
        Ok(())
    }

    /// As [`Self::copy`], for a reader that never changes `target`. That is a hard link where it can be.
    pub fn link(
        &self,
        blob: &str,
        target: &Path,
        is_stopped: &dyn Fn() -> bool,
        fetch: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.link_out(blob, target)? {
            return Ok(());
        }
        let _lock = self.lock(blob, is_stopped)?;
        if !self.link_out(blob, target)? {
            fetch(target)?;
            self.adopt(blob, target);
        }
        Ok(())
    }

    /// False if the file is not there, or is damaged. There is then nothing at `target`.
    fn link_out(&self, blob: &str, target: &Path) -> anyhow::Result<bool> {
        let is_sound = match fs::hard_link(self.entry(blob, "")?, target) {
            Ok(()) => File::open(target)?.set_modified(SystemTime::now()).and_then(|()| hash_of(target))? == blob,
            Err(_) => self.copy_out(blob, target)?,
        };
        if !is_sound {
            _ = fs::remove_file(target);
        }
        Ok(is_sound)
    }

    /// Copies a cached file, so that a job may change it. False if the file is not there, or is damaged.
    pub fn copy_out(&self, blob: &str, target: &Path) -> anyhow::Result<bool> {
        let Ok(mut source) = File::open(self.entry(blob, "")?) else { return Ok(false) };
        source.set_modified(SystemTime::now())?;
        io::copy(&mut source, &mut File::create(target)?)?;
        Ok(hash_of(target)? == blob)
    }

    /// Takes in a member's finished output by a hard link, where the two are on one file system.
    ///
    /// The file's time changes with the cached one's, so it must be in a folder that is about to be removed.
    pub fn adopt(&self, blob: &str, file: &Path) {
        let is_unshared = file.symlink_metadata().is_ok_and(|found| found.is_file() && found.nlink() == 1);
        if is_unshared {
            self.add(blob, file, |place| fs::hard_link(file, place).or_else(|_| copy_privately(file, place)));
        }
    }

    /// Takes in a copy of a file.
    pub(crate) fn keep(&self, blob: &str, file: &Path) {
        self.add(blob, file, |place| copy_privately(file, place));
    }

    /// A cache that cannot take a file is no reason to fail a job. What is cut short fails its next check.
    fn add(&self, blob: &str, file: &Path, write: impl FnOnce(&Path) -> io::Result<()>) {
        let (Ok(place), Ok(metadata)) = (self.entry(blob, ""), file.metadata()) else { return };
        if metadata.len() > self.budget() {
            return;
        }
        _ = fs::remove_file(&place);
        match write(&place).and_then(|()| File::open(&place)?.set_modified(SystemTime::now())) {
            Ok(()) => self.charge(metadata.len()),
            Err(_) => _ = fs::remove_file(&place),
        }
    }

    /// Where the entry with this name and ending is. `name` is a hash.
    pub(crate) fn entry(&self, name: &str, ending: &str) -> anyhow::Result<PathBuf> {
        ensure!(is_blob_name(name), "\"{name}\" is not a hash");
        Ok(self.folder()?.join(format!("{name}{ending}")))
    }

    /// Where a small note on a running job is. For a day after it was written it is not evicted, whatever the budget.
    pub fn job_note(&self, name: &str, topic: &str) -> anyhow::Result<PathBuf> {
        self.entry(name, &format!(".{}{topic}", budget::JOB_NOTE))
    }

    /// Those who want the same file wait for one fetch. `name` is a hash.
    pub(crate) fn lock(&self, name: &str, is_stopped: &dyn Fn() -> bool) -> anyhow::Result<File> {
        ensure!(is_blob_name(name), "\"{name}\" is not a hash");
        Ok(lock_when_free(File::create(self.folder()?.join(format!("{}.lock", &name[..2])))?, is_stopped)?)
    }
}

fn copy_privately(file: &Path, place: &Path) -> io::Result<()> {
    fs::copy(file, place)?;
    fs::set_permissions(place, Permissions::from_mode(0o600))
}

/// Waits for an exclusive lock on the file, unless `is_stopped`. The lock lasts until the file is dropped.
pub fn lock_when_free(file: File, is_stopped: &dyn Fn() -> bool) -> io::Result<File> {
    let mut pause = Duration::from_millis(1);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::Error(error)) => return Err(error),
            Err(fs::TryLockError::WouldBlock) if is_stopped() => return Err(io::Error::other("it was stopped")),
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::budget::BLOCK_BYTES;
    use super::*;

    fn name(content: &str) -> String {
        blake3::hash(content.as_bytes()).to_string()
    }

    /// Asks for a file with this content, and says whether it had to be fetched.
    fn is_fetched(cache: &Cache, content: &str) -> bool {
        let target = cache.parent.join("target");
        let mut fetched = false;
        let fetch = |path: &Path| Ok(fs::write(path, content).map(|()| fetched = true)?);
        cache.copy(&name(content), &target, &|| false, fetch).unwrap();
        assert_eq!(fs::read_to_string(target).unwrap(), content);
        fetched
    }

    #[test]
    fn a_file_is_fetched_again_once_it_is_damaged_or_crowded_out() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { parent: folder.path().into(), max_bytes: Some(5 * BLOCK_BYTES / 2) };
        let is_fetched = |content| is_fetched(&cache, content);
        assert_eq!(["a", "a"].map(is_fetched), [true, false]);
        fs::write(cache.entry(&name("a"), "").unwrap(), "x").unwrap();
        assert!(is_fetched("a"));
        assert_eq!(["b", "c", "b", "a"].map(is_fetched), [true, true, false, true]);
    }

    #[test]
    fn an_adopted_file_is_not_fetched_unless_it_has_changed_since() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into());
        let output = folder.path().join("output");
        fs::write(&output, "made").unwrap();
        cache.adopt(&name("made"), &output);
        assert!(!is_fetched(&cache, "made"));
        fs::write(&output, "late").unwrap();
        assert!(is_fetched(&cache, "made"));
    }

    #[test]
    fn a_folder_is_evicted_only_when_nobody_holds_it() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { parent: folder.path().into(), max_bytes: Some(4 * BLOCK_BYTES) };
        let held = cache.hold(&name("set-up")).unwrap();
        let made = held.path().join("large");
        fs::write(&made, vec![1; 8 * BLOCK_BYTES as usize]).unwrap();
        cache.charge_for(&held);
        is_fetched(&cache, "a");
        assert!(made.exists());
        drop(held);
        assert_eq!(["b", "b"].map(|content| is_fetched(&cache, content)), [true, false]);
        assert!(!made.exists());
    }
}
