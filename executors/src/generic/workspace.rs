//! One member's private folder, for its fresh folder, its script, its input and its result.
//!
//! Once anything has been put in it, it is never used again: a process that the member has left behind may still
//! write there. An empty fresh folder is used again only if the member has surely left none. That is worth the
//! trouble, since making and removing folders takes nearly as long as running `true`.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::command::CommandSpec;
use anagrammer_unix::folders::remove_tree;
use anyhow::{Context, ensure};

use super::given::change_time;
use super::scratch::{is_private, private_folder};

pub const INPUT_FILE: &str = "input.json";
const FRESH_FOLDER: &str = "job";
/// A disk with no room for this counts as full.
static PROBE: [u8; 64 << 10] = [0; _];

pub struct Workspace {
    root: PathBuf,
    /// How many members have had it before.
    uses: u64,
    soiled: bool,
    fresh: Option<AsMade>,
}

/// The fresh folder as we made it.
#[derive(PartialEq)]
struct AsMade {
    umask: Option<u32>,
    mode: u32,
    changed: (i64, i64),
}

impl AsMade {
    fn read(folder: &Path, umask: Option<u32>) -> Option<AsMade> {
        let found = folder.symlink_metadata().ok()?;
        Some(AsMade { umask, mode: found.mode(), changed: change_time(&found) })
    }
}

impl Workspace {
    pub fn new(parent: &Path) -> io::Result<Workspace> {
        Ok(Workspace { root: private_folder(parent, "slot-")?, uses: 0, soiled: false, fresh: None })
    }

    /// For another member, provided that it is still private and holds nothing but a fresh folder that suits it.
    pub fn renew(mut self, spec: &CommandSpec) -> Option<Workspace> {
        self.uses += 1;
        let suits = self.fresh.as_ref().is_none_or(|made| spec.cwd.is_none() && made.umask == spec.umask);
        let expected = usize::from(self.fresh.is_some());
        (suits && is_private(&self.root) && self.root.read_dir().ok()?.count() == expected).then_some(self)
    }

    /// An empty folder for the member to run in. If it cannot be made, [`Self::check_health`] says why.
    pub fn fresh_folder(&mut self, umask: Option<u32>) -> PathBuf {
        let folder = self.file(FRESH_FOLDER);
        if self.fresh.is_none() {
            _ = std::fs::create_dir(&folder);
            self.fresh = AsMade::read(&folder, umask);
        }
        folder
    }

    pub fn has_fresh_folder(&self) -> bool {
        self.fresh.is_some()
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

    /// Each member has its own name, so that a late write is never taken for the next one's result.
    pub fn result_file(&self) -> PathBuf {
        self.file(&format!("result-{}.json", self.uses))
    }

    /// Has it removed as soon as the member is over.
    pub fn mark_dirty(&mut self) {
        self.soiled = true;
    }

    pub fn is_untouched(&self) -> bool {
        let folder = self.file(FRESH_FOLDER);
        let is_empty = || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let is_as_made = |made: &AsMade| AsMade::read(&folder, made.umask).as_ref() == Some(made) && is_empty();
        !self.soiled && self.fresh.as_ref().is_none_or(is_as_made)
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
