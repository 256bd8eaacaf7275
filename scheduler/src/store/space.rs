//! Room on the state's disk.
//!
//! A server has to write in order to start, and to start in order to prune. So it keeps a little of the disk in
//! reserve, and gives that up at its next start.

use std::fs::{self, File};
use std::io;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::sql::Sql;
use super::{StateFolder, Store};

const RESERVE_BYTES: u64 = 4 << 20;
/// With less than this free, the disk counts as full even before a write has failed.
const LEAST_FREE_BYTES: u64 = 64 << 10;

/// The size of the file system that a state folder is on.
pub struct Disk {
    /// What this user can still write.
    pub free_bytes: u64,
    /// All of it.
    pub total_bytes: u64,
}

impl StateFolder {
    pub(super) fn release_reserve(&self) {
        _ = fs::remove_file(self.reserve());
    }

    /// `None` on a file system that does not tell its size.
    pub fn disk(&self) -> Option<Disk> {
        let disk = statvfs(self.root()).ok().filter(|disk| disk.f_blocks > 0)?;
        let free_blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some(Disk { free_bytes: bytes(free_blocks), total_bytes: bytes(disk.f_blocks) })
    }

    /// Whether the disk has next to no room left.
    pub fn is_full(&self) -> bool {
        self.disk().is_some_and(|disk| disk.free_bytes < LEAST_FREE_BYTES)
    }

    /// Sets the reserve aside. Does nothing until there is room to spare.
    pub fn keep_reserve(&self) -> io::Result<()> {
        if self.reserve().exists() || self.disk().is_none_or(|disk| disk.free_bytes < 2 * RESERVE_BYTES) {
            return Ok(());
        }
        Ok(fallocate(File::create(self.reserve())?, FallocateFlags::empty(), 0, RESERVE_BYTES)?)
    }
}

impl Store {
    /// Finds out whether the database can be written.
    pub fn probe(&mut self) -> rusqlite::Result<()> {
        self.db.set_meta("probed", anagrammer_proto::time::Time::now().0).map(drop)
    }
}
