//! Room on the state's disk.
//!
//! A server has to write in order to start, and to start in order to prune. So it keeps a little of the disk in
//! reserve, and gives that up at its next start.

use std::fs::{self, File};
use std::io;

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::{Sql, StateFolder, Store};

const RESERVE_BYTES: u64 = 4 << 20;
/// With less than this free, the disk counts as full even before a write has failed.
const LEAST_FREE_BYTES: u64 = 64 << 10;

impl StateFolder {
    pub(super) fn release_reserve(&self) {
        _ = fs::remove_file(self.reserve());
    }

    /// `None` on a file system that does not say.
    fn free_bytes(&self) -> Option<u64> {
        let disk = statvfs(self.root()).ok().filter(|disk| disk.f_blocks > 0)?;
        let blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        Some(blocks.saturating_mul(disk.f_frsize))
    }

    pub fn is_full(&self) -> bool {
        self.free_bytes().is_some_and(|free| free < LEAST_FREE_BYTES)
    }

    /// Does nothing until there is room to spare.
    pub fn keep_reserve(&self) -> io::Result<()> {
        if self.reserve().exists() || self.free_bytes().is_none_or(|free| free < 2 * RESERVE_BYTES) {
            return Ok(());
        }
        Ok(fallocate(File::create(self.reserve())?, FallocateFlags::empty(), 0, RESERVE_BYTES)?)
    }
}

impl Store {
    /// Finds out whether the database can be written.
    pub fn probe(&mut self) -> rusqlite::Result<()> {
        self.connection.set_meta("probed", anagrammer_proto::time::Time::now().0).map(drop)
    }
}
