//! The set-up of a job that runs in a folder of the user's.
//!
//! It runs in that folder, where nothing is ours to restore or remove. So it runs at most once for a job, and for a
//! later job again unless its inputs are the same and what it made is as it left it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;

use anagrammer_proto::command::Setup;
use anagrammer_transfer::files::hash_of;
use anagrammer_transfer::stamp::Stamp;
use anagrammer_transfer::{lock_when_free, tree};
use anagrammer_unix::folders::entries;
use anagrammer_unix::os_text;
use anyhow::ensure;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Capture, MemberContext, failure, given, hash, read_note, write_note};

/// How the set-up last ran in a folder. Names are relative to that folder.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// A hash of its inputs. It is empty while the set-up runs, and stays so unless that succeeds.
    inputs: String,
    /// The names at the top of the folder that have appeared while it ran, then or earlier.
    made: BTreeSet<String>,
    /// The other files that it has written, then or earlier, under a name that its command has.
    #[serde(default)]
    written: BTreeSet<String>,
    /// The files at and below all those.
    files: BTreeMap<String, Stamp>,
    /// What else it may need: the folders at the top, and the files there that it changed.
    needed: BTreeSet<String>,
}

/// Runs the member's set-up in `folder`, if it has one that is due.
pub fn provide_in_place(member: MemberContext, folder: &Path, output: &mut [Capture; 2]) -> anyhow::Result<()> {
    let Some(setup) = super::of(member) else { return Ok(()) };
    let done_for_job = member.cache.job_note(&member.occasion(), "done")?;
    if done_for_job.exists() {
        return Ok(());
    }
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    let is_stopped = || member.stop.is_asked();
    let home = member.cache.hold(&hash(&(os_text::encode(folder), &setup.command)))?;
    let _lock = home.lock(&is_stopped)?;
    if done_for_job.exists() {
        return Ok(());
    }
    failure::check_no_failure(member)?;
    // Other hosts may share the folder. Not all file systems have locks.
    let _folder_lock = File::open(folder).and_then(|folder| lock_when_free(folder, &is_stopped));
    ensure!(!is_stopped(), "the set-up was stopped");

    let mut note: Note = read_note(home.path()).unwrap_or_default();
    let has_same_inputs = note.inputs == inputs(member, setup, folder)?;
    let changed = note.first_change(folder).filter(|_| has_same_inputs).map(|name| os_text::on_one_line(name));
    if let Some(name) = &changed {
        output[1].write(format!("The set-up runs again, as {name} has changed since.\n").as_bytes())?;
    }
    if !has_same_inputs || changed.is_some() {
        note.inputs.clear();
        write_note(home.path(), &note)?;
        let before = top_of(folder);
        let named_before = files_under(folder, before.keys().filter(|name| is_named(setup, name)));
        let ran = super::run(member, setup, folder, output);
        let named = files_under(folder, before.keys().filter(|name| is_named(setup, name)));
        let written = named.into_iter().filter(|(name, stamp)| named_before.get(name) != Some(stamp));
        note.written.extend(written.map(|(name, _)| name));
        note.add_changes(folder, &before);
        if ran.is_ok() {
            // It may have changed its own includes.
            note.inputs = inputs(member, setup, folder)?;
        }
        write_note(home.path(), &note)?;
        member.cache.charge_for(&home);
        ran?;
        failure::clear(member);
    }
    member.cache.charge(0);
    Ok(fs::write(done_for_job, "")?)
}

fn inputs(member: MemberContext, setup: &Setup, folder: &Path) -> anyhow::Result<String> {
    let mut hashes = BTreeMap::new();
    for include in &member.spec.includes {
        let root = folder.join(os_text::path(include));
        let found = if root.exists() { tree::walk(include, &root)? } else { continue };
        for (name, path) in found.into_iter().filter(|(_, path)| path.is_file()) {
            hashes.insert(name, hash_of(&path)?);
        }
    }
    Ok(hash(&(given(member, setup), hashes)))
}

impl Note {
    /// Something that it needs and is gone, or that it made and has changed.
    fn first_change(&self, folder: &Path) -> Option<&String> {
        let now = |name: &String| folder.join(os_text::path(name)).symlink_metadata().ok();
        let changed = self.files.iter().filter(|(name, stamp)| now(name).is_none_or(|now| Stamp::of(&now) != **stamp));
        self.needed.iter().filter(|name| now(name).is_none()).chain(changed.map(|(name, _)| name)).next()
    }

    /// The folder may be of any size, so only what is new at its top, or known to be written, is looked into.
    fn add_changes(&mut self, folder: &Path, before: &BTreeMap<String, Stamp>) {
        let after = top_of(folder);
        self.made.extend(after.keys().filter(|name| !before.contains_key(*name)).cloned());
        self.made.retain(|name| after.contains_key(name));
        let is_needed =
            |name: &String| before.get(name) != after.get(name) || folder.join(os_text::path(name)).is_dir();
        self.needed = after.keys().filter(|name| is_needed(name)).cloned().collect();
        self.files = files_under(folder, self.made.iter().chain(&self.written));
    }
}

/// Whether the command has this name of a file or folder, by itself or in a path.
fn is_named(setup: &Setup, name: &str) -> bool {
    setup
        .command
        .split(|letter: char| letter.is_whitespace() || "/'\"=;&|<>()".contains(letter))
        .any(|word| word == name)
}

fn files_under<'a>(folder: &Path, names: impl Iterator<Item = &'a String>) -> BTreeMap<String, Stamp> {
    let walk = |name: &String| WalkDir::new(folder.join(os_text::path(name))).follow_root_links(false);
    let describe = |found: walkdir::DirEntry| {
        let name = os_text::encode(found.path().strip_prefix(folder).ok()?);
        Some((name, Stamp::of(&found.path().symlink_metadata().ok()?)))
    };
    names.flat_map(walk).flatten().filter(|found| !found.file_type().is_dir()).filter_map(describe).collect()
}

fn top_of(folder: &Path) -> BTreeMap<String, Stamp> {
    let describe = |entry: fs::DirEntry| Some((os_text::encode(entry.file_name()), Stamp::of(&entry.metadata().ok()?)));
    entries(folder).filter_map(describe).collect()
}
