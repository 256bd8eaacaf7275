//! The set-up of a job that runs in fresh folders.
//!
//! It runs in a folder of the cache, which has the includes. That folder never moves, since what is made there may
//! hold its path, as the scripts of a Python environment do. Each member gets a copy. A member can still reach the
//! original through those paths, so both are checked before each use, and each is restored from the other.

use std::collections::BTreeMap;
use std::path::Path;

use anagrammer_proto::command::Setup;
use anagrammer_transfer::CachedFolder;
use anagrammer_unix::folders::{entries, remove_tree};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::{Capture, MemberContext, failure, given, hash, read_note, remove_note, run, write_note};
use crate::generic::restore::Spares;
use crate::generic::snapshot::{Entry, Snapshot};
use crate::generic::workspace::private_folder;

/// The folder in which a set-up has run. The cache keeps it for as long as this lasts.
pub struct Installation {
    home: CachedFolder,
    original: Snapshot,
}

/// Says that the set-up is done.
#[derive(Serialize, Deserialize)]
struct Note {
    folder: String,
    snapshot: Snapshot,
}

impl Installation {
    /// Runs the set-up, unless this host has its result. `own` has the includes, and is given that result.
    pub fn provide(
        member: MemberContext,
        setup: &Setup,
        own: &mut Snapshot,
        output: &mut [Capture; 2],
    ) -> anyhow::Result<Installation> {
        let home = member.cache.hold(&hash(&(given(member, setup), contents(own))))?;
        let lock = home.lock(&|| member.stop.is_asked())?;
        let original = match restore_original(member, &home, &own.root) {
            Ok(original) => original,
            Err(_) => {
                failure::check_no_failure(member)?;
                install(member, setup, &home, own, output)?
            }
        };
        drop(lock);
        own.entries = original.entries.clone();
        own.restore(Spares { twin: Some(&original.root), cache: member.cache }).context("cannot copy the set-up")?;
        Ok(Installation { home, original })
    }

    pub fn folder(&self) -> &Path {
        &self.original.root
    }

    /// Undoes what members have done to the original, with the files of a sound `copy`.
    pub fn check(&mut self, member: MemberContext, copy: &Path) -> anyhow::Result<()> {
        if !self.original.is_intact() {
            let _lock = self.home.lock(&|| member.stop.is_asked())?;
            let restored = restore_original(member, &self.home, copy)?;
            ensure!(restored.root == self.original.root, "the set-up has run again");
            self.original = restored;
        }
        Ok(())
    }
}

/// The includes, without what differs from one copy of them to the next.
fn contents(includes: &Snapshot) -> BTreeMap<&String, String> {
    let describe = |entry: &Entry| match entry {
        Entry::Folder { .. } => String::new(),
        Entry::Link { target } => format!("link {target}"),
        Entry::File(file) => format!("{:o} {}", file.stamp.mode, file.hash),
    };
    includes.entries.iter().map(|(name, entry)| (name, describe(entry))).collect()
}

/// The original as the set-up left it. Fails if the set-up is not done, or its result is spoiled for good.
fn restore_original(member: MemberContext, home: &CachedFolder, copy: &Path) -> anyhow::Result<Snapshot> {
    let mut note: Note = read_note(home.path()).context("the set-up is not done")?;
    note.snapshot.root = os_text::path(&note.folder);
    ensure!(note.snapshot.root.starts_with(home.path()), "the cache has moved");
    if !note.snapshot.is_intact() {
        note.snapshot.restore(Spares { twin: Some(copy), cache: member.cache })?;
        write_note(home.path(), &note)?;
    }
    Ok(note.snapshot)
}

fn install(
    member: MemberContext,
    setup: &Setup,
    home: &CachedFolder,
    includes: &Snapshot,
    output: &mut [Capture; 2],
) -> anyhow::Result<Snapshot> {
    remove_note(home.path());
    for earlier in entries(home.path()).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        _ = remove_tree(&earlier.path());
    }
    // A new name, as a process of an earlier try may still be writing to the old one.
    let folder = private_folder(home.path(), "")?;
    let mut snapshot = Snapshot { root: folder.clone(), entries: includes.entries.clone() };
    let install = || {
        snapshot.restore(Spares { twin: Some(&includes.root), cache: member.cache })?;
        run(member, setup, &folder, output)?;
        snapshot.add_changes()?;
        let note = Note { folder: os_text::encode(&folder), snapshot };
        write_note(home.path(), &note)?;
        failure::clear(member);
        member.cache.charge_for(home);
        Ok(note.snapshot)
    };
    install().inspect_err(|_| _ = remove_tree(&folder))
}
