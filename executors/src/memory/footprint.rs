//! Adds up what a member's processes use at one moment. Shared pages count once, and file cache not at all.

use std::collections::HashMap;
use std::time::Duration;

use anagrammer_unix::processes::Process;
use anagrammer_unix::usage::{Resident, proportional_kib};
use rustix::process::Pid;

/// What a process could share is counted in full up to this, as finding out is slow.
const NEGLIGIBLE_KIB: u64 = 2048;

/// One sample of a member.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub used_kib: u64,
    /// The most that any one process has resident beyond what is counted for it: files, and others' shares.
    pub uncounted_kib: u64,
    /// Of its processes, and of those that they have waited for.
    pub cpu: Duration,
}

impl Footprint {
    pub fn measure(ids: &[Pid]) -> Footprint {
        let processes = Vec::from_iter(ids.iter().filter_map(|id| Process::read(*id)));
        let mut sizes = HashMap::new();
        sizes.extend(processes.iter().filter_map(|process| Some((process.id, Resident::read(process.id)?))));
        let has_parents_memory = |process: &&Process| {
            let parents = process.parent.and_then(|parent| sizes.get(&parent));
            parents.zip(sizes.get(&process.id)).is_some_and(|(parents, own)| is_same_space(parents, own))
        };
        for id in Vec::from_iter(processes.iter().filter(has_parents_memory).map(|process| process.id)) {
            sizes.remove(&id);
        }

        let may_have_forked = sizes.values().filter(|size| size.anonymous > NEGLIGIBLE_KIB).count() > 1;
        let mut footprint =
            Footprint { cpu: processes.iter().map(|process| process.cpu).sum(), ..Footprint::default() };
        let mut counted = Vec::new();
        for (&id, size) in &sizes {
            let whole = size.anonymous + size.shared;
            let may_share = size.shared > NEGLIGIBLE_KIB || (may_have_forked && size.anonymous > NEGLIGIBLE_KIB);
            let own = if may_share { proportional_kib(id).unwrap_or(whole) } else { whole };
            footprint.uncounted_kib = footprint.uncounted_kib.max((whole + size.files).saturating_sub(own));
            counted.push((id, own, may_share));
        }
        // One that has let go of its pages meanwhile has left its share to the others, where it may have been counted.
        let is_intact = |id| Resident::read(id).is_some_and(|now| now.anonymous + now.shared > NEGLIGIBLE_KIB);
        let kept = counted.into_iter().filter(|(id, _, may_share)| !may_share || is_intact(*id));
        footprint.used_kib = kept.map(|(_, own, _)| own).sum();
        footprint
    }
}

/// From `vfork` to `exec`, a child has its parent's very address space, and each shows all of it as its own. A child of
/// `fork` differs, as it starts with next to no files resident.
fn is_same_space(parent: &Resident, child: &Resident) -> bool {
    parent.mapped == child.mapped && parent.files == child.files
}
