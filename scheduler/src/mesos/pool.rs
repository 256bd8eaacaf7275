//! Draws resources from an offer, keeping the roles and reservations that they came with.

use anagrammer_proto::mesos::{Resource, value};
use anagrammer_proto::resources::Resources;

/// A name may appear several times, as reserved and as unreserved.
pub struct Pool(Vec<Resource>);

fn amount(entry: &Resource) -> Resources {
    entry.scalar.and_then(|scalar| Resources::named(&entry.name, scalar.value)).unwrap_or_default()
}

fn resized(entry: &Resource, to: Resources) -> Resource {
    Resource { scalar: Some(value::Scalar { value: to.amounts().iter().sum() }), ..entry.clone() }
}

pub fn total(entries: &[Resource]) -> Resources {
    entries.iter().map(amount).sum()
}

impl Pool {
    /// Reserved resources go first, as nobody else could use them.
    pub fn new(mut entries: Vec<Resource>) -> Pool {
        entries.sort_by_key(|entry| entry.reservations.is_empty());
        Pool(entries)
    }

    pub fn left(&self) -> Resources {
        total(&self.0)
    }

    /// As much of `wanted` as is left.
    pub fn take(&mut self, mut wanted: Resources) -> Vec<Resource> {
        let mut taken = Vec::new();
        for entry in &mut self.0 {
            let part = amount(entry).min(wanted);
            if part != Resources::NONE {
                taken.push(resized(entry, part));
                *entry = resized(entry, amount(entry) - part);
                wanted -= part;
            }
        }
        taken
    }
}
