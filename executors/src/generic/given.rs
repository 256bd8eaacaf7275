//! Remembers what a member found in its folder, to tell later what it has made or changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_transfer::files::{has_content, hash_of};
use anagrammer_transfer::tree;

/// From this size on it is quicker to wait for the clock to move than to read the files again.
const WORTH_WAITING_BYTES: u64 = 16 << 20;
/// The longest tick of the clock that stamps files.
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Given {
    files: HashMap<PathBuf, (Metadata, String)>,
    links: HashMap<PathBuf, PathBuf>,
    folders: HashSet<PathBuf>,
    /// The disk's clock before the member started. No later change to a file can have an earlier stamp.
    noted: (i64, i64),
}

/// When the file was last changed in any way. No program can set this back.
pub fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

impl Given {
    /// `hashes` has those that are known already.
    pub fn note(folder: &Path, mut hashes: BTreeMap<PathBuf, String>) -> anyhow::Result<Given> {
        let mut given = Given::default();
        for path in tree::contents(folder)?.into_values() {
            if let Ok(link) = path.read_link() {
                given.links.insert(path, link);
            } else if path.is_dir() {
                given.folders.insert(path);
            } else {
                // File times are coarse. Set back, the inputs are older than all that the job makes of them.
                File::open(&path)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
                let hash = hashes.remove(&path).map_or_else(|| hash_of(&path), Ok)?;
                let metadata = path.metadata()?;
                given.files.insert(path, (metadata, hash));
            }
        }
        if given.files.values().map(|(metadata, _)| metadata.len()).sum::<u64>() >= WORTH_WAITING_BYTES {
            std::thread::sleep(TICK);
            let folder = File::open(folder)?;
            folder.set_modified(SystemTime::now())?;
            given.noted = change_time(&folder.metadata()?);
        }
        Ok(given)
    }

    /// The hash of the file that was at `path`.
    pub fn hash_at(&self, path: &Path) -> Option<&str> {
        self.files.get(path).map(|(_, hash)| hash.as_str())
    }

    /// Whether any of the files had this hash.
    pub fn includes(&self, blob: &str) -> bool {
        self.files.values().any(|(_, hash)| hash == blob)
    }

    /// Whether the member made or changed the file, link or folder at `path`.
    pub fn is_new(&self, path: &Path) -> bool {
        let Ok(now) = path.symlink_metadata() else { return true };
        if now.is_dir() {
            return !self.folders.contains(path);
        }
        if now.is_symlink() {
            return self.links.get(path) != path.read_link().ok().as_ref();
        }
        let Some((before, hash)) = self.files.get(path) else { return true };
        let looks = |file: &Metadata| (file.len(), file.mode(), file.modified().ok());
        let is_untouched = change_time(&now) == change_time(before) && change_time(before) < self.noted;
        looks(&now) != looks(before) || !(is_untouched || has_content(path, hash))
    }
}
