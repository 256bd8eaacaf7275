//! What one workflow has written into its folder, according to that folder's [`Record`].

mod record;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::StepRecord;
use anagrammer_proto::files::FileEntry;
use anagrammer_unix::os_text;

pub use self::record::{KnownStep, Line, Record, Version, absolute, append};
use crate::files::OnDisk;
use crate::tree::folders_above;

/// One workflow's files. Paths start from its folder, unless they lead elsewhere.
#[derive(Default)]
pub struct Written {
    folder: PathBuf,
    files: BTreeMap<String, Version>,
    sources: BTreeSet<String>,
}

/// Notes that the step has written these files into `folder`.
pub fn note<'a>(record: &StepRecord, folder: &Path, files: impl IntoIterator<Item = &'a FileEntry>) -> io::Result<()> {
    let line = |file: &FileEntry| {
        let path = absolute(folder, &file.path);
        let modified = modified(&os_text::path(&path));
        Line::Wrote(path, Version { step: record.step, blob: file.blob.clone(), link: file.link.clone(), modified })
    };
    append(&os_text::path(&record.file), files.into_iter().map(line))
}

fn modified(path: &Path) -> Option<i64> {
    let found = path.symlink_metadata().ok()?;
    Some(found.mtime().wrapping_mul(1_000_000_000).wrapping_add(found.mtime_nsec()))
}

impl Written {
    /// Those of the workflow that a step belongs to.
    pub fn read(step: &StepRecord, folder: &Path) -> io::Result<Written> {
        let mut record = Record::read(&os_text::path(&step.file), folder)?;
        let steps = record.workflows.remove(&step.workflow).unwrap_or_default();
        Ok(Written::by(&steps, record))
    }

    /// What these steps have written.
    pub fn by<'a>(steps: impl IntoIterator<Item = &'a KnownStep>, record: Record) -> Written {
        let ids = HashSet::<u64>::from_iter(steps.into_iter().map(|step| step.id));
        let own_sources = record.sources.into_iter().filter(|(step, _)| ids.contains(step));
        let sources = BTreeSet::from_iter(own_sources.flat_map(|(_, paths)| paths));
        let is_source = |path: &str| folders_above(path).chain([path]).any(|above| sources.contains(above));
        let latest = |(path, versions): (String, Vec<Version>)| {
            Some((path, versions.into_iter().rfind(|version| ids.contains(&version.step))?))
        };
        let files = record.files.into_iter().filter(|(path, _)| !is_source(path)).filter_map(latest).collect();
        Written { folder: record.folder, files, sources }
    }

    /// The paths of all that the workflow has written, sorted.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The id of the step that last wrote this.
    pub fn step_of(&self, path: &str) -> Option<u64> {
        self.files.get(path).map(|version| version.step)
    }

    /// Whether the workflow has written this, and it is still there as it was left.
    pub fn is_unchanged(&self, path: &str) -> bool {
        self.files.get(path).is_some_and(|Version { blob, link, .. }| {
            FileEntry { blob: blob.clone(), link: link.clone(), ..FileEntry::default() }.is_at(&self.place(path))
        })
    }

    /// Whether the workflow has written this, and something else is there now. It is read only if its time is another.
    pub fn is_edited(&self, path: &str) -> bool {
        let Some(version) = self.files.get(path) else { return false };
        modified(&self.place(path)).is_some_and(|now| Some(now) != version.modified) && !self.is_unchanged(path)
    }

    /// Whether this is known to be the user's.
    pub fn is_source(&self, path: &str) -> bool {
        self.sources.contains(path)
    }

    fn place(&self, path: &str) -> PathBuf {
        self.folder.join(os_text::decode(path))
    }
}
