//! Tells from a file's metadata that nobody has touched it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// The longest tick of the clock that stamps files, on the usual file systems.
const TICK: Duration = Duration::from_millis(10);
const TMPFS_MAGIC: u32 = 0x0102_1994;

/// What any change to a file changes too, even one by root, provided that the file system's clock has moved on.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// Its inode's number.
    pub inode: u64,
    /// Its size.
    pub bytes: u64,
    /// Its type and permissions.
    pub mode: u32,
    /// Its owner's id.
    pub owner: u32,
    /// How many names it has.
    pub links: u64,
    /// Its mtime, in seconds and nanoseconds. It may be before 1970.
    pub modified: [i64; 2],
    /// Its ctime.
    pub changed: SystemTime,
}

impl Stamp {
    /// That of the file with this metadata.
    pub fn of(metadata: &Metadata) -> Stamp {
        Stamp {
            inode: metadata.ino(),
            bytes: metadata.len(),
            mode: metadata.mode(),
            owner: metadata.uid(),
            links: metadata.nlink(),
            modified: [metadata.mtime(), metadata.mtime_nsec()],
            changed: changed_at(metadata),
        }
    }

    /// Whether the two agree in all that a copy can have of its original, content aside.
    pub fn looks_like(&self, other: &Stamp) -> bool {
        self.bytes == other.bytes && self.mode == other.mode && self.modified == other.modified
    }
}

/// When the file was last changed in any way: its ctime, which no program can set back.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// Waits a moment for the clock that stamps the folder's files to pass `time`. Returns a time that no later change
/// there can precede, or `None` if stamps do not show every change.
pub fn clock_after(folder: &Path, time: SystemTime) -> io::Result<Option<SystemTime>> {
    let folder = File::open(folder)?;
    // There a write through a memory map leaves the stamp as it was.
    if rustix::fs::fstatfs(&folder)?.f_type as u32 == TMPFS_MAGIC {
        return Ok(None);
    }
    let began = Instant::now();
    loop {
        let is_last_try = began.elapsed() > TICK;
        folder.set_modified(SystemTime::now())?;
        let clock = changed_at(&folder.metadata()?);
        if clock > time || is_last_try {
            return Ok(Some(clock));
        }
        std::thread::sleep(TICK / 10);
    }
}
