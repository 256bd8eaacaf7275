//! Hashes files, and remembers each hash for as long as the file's inode, size and ctime stay the same.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::FileEntry;
use parking_lot::Mutex;

use crate::files::OnDisk;

/// The hash of a file of this size is also kept on disk, for other processes and later runs.
const LARGE_BYTES: u64 = 1 << 20;
const MAX_REMEMBERED: usize = 200_000;
/// For this long after a change, another one may leave a file's ctime as it is.
const CLOCK_GRAIN: Duration = Duration::from_millis(20);
/// The same, on a file system that keeps only whole seconds.
const COARSE_CLOCK_GRAIN: Duration = Duration::from_secs(2);

/// The hashes that are known.
pub struct Hashes {
    /// Where those of large files are kept.
    folder: Option<PathBuf>,
    known: Mutex<HashMap<Version, blake3::Hash>>,
    /// Held while a large file is read, so that members which start together read it once.
    reading: Mutex<()>,
}

/// Tells one state of a file from all its others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Version {
    device: u64,
    inode: u64,
    bytes: u64,
    changed: Duration,
}

impl Version {
    fn of(metadata: &Metadata) -> Version {
        let changed = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Version { device: metadata.dev(), inode: metadata.ino(), bytes: metadata.len(), changed }
    }

    /// Whether any change from now on will make another version.
    fn is_settled(&self) -> bool {
        let grain = if self.changed.subsec_nanos() == 0 { COARSE_CLOCK_GRAIN } else { CLOCK_GRAIN };
        SystemTime::UNIX_EPOCH + self.changed + grain < SystemTime::now()
    }
}

impl Hashes {
    /// With a server's `state` folder, the hashes of large files outlast this process.
    pub fn new(state: Option<&Path>) -> Hashes {
        Hashes { folder: state.map(|state| state.join("hashes")), known: Mutex::default(), reading: Mutex::default() }
    }

    /// The hash of the regular file at `path`, which has this `metadata`.
    pub fn of(&self, path: &Path, metadata: &Metadata) -> io::Result<blake3::Hash> {
        let version = Version::of(metadata);
        let recall = || self.known.lock().get(&version).copied();
        if let Some(hash) = recall() {
            return Ok(hash);
        }
        let is_large = version.bytes >= LARGE_BYTES;
        let _one_at_a_time = is_large.then(|| self.reading.lock());
        if let Some(hash) = is_large.then(|| recall().or_else(|| self.load(version))).flatten() {
            return Ok(hash);
        }
        let is_settled = version.is_settled();
        let file = File::open(path)?;
        let hash = blake3::Hasher::new().update_reader(&file)?.finalize();
        if is_settled && Version::of(&file.metadata()?) == version {
            self.remember(version, hash);
        }
        Ok(hash)
    }

    /// As [`OnDisk::is_at`].
    pub fn is_at(&self, entry: &FileEntry, place: &Path) -> bool {
        let Some(blob) = &entry.blob else { return entry.is_at(place) };
        let Some(metadata) = place.metadata().ok().filter(Metadata::is_file) else { return false };
        self.of(place, &metadata).is_ok_and(|hash| hash.to_hex().as_str() == blob)
    }

    fn remember(&self, version: Version, hash: blake3::Hash) {
        let mut known = self.known.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(version, hash);
        drop(known);
        if let Some(folder) = self.folder.as_ref().filter(|_| version.bytes >= LARGE_BYTES) {
            // Without it, the file is only read again.
            _ = fs::create_dir(folder);
            _ = fs::write(folder.join(note_name(version)), format!("{}{hash}", note_start(version)));
        }
    }

    fn load(&self, version: Version) -> Option<blake3::Hash> {
        let note = fs::read_to_string(self.folder.as_ref()?.join(note_name(version))).ok()?;
        note.strip_prefix(&note_start(version))?.parse().ok()
    }
}

/// A file's later version takes the place of its earlier one.
fn note_name(version: Version) -> String {
    format!("{}-{}", version.device, version.inode)
}

fn note_start(version: Version) -> String {
    format!("{} {} ", version.bytes, version.changed.as_nanos())
}

#[test]
fn a_file_that_is_rewritten_within_one_tick_of_the_clock_is_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let hashes = Hashes::new(Some(folder.path()));
    for byte in 0..200 {
        let content = vec![byte; if byte < 190 { 10 } else { LARGE_BYTES as usize }];
        fs::write(&path, &content).unwrap();
        assert_eq!(hashes.of(&path, &path.metadata().unwrap()).unwrap(), blake3::hash(&content));
    }
}
