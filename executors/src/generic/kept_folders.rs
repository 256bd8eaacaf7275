//! Fresh folders that members are done with, kept so that later members need not copy the same includes again.
//!
//! A folder has one member at a time, so no member disturbs another. It is restored before each use.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anagrammer_unix::folders::remove_tree;
use parking_lot::Mutex;

use super::setup::Installation;
use super::snapshot::Snapshot;
use super::workspace::private_folder;

const IDLE_LIMIT: Duration = Duration::from_secs(60);
const CONTENT: &str = "content";

/// What all members of a job find in their folders: its includes, and what its set-up has made of them.
pub struct Base {
    /// The same for folders with the same content.
    pub key: String,
    pub snapshot: Snapshot,
    pub installation: Option<Installation>,
}

/// An executor's folders that no member has now, the longest idle first.
#[derive(Default)]
pub struct KeptFolders(Mutex<Vec<Kept>>);

struct Kept {
    holder: Holder,
    base: Base,
    bytes: u64,
    since: Instant,
}

/// A private folder, which is removed when this is dropped.
struct Holder(PathBuf);

impl Drop for Holder {
    fn drop(&mut self) {
        _ = remove_tree(&self.0);
    }
}

impl KeptFolders {
    /// Moves a member's folder aside, into `parent`. Folders with other content go if all take more than `budget`.
    pub fn put(&self, base: Base, parent: &Path, budget: u64) {
        let Ok(holder) = private_folder(parent, "kept-").map(Holder) else { return };
        if fs::rename(&base.snapshot.root, holder.0.join(CONTENT)).is_err() {
            return;
        }
        let key = base.key.clone();
        let bytes = base.snapshot.bytes();
        let mut folders = self.0.lock();
        folders.push(Kept { holder, base, bytes, since: Instant::now() });
        let mut total: u64 = folders.iter().map(|kept| kept.bytes).sum();
        let is_surplus = |kept: &mut Kept| {
            let is_surplus = total > budget && kept.base.key != key;
            total -= if is_surplus { kept.bytes } else { 0 };
            is_surplus
        };
        let _surplus = Vec::from_iter(folders.extract_if(.., is_surplus));
        // Other slots need not wait for the removal.
        drop(folders);
    }

    /// Moves a folder with this key to `place`, which is an empty folder. It is as its last member left it.
    pub fn take(&self, key: &str, place: &Path) -> Option<Base> {
        let mut folders = self.0.lock();
        let at = folders.iter().rposition(|kept| kept.base.key == key)?;
        let Kept { holder, mut base, .. } = folders.remove(at);
        drop(folders);
        fs::rename(holder.0.join(CONTENT), place).ok()?;
        base.snapshot.root = place.into();
        Some(base)
    }

    /// Removes those that no member has wanted for a while.
    pub fn expire(&self) {
        let _expired = Vec::from_iter(self.0.lock().extract_if(.., |kept| kept.since.elapsed() > IDLE_LIMIT));
    }
}
