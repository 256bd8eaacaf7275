//! Members that can share a lease, with the leases that they share.

use std::collections::BTreeSet;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::lease::LeaseId;
use anagrammer_proto::resources::Resources;

use super::Job;
use super::lease::{Lease, Phase};
use super::queue::Queue;

/// All that a job asks of its slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub kind: ExecutorKind,
    pub resources: Resources,
}

impl Shape {
    pub fn of(job: &Job) -> Shape {
        Shape { kind: job.kind, resources: job.resources }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineId(pub u64);

/// The queue and the leases of one shape. The sets spare dispatching a walk over every lease.
pub struct Line {
    pub shape: Shape,
    pub queue: Queue,
    /// Jobs of this shape that are not over yet.
    pub jobs: usize,
    pub leases: BTreeSet<LeaseId>,
    pub idle: BTreeSet<LeaseId>,
    /// Busy, with room for more ahead.
    pub low: BTreeSet<LeaseId>,
    /// With so much ahead that an idle lease should have some of it.
    pub deep: BTreeSet<LeaseId>,
    /// The least urgent priority that has been sent ahead since the last recall.
    pub laxest_ahead: Option<i32>,
}

impl Line {
    pub fn new(shape: Shape) -> Line {
        let (leases, idle, low, deep) = Default::default();
        Line { shape, queue: Queue::default(), jobs: 0, leases, idle, low, deep, laxest_ahead: None }
    }

    /// Call this after any change to a lease.
    pub fn sort_lease(&mut self, id: LeaseId, lease: &Lease) {
        let open = lease.phase == Phase::Open;
        let sets =
            [(&mut self.idle, lease.held == 0), (&mut self.low, lease.is_low()), (&mut self.deep, lease.is_deep())];
        for (set, belongs) in sets {
            if open && belongs {
                set.insert(id)
            } else {
                set.remove(&id)
            };
        }
    }
}
