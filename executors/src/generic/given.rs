//! Records what a member was really given, so that its result is reused only for one that would be given the same.

use std::collections::BTreeMap;

use anagrammer_proto::command::CommandResult;
use anagrammer_spec::pattern::plain;
use anagrammer_transfer::fingerprints::{Fingerprint, Listing};

use super::context::MemberContext;
use super::inputs::Folder;

/// In place of a fingerprint, for an input that changed while the member ran. It matches none.
const UNKNOWN: &str = "changed";

/// A member's declared inputs as they were before it started.
pub struct Given {
    listing: Listing,
    before: BTreeMap<String, Fingerprint>,
}

impl Given {
    /// Call this before the folder is staged: the files of `file:` URIs may change while they are copied into it.
    pub fn before_staging(member: MemberContext) -> Given {
        let listing = Listing::default();
        let copies_from_disk = member.spec.local && member.spec.cwd.is_none();
        let mut before = if copies_from_disk { fingerprints(member, &listing) } else { BTreeMap::new() };
        before.retain(|name, _| name.starts_with('/'));
        Given { listing, before }
    }

    /// Looks at the other inputs, which are in place now.
    pub fn on_staged(&mut self, member: MemberContext, folder: &Folder) {
        if member.spec.declared_inputs().is_empty() {
            return;
        }
        self.listing.names.clone_from(&folder.given);
        for entry in &folder.stored {
            self.listing.names.push(entry.marked_path().into());
            self.listing.add_stored(entry);
        }
        let mut all = fingerprints(member, &self.listing);
        all.append(&mut self.before);
        self.before = all;
    }

    /// Adds the fingerprints to the result of a member that has succeeded, which lists its files already.
    pub fn record(mut self, member: MemberContext, result: &mut CommandResult) {
        if self.before.is_empty() {
            return;
        }
        let mut rewritten = Vec::new();
        for file in result.files.iter().filter(|_| !member.spec.outputs.is_empty()) {
            let path = plain(&file.path);
            if self.before.contains_key(&path) {
                self.listing.add_stored(file);
                rewritten.push(path);
            }
        }
        for (name, after) in fingerprints(member, &self.listing) {
            let Some(before) = self.before.remove(&name) else { continue };
            let is_rewritten = rewritten.contains(&name);
            let is_known = is_rewritten || before.is_same_as(&after);
            if is_rewritten {
                result.rewritten.insert(name.clone(), after.content);
            }
            result.given.insert(name, if is_known { before.content } else { UNKNOWN.into() });
        }
    }
}

fn fingerprints(member: MemberContext, listing: &Listing) -> BTreeMap<String, Fingerprint> {
    member.fingerprinter.of(member.work.member.job, member.spec, &member.work.item, listing)
}
