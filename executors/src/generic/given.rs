//! Records what a member was really given, so that its result is reused only for one that would be given the same.

use std::collections::BTreeMap;

use anagrammer_proto::command::CommandResult;
use anagrammer_spec::pattern::plain;
use anagrammer_transfer::fingerprints::{Fingerprint, Listing};
use anagrammer_transfer::objects::{MISSING, Objects, Versions};

use super::context::MemberContext;
use super::inputs::Folder;

/// In place of a fingerprint, for an input that changed while the member ran. It matches none.
const UNKNOWN: &str = "changed";

/// A member's declared inputs as they were before it started.
pub struct Given {
    listing: Listing,
    before: BTreeMap<String, Fingerprint>,
    objects: Versions,
}

impl Given {
    /// Call this before the folder is staged: the files of `file:` URIs may change while they are copied into it.
    pub fn before_staging(member: MemberContext) -> Given {
        let listing = Listing::default();
        let copies_from_disk = member.spec.local && member.spec.cwd.is_none();
        let mut before = if copies_from_disk { fingerprints(member, &listing) } else { BTreeMap::new() };
        before.retain(|name, _| name.starts_with('/'));
        let objects = ask_s3(member, |objects| objects.inputs(&member.fingerprinter.objects));
        Given { listing, before, objects }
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
        result.given.append(&mut self.objects);
        result.delivered = ask_s3(member, |objects| objects.outputs());
        // A folder has been delivered under such a name.
        result.delivered.retain(|_, version| version != MISSING);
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

/// Without an answer the member runs all the same. An input that has no version counts as changed.
fn ask_s3(member: MemberContext, ask: impl FnOnce(&Objects) -> anyhow::Result<Versions>) -> Versions {
    let item = &member.work.item;
    member.with_timeout(|is_stopped| ask(&Objects { spec: member.spec, item, is_stopped })).unwrap_or_default()
}
