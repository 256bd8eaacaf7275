//! Gives each lease gpus that no other on its host has. They are stored with the lease, so this holds across a restart.
//!
//! Mesos only counts gpus, and other frameworks have some, so there the executor chooses.

use std::collections::BTreeSet;

use anagrammer_proto::resources::Resources;

use super::{Core, Offer};

impl Core {
    /// The first free gpus for a lease of this size, or `None` if there are too few.
    pub(super) fn choose_gpus(&self, offer: &Offer, resources: Resources) -> Option<Vec<String>> {
        let wanted = resources.whole_gpus();
        let named = &offer.agent_info.gpus;
        if wanted == 0 || named.is_empty() {
            return Some(Vec::new());
        }
        let taken = BTreeSet::from_iter(self.leases_on(&offer.agent).flat_map(|lease| &lease.gpus));
        let chosen = Vec::from_iter(named.iter().filter(|gpu| !taken.contains(gpu)).take(wanted).cloned());
        (chosen.len() == wanted).then_some(chosen)
    }
}
