//! Keeps stale and half-written files from passing for the outputs of a workflow's step.
//!
//! In the submitter's folder, a member starts without its former outputs, and what it leaves when it fails is moved
//! aside. Only what is the member's alone is touched: never one of its inputs, nor a place that it shares with others.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::api::StepRecord;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::pattern::{Pattern, has_wildcard, plain};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::aside::{ASIDE_FOLDER, move_aside};
use anagrammer_transfer::backup;
use anagrammer_transfer::stamp::changed_at;
use anagrammer_unix::os_text;
use anyhow::Context;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::context::MemberContext;
use super::inputs::Folder;

/// How far the clock that stamps files may lag behind.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

/// The outputs of one member that runs in the submitter's folder.
pub struct OwnOutputs {
    root: PathBuf,
    /// The files and folders that `out` names outright.
    named: Vec<String>,
    /// The patterns and folders in which no other member writes.
    places: Vec<Pattern>,
    inputs: HashSet<String>,
    /// Where its [`Note`] is kept, if the workflow has a record.
    note_file: Option<PathBuf>,
    began: SystemTime,
}

/// What a member's last attempt did in its places.
#[derive(Serialize, Deserialize)]
enum Note {
    /// It began then, and was killed.
    Began(SystemTime),
    /// It succeeded.
    Wrote { files: Vec<String>, ended: SystemTime },
}

impl OwnOutputs {
    /// `None` unless the member is of a step that runs in place.
    pub fn of(member: MemberContext, folder: &Folder) -> Option<OwnOutputs> {
        let spec = member.spec;
        if !spec.is_step || spec.cwd.is_none() || spec.kind.is_some() || spec.outputs.is_empty() {
            return None;
        }
        let placeholders = Placeholders::of(spec);
        let item = &member.work.item;
        let mut named = Vec::new();
        let mut places = Vec::new();
        for template in spec.outputs.iter().filter(|template| !is_uri(template)) {
            if !has_wildcard(template) && (!spec.has_items || placeholders.are_in(template)) {
                named.extend(member.expand(template).iter().map(|name| plain(name)));
            }
            if is_exclusive(spec, template) {
                places.extend(placeholders.expand_pattern(template, item));
            }
        }
        let note_file = |record: &StepRecord| {
            let key = blake3::hash(format!("{} {places:?} {item}", record.step).as_bytes()).to_hex();
            os_text::path(&format!("{}.members/{}", record.file, &key[..32]))
        };
        let declared = placeholders.expand_all(spec.declared_inputs(), item);
        Some(OwnOutputs {
            root: folder.path.clone(),
            named,
            places: places.iter().map(|place| Pattern::for_outputs(place)).collect(),
            inputs: declared.iter().chain(&folder.given).map(|name| plain(name)).collect(),
            note_file: spec.record.as_ref().map(note_file),
            began: SystemTime::now() - FILE_CLOCK_LAG,
        })
    }

    /// Removes what earlier attempts have left. A file that someone may have edited since is moved aside.
    pub fn clear(&self, spec: &CommandSpec) -> anyhow::Result<()> {
        let edited = spec.record.iter().flat_map(|record| &record.edited);
        edited.filter(|name| self.named.contains(name)).try_for_each(|name| self.set_aside(name))?;
        // The client has moved aside the others that were edited before then.
        let submitted = SystemTime::UNIX_EPOCH + (spec.submitted.unwrap_or_default() - Time(0));
        self.named.iter().try_for_each(|name| self.remove(name, submitted))?;
        let note = self.note_file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        match note {
            Some(Note::Began(began)) => self.changed_since(began).iter().try_for_each(|name| self.set_aside(name))?,
            Some(Note::Wrote { files, ended }) => files.iter().try_for_each(|name| self.remove(name, ended))?,
            None => {}
        }
        let is_folder = |name: &String| self.path(name).is_dir();
        if spec.outputs.iter().any(|output| has_wildcard(output) || output.ends_with('/'))
            || self.named.iter().any(is_folder)
        {
            self.keep_note(&Note::Began(self.began));
        }
        Ok(())
    }

    /// Notes which files the member has left in its places.
    pub fn on_success(&self, files: &[FileEntry]) {
        let paths = files.iter().filter(|file| !file.is_folder()).map(|file| plain(&file.path));
        let is_in_place = |path: &String| self.places.iter().any(|place| place.matched(path).is_some());
        let files = Vec::from_iter(paths.filter(|path| !self.named.contains(path) && is_in_place(path)));
        if !files.is_empty() {
            self.keep_note(&Note::Wrote { files, ended: SystemTime::now() });
        } else if let Some(file) = &self.note_file {
            _ = fs::remove_file(file);
        }
    }

    /// Moves aside all that the member has written.
    pub fn on_failure(&self) -> anyhow::Result<()> {
        self.named.iter().chain(&self.changed_since(self.began)).try_for_each(|name| self.set_aside(name))?;
        self.on_success(&[]);
        Ok(())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(os_text::decode(name))
    }

    /// The file or link of this name, if there is one and it is no input.
    fn file(&self, name: &str) -> Option<Metadata> {
        let found = self.path(name).symlink_metadata().ok()?;
        ((found.is_file() || found.is_symlink()) && !self.inputs.contains(name)).then_some(found)
    }

    fn changed_since(&self, time: SystemTime) -> Vec<String> {
        let starts = self.places.iter().flat_map(|place| place.find(&self.root)).map(|name| self.path(&name));
        let found = starts.flat_map(|start| WalkDir::new(start).follow_root_links(false)).flatten();
        let paths = found.map(walkdir::DirEntry::into_path);
        let names = paths.map(|path| os_text::encode(path.strip_prefix(&self.root).unwrap_or(&path)));
        let is_changed = |name: &String| self.file(name).is_some_and(|file| changed_at(&file) >= time);
        names.filter(|name| !name.contains(ASIDE_FOLDER) && is_changed(name)).collect()
    }

    fn remove(&self, name: &str, written: SystemTime) -> anyhow::Result<()> {
        match self.file(name) {
            Some(file) if changed_at(&file) <= written => {
                fs::remove_file(self.path(name)).with_context(|| format!("cannot remove the former {name}"))
            }
            _ => self.set_aside(name),
        }
    }

    fn set_aside(&self, name: &str) -> anyhow::Result<()> {
        if self.file(name).is_some() {
            move_aside(&self.root, &os_text::path(name)).with_context(|| format!("cannot move {name} aside"))?;
        }
        Ok(())
    }

    /// Without it, a later attempt leaves the files where they are, and still does not list them as its own.
    fn keep_note(&self, note: &Note) {
        let Some(file) = self.note_file.as_ref().filter(|_| !self.places.is_empty()) else { return };
        _ = fs::create_dir(file.parent().unwrap_or(Path::new(".")));
        _ = fs::write(file, serde_json::to_vec(note).unwrap_or_default());
    }
}

/// Whether the template names another place for each member of the workflow. Items may well have the same folder.
fn is_exclusive(spec: &CommandSpec, template: &str) -> bool {
    let placeholders = Placeholders::of(spec);
    let has_plain = placeholders.for_item().is_none() || placeholders.has_plain_in(&template.replace("{//}", ""));
    let has_params = spec.columns.iter().all(|name| template.contains(&format!("{{{name}}}")));
    let is_other_steps_too =
        spec.record.iter().flat_map(|record| &record.shared_outputs).any(|shared| plain(shared) == plain(template));
    !is_other_steps_too && (!spec.has_items || (has_plain && has_params))
}

/// Renames what a step's member has left when it failed in a fresh folder, so that it comes back aside.
pub fn return_aside(files: &mut Vec<FileEntry>) {
    files.retain(|file| file.blob.is_some());
    for file in files {
        file.path = format!("{ASIDE_FOLDER}/{}{}", file.path, backup::suffix(1));
        file.given = None;
    }
}
