//! Remembers what a member found in its folder, to tell later what it has made or changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_transfer::files::{has_content, hash_of};
use anagrammer_transfer::stamp::{Stamp, clock_after};
use anagrammer_transfer::tree;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};

/// From this size on it is quicker to wait for the clock to move than to read the files again.
const WORTH_WAITING_BYTES: u64 = 16 << 20;

/// Files' hashes by their paths.
pub type Hashes = BTreeMap<PathBuf, String>;

/// A folder's contents at one time. The default is an empty folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Where the folder is now.
    #[serde(skip)]
    pub root: PathBuf,
    /// By relative name, as [`os_text::encode`] writes it. The folder's own name is empty.
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Entry {
    Folder { mode: u32 },
    Link { target: String },
    File(KnownFile),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KnownFile {
    pub hash: String,
    pub stamp: Stamp,
    /// Whether any change from now on gives another stamp. A write in the same tick as the last would not.
    pub is_settled: bool,
}

impl KnownFile {
    /// Whether the file at `path`, which has the stamp `now`, has this content. It is read only if need be.
    pub fn has_same_content(&self, path: &Path, now: &Stamp) -> bool {
        (self.is_settled && *now == self.stamp) || (now.bytes == self.stamp.bytes && has_content(path, &self.hash))
    }
}

impl Snapshot {
    /// The snapshot of a folder that is empty.
    pub fn empty(root: &Path) -> Snapshot {
        Snapshot { root: root.into(), entries: BTreeMap::new() }
    }

    /// Takes in the inputs that have been put into the folder. Those in `hashes` need not be hashed again.
    pub fn add_inputs(&mut self, hashes: Hashes) -> anyhow::Result<()> {
        // File times are coarse. Set back, the inputs are older than all that the job makes of them.
        let bytes = self.read(hashes, Some(SystemTime::now() - Duration::from_secs(2)))?;
        if bytes >= WORTH_WAITING_BYTES { self.settle() } else { Ok(()) }
    }

    /// Takes in what a set-up has done. Its files keep their times, on which Python's compiled modules depend.
    pub fn add_changes(&mut self) -> anyhow::Result<()> {
        self.read(Hashes::new(), None)?;
        self.settle()
    }

    /// Brings the entries up to date, and gives new files the time `modified`. Returns the size of those.
    fn read(&mut self, mut hashes: Hashes, modified: Option<SystemTime>) -> anyhow::Result<u64> {
        let mut former = std::mem::take(&mut self.entries);
        let mut bytes = 0;
        for (name, path) in tree::contents(&self.root)?.into_iter().chain([(String::new(), self.root.clone())]) {
            let found = path.symlink_metadata()?;
            let entry = match former.remove(&name) {
                _ if found.is_dir() => Entry::Folder { mode: found.mode() & 0o7777 | 0o700 },
                _ if found.is_symlink() => Entry::Link { target: os_text::encode(path.read_link()?) },
                Some(Entry::File(file))
                    if file.stamp == Stamp::of(&found) && (file.is_settled || modified.is_some()) =>
                {
                    Entry::File(file)
                }
                _ => {
                    modified.map_or(Ok(()), |time| File::open(&path)?.set_modified(time))?;
                    bytes += found.len();
                    let stamp = Stamp::of(&path.metadata()?);
                    let hash = hashes.remove(&path).map_or_else(|| hash_of(&path), Ok)?;
                    Entry::File(KnownFile { hash, stamp, is_settled: false })
                }
            };
            self.entries.insert(name, entry);
        }
        Ok(bytes)
    }

    /// Waits until the stamps can be trusted, so that the files need not be read again.
    pub fn settle(&mut self) -> anyhow::Result<()> {
        let unsettled = self.files().filter(|file| !file.is_settled);
        let Some(latest) = unsettled.map(|file| file.stamp.changed).max() else { return Ok(()) };
        let Some(clock) = clock_after(&self.root, latest)? else { return Ok(()) };
        for entry in self.entries.values_mut() {
            if let Entry::File(file) = entry {
                file.is_settled |= file.stamp.changed < clock;
            }
        }
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &KnownFile> {
        self.entries.values().filter_map(|entry| if let Entry::File(file) = entry { Some(file) } else { None })
    }

    /// How many bytes the files hold.
    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.stamp.bytes).sum()
    }

    /// What was at `path`.
    pub fn at(&self, path: &Path) -> Option<&Entry> {
        self.entries.get(&os_text::encode(path.strip_prefix(&self.root).ok()?))
    }

    /// The hash of the file that was at `path`.
    pub fn hash_at(&self, path: &Path) -> Option<&str> {
        if let Entry::File(file) = self.at(path)? { Some(&file.hash) } else { None }
    }

    /// Whether any of the files had this hash.
    pub fn contains(&self, blob: &str) -> bool {
        self.files().any(|file| file.hash == blob)
    }

    /// Whether the member made or changed the file, link or folder at `path`.
    pub fn is_new(&self, path: &Path) -> bool {
        let (Some(entry), Ok(found)) = (self.at(path), path.symlink_metadata()) else { return true };
        match entry {
            Entry::Folder { .. } => !found.is_dir(),
            Entry::Link { target } => !path.read_link().is_ok_and(|now| now == os_text::path(target)),
            Entry::File(file) => {
                let now = Stamp::of(&found);
                !(now.looks_like(&file.stamp) && file.has_same_content(path, &now))
            }
        }
    }
}
