//! One member's private folder, for its fresh folder, its script, its input and its result.
//!
//! Once anything has been put in it, it is never used again: a process that the member has left behind may still
//! write there. An empty fresh folder is used again only if the member has surely left none. That is worth the
//! trouble, since making and removing folders takes nearly as long as running `true`. A folder with
//! large includes moves on to another workspace, if no process holds anything in it.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_proto::command::CommandSpec;
use anagrammer_transfer::stamp::changed_at;
use anagrammer_unix::folders::{is_ours, remove_tree};
use anyhow::{Context, ensure};

use super::kept_folders::Base;
use super::orphans::Watermark;

pub const INPUT_FILE: &str = "input.json";
const FRESH_FOLDER: &str = "job";
const PRIVATE: u32 = 0o700;
/// A disk with no room for this counts as full.
static PROBE: [u8; 64 << 10] = [0; _];

/// A member's private folder, which is removed when this is dropped.
pub struct Workspace {
    root: PathBuf,
    /// How many members have had it before.
    uses: u64,
    is_dirty: bool,
    /// The fresh folder as we made it, if there is one.
    fresh: Option<FolderState>,
    lent: Option<Lent>,
}

/// What the fresh folder was given, if it is worth keeping for another member.
struct Lent {
    base: Base,
    since: Watermark,
}

/// Enough about a folder to tell whether anyone has touched it.
#[derive(PartialEq)]
struct FolderState {
    umask: Option<u32>,
    mode: u32,
    changed: SystemTime,
}

impl FolderState {
    fn read(folder: &Path, umask: Option<u32>) -> Option<FolderState> {
        let found = folder.symlink_metadata().ok()?;
        Some(FolderState { umask, mode: found.mode(), changed: changed_at(&found) })
    }
}

impl Workspace {
    pub fn new(parent: &Path) -> io::Result<Workspace> {
        Ok(Workspace { root: private_folder(parent, "slot-")?, uses: 0, is_dirty: false, fresh: None, lent: None })
    }

    /// The workspace for another member, if it is still private and holds nothing but a fresh folder that suits it.
    pub fn reuse(mut self, spec: &CommandSpec) -> Option<Workspace> {
        self.uses += 1;
        let is_suitable = self.fresh.as_ref().is_none_or(|made| spec.cwd.is_none() && made.umask == spec.umask);
        let expected = usize::from(self.fresh.is_some());
        (is_suitable && is_private(&self.root) && self.root.read_dir().ok()?.count() == expected).then_some(self)
    }

    /// An empty folder for the member to run in. If it cannot be made, [`Self::check_health`] says why.
    pub fn fresh_folder(&mut self, umask: Option<u32>) -> PathBuf {
        let folder = self.file(FRESH_FOLDER);
        if self.fresh.is_none() {
            _ = std::fs::create_dir(&folder);
            self.fresh = FolderState::read(&folder, umask);
        }
        folder
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The executor's own folder.
    pub fn parent(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Where the member may write its value. The name is new for each, so a late write is never taken for the next's.
    pub fn result_file(&self) -> PathBuf {
        self.file(&format!("result-{}.json", self.uses))
    }

    /// Rules out reuse, so that it is removed as soon as the member is over.
    pub fn mark_dirty(&mut self) {
        self.is_dirty = true;
    }

    /// Notes what the fresh folder holds, before the member starts.
    pub fn set_base(&mut self, base: Base) {
        self.lent = Some(Lent { base, since: Watermark::now() });
    }

    /// What the fresh folder was given, if another member can safely have that folder.
    pub fn release_base(&mut self) -> Option<Base> {
        self.lent.take().filter(|lent| !lent.since.is_held(&self.root)).map(|lent| lent.base)
    }

    pub fn is_untouched(&self) -> bool {
        let folder = self.file(FRESH_FOLDER);
        let is_empty = || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let is_unchanged =
            |made: &FolderState| FolderState::read(&folder, made.umask).as_ref() == Some(made) && is_empty();
        !self.is_dirty && self.fresh.as_ref().is_none_or(is_unchanged)
    }

    /// Fails if it has been taken away, as by a cleaner of temporary files.
    pub fn check_presence(&self) -> anyhow::Result<()> {
        ensure!(self.root.is_dir(), "the job's folder {} has been removed", self.root.display());
        Ok(())
    }

    /// Also fails if its disk is full, over quota, read-only or broken.
    pub fn check_health(&self) -> anyhow::Result<()> {
        self.check_presence()?;
        let probe = tempfile::tempfile_in(self.parent()).and_then(|mut file| file.write_all(&PROBE));
        probe.with_context(|| format!("cannot write in {}", self.parent().display()))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        _ = remove_tree(&self.root);
    }
}

/// Makes a folder with a new name, which no other user can enter.
pub fn private_folder(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(PRIVATE)).tempdir_in(parent)?.keep())
}

/// Whether it is still as [`private_folder`] made it.
pub fn is_private(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o777 == PRIVATE && is_ours(&found))
}
