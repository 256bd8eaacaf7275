//! How many members an executor can run at once, within its limits on open files, processes and memory.

use anagrammer_unix::{inherited, limits};
use rustix::process::{Resource, getrlimit};

/// For the executor itself, and for what its parent has left open.
const SPARE_FILES: u64 = 32;
/// A member's pipes, its spools and their connections, and what its slot waits on.
const FILES_PER_SLOT: u64 = 12;
/// The slot's thread, two that send output, and a shell with a short pipeline.
const TASKS_PER_SLOT: u64 = 8;
/// Those threads' stacks and buffers.
const BYTES_PER_SLOT: u64 = 32 << 20;

/// How many slots this process has room for.
pub struct SlotLimit {
    max_slots: u64,
    /// Past this many, the soft limit on open files has to go up.
    within_soft_limit: u64,
}

impl SlotLimit {
    pub fn of_this_process() -> SlotLimit {
        let files = getrlimit(Resource::Nofile);
        let by_files = |limit: u64| limit.saturating_sub(SPARE_FILES) / FILES_PER_SLOT;
        let bounds = [
            files.maximum.map(by_files),
            limits::free_tasks().map(|free| free / TASKS_PER_SLOT),
            limits::address_space().map(|bytes| bytes / BYTES_PER_SLOT),
        ];
        SlotLimit {
            max_slots: bounds.into_iter().flatten().min().unwrap_or(u64::MAX).max(1),
            within_soft_limit: files.current.map_or(u64::MAX, by_files),
        }
    }

    /// Whether that many slots fit. The soft limit goes up no sooner than it must, as that slows every start.
    pub fn make_room_for(&mut self, slots: usize) -> bool {
        if slots as u64 > self.within_soft_limit {
            inherited::raise_file_limit();
            self.within_soft_limit = u64::MAX;
        }
        slots as u64 <= self.max_slots
    }
}
