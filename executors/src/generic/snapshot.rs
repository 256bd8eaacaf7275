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

/// A folder's contents before a member started in it. The default is an empty folder.
#[derive(Default)]
pub struct Snapshot {
    files: HashMap<PathBuf, KnownFile>,
    /// Where each link led.
    links: HashMap<PathBuf, PathBuf>,
    folders: HashSet<PathBuf>,
    /// The disk's clock before the member started, if that was worth reading. No later change has an earlier stamp.
    taken_at: Option<SystemTime>,
}

struct KnownFile {
    metadata: Metadata,
    hash: String,
}

/// When the file was last changed in any way: its ctime, which no program can set back.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

impl Snapshot {
    /// Reads the folder. The files in `hashes` need not be hashed again.
    pub fn take(folder: &Path, mut hashes: BTreeMap<PathBuf, String>) -> anyhow::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for path in tree::contents(folder)?.into_values() {
            if let Ok(link) = path.read_link() {
                snapshot.links.insert(path, link);
            } else if path.is_dir() {
                snapshot.folders.insert(path);
            } else {
                // File times are coarse. Set back, the inputs are older than all that the job makes of them.
                File::open(&path)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
                let hash = hashes.remove(&path).map_or_else(|| hash_of(&path), Ok)?;
                let metadata = path.metadata()?;
                snapshot.files.insert(path, KnownFile { metadata, hash });
            }
        }
        if snapshot.files.values().map(|file| file.metadata.len()).sum::<u64>() >= WORTH_WAITING_BYTES {
            std::thread::sleep(TICK);
            let folder = File::open(folder)?;
            folder.set_modified(SystemTime::now())?;
            snapshot.taken_at = Some(changed_at(&folder.metadata()?));
        }
        Ok(snapshot)
    }

    /// The hash of the file that was at `path`.
    pub fn hash_at(&self, path: &Path) -> Option<&str> {
        self.files.get(path).map(|file| file.hash.as_str())
    }

    /// Whether any of the files had this hash.
    pub fn contains(&self, blob: &str) -> bool {
        self.files.values().any(|file| file.hash == blob)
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
        let Some(KnownFile { metadata: before, hash }) = self.files.get(path) else { return true };
        if now.len() != before.len() || now.mode() != before.mode() || now.modified().ok() != before.modified().ok() {
            return true;
        }
        // A write in the same tick as the last leaves the stamp as it was. Then only the content can tell.
        let is_untouched =
            changed_at(&now) == changed_at(before) && self.taken_at.is_some_and(|taken| changed_at(before) < taken);
        !is_untouched && !has_content(path, hash)
    }
}
