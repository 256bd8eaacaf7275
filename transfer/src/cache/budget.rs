//! Keeps the cache within its budget.
//!
//! All who use the cache add what they put in to one running total. It may overstate, so only when it passes the
//! budget are the entries really counted, and the least recently used evicted.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::is_blob_name;
use anagrammer_unix::folders::{entries, remove_tree};

use super::{Cache, folders};

const DEFAULT_BYTES: u64 = 10 << 30;
/// What an entry counts for at least, so that their number is bounded too.
pub(super) const BLOCK_BYTES: u64 = 16 << 10;
const TOTAL_FILE: &str = "total";
/// What the endings of notes on jobs start with.
pub(super) const JOB_NOTE: &str = "job-";
const JOB_NOTE_LIFE: Duration = Duration::from_secs(24 * 3600);

struct Entry {
    path: PathBuf,
    is_folder: bool,
    bytes: u64,
    last_used: SystemTime,
}

impl Cache {
    /// How many bytes it may hold: as the user has chosen, or else 10 GiB, but at most a quarter of its disk.
    pub fn budget(&self) -> u64 {
        self.max_bytes.unwrap_or_else(|| {
            let disk = rustix::fs::statvfs(&self.parent).map(|disk| disk.f_blocks.saturating_mul(disk.f_frsize));
            disk.ok().filter(|bytes| *bytes > 0).map_or(DEFAULT_BYTES, |bytes| DEFAULT_BYTES.min(bytes / 4))
        })
    }

    /// Counts a new entry of this size, and evicts others if need be.
    pub fn charge(&self, bytes: u64) {
        if let Err(error) = self.add_to_total(bytes.max(BLOCK_BYTES)) {
            tracing::debug!(cause = %error, "cannot count what the cache holds");
        }
    }

    fn add_to_total(&self, bytes: u64) -> anyhow::Result<()> {
        let folder = self.folder()?;
        let file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(TOTAL_FILE))?;
        file.lock()?;
        let mut stored = [0; 8];
        let known = file.read_exact_at(&mut stored, 0).ok().map(|()| u64::from_le_bytes(stored).saturating_add(bytes));
        let budget = self.budget();
        let total = known.filter(|total| *total <= budget).unwrap_or_else(|| evict(&folder, budget));
        Ok(file.write_all_at(&total.to_le_bytes(), 0)?)
    }
}

/// Keeps what is in use, and the most recently used entries that fit. Returns the size of what is left.
fn evict(folder: &Path, budget: u64) -> u64 {
    let mut found = Vec::from_iter(entries(folder).filter_map(|entry| describe(entry.path())));
    found.sort_by_key(|entry| Reverse(entry.last_used));
    let (in_use, unused): (Vec<_>, Vec<_>) = found.into_iter().partition(is_in_use);
    let mut total: u64 = in_use.iter().map(|entry| entry.bytes).sum();
    for (rank, entry) in unused.iter().enumerate() {
        // Some room is left, so that the next count is not due at once.
        let limit = if rank == 0 { budget } else { budget - budget / 10 };
        if total + entry.bytes <= limit || !remove(entry) {
            total += entry.bytes;
        }
    }
    total
}

fn is_in_use(entry: &Entry) -> bool {
    if entry.is_folder {
        return folders::claim(&entry.path).is_none();
    }
    let is_job_note =
        entry.path.extension().is_some_and(|ending| ending.as_encoded_bytes().starts_with(JOB_NOTE.as_bytes()));
    is_job_note && entry.last_used.elapsed().unwrap_or_default() < JOB_NOTE_LIFE
}

fn describe(path: PathBuf) -> Option<Entry> {
    let metadata = path.symlink_metadata().ok()?;
    let is_folder = metadata.is_dir() && folders::is_cached_folder(&path);
    let is_file = metadata.is_file() && path.file_stem()?.to_str().is_some_and(is_blob_name);
    if !is_folder && !is_file {
        return None;
    }
    // A note with marks is mostly a hole.
    let bytes = if is_folder {
        folders::size(&path)
    } else if path.extension().is_some() {
        0
    } else {
        metadata.len()
    };
    Some(Entry { path, is_folder, bytes: bytes.max(BLOCK_BYTES), last_used: metadata.modified().ok()? })
}

fn remove(entry: &Entry) -> bool {
    if entry.is_folder {
        folders::claim(&entry.path).is_some_and(|_claim| remove_tree(&entry.path).is_ok())
    } else {
        fs::remove_file(&entry.path).is_ok()
    }
}
