//! What the scheduler and an executor tell each other about a host's memory. All amounts are in MiB.

use serde::{Deserialize, Serialize};

/// How much memory goes with a lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryGrant {
    /// What each of its members has been given. One that has none is never stopped for memory, nor counted.
    pub request: u64,
    /// What its host has for all members together.
    pub capacity: u64,
}

/// What the members of one executor really use, or those of several on one host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryUse {
    /// In all.
    pub used: u64,
    /// The sum of what each uses beyond its request.
    pub excess: u64,
    /// The most that any one uses beyond its request.
    pub worst_excess: u64,
    /// Whether the host should start no more.
    pub is_full: bool,
}

impl MemoryUse {
    /// The use of both together.
    pub fn merge(self, other: MemoryUse) -> MemoryUse {
        MemoryUse {
            used: self.used.saturating_add(other.used),
            excess: self.excess.saturating_add(other.excess),
            worst_excess: self.worst_excess.max(other.worst_excess),
            is_full: self.is_full || other.is_full,
        }
    }

    /// Whether there is nothing to tell.
    pub fn is_none(self) -> bool {
        self == MemoryUse::default()
    }
}
