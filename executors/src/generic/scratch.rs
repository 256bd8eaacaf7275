//! An executor's private folder, which holds its members' workspaces. It is made anew if it has been taken away.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anagrammer_transfer::Cache;
use parking_lot::Mutex;
use rustix::process::{Pid, geteuid, getpid};

use super::command::RESULT_VARIABLE;
use super::ledger;

const PRIVATE: u32 = 0o700;

pub struct Scratch {
    pub parent: PathBuf,
    current: Mutex<Option<Made>>,
}

struct Made {
    folder: PathBuf,
    _ledger_entry: Option<anagrammer_transfer::Scratch>,
}

impl Scratch {
    /// Nothing is made yet, so that a full disk is a member's news to tell and not the executor's end.
    pub fn new(parent: PathBuf) -> Scratch {
        Scratch { parent, current: Mutex::default() }
    }

    /// The folder, which is there and is ours alone.
    pub fn folder(&self, cache: &Cache) -> io::Result<PathBuf> {
        let mut current = self.current.lock();
        if let Some(made) = current.as_ref().filter(|made| is_private(&made.folder)) {
            return Ok(made.folder.clone());
        }
        if let Some(spoilt) = current.take() {
            ledger::clear_away(&spoilt.folder);
        }
        std::fs::create_dir_all(&self.parent)?;
        // A new name, as another user may have taken the old one.
        let folder = private_folder(&self.parent, &prefix(getpid()))?;
        // Commands without files need no cache, so one that cannot be used must not stop them.
        let _ledger_entry = ledger::enter(cache, &folder).ok();
        *current = Some(Made { folder: folder.clone(), _ledger_entry });
        Ok(folder)
    }

    pub fn clear_away(&self) {
        if let Some(made) = self.current.lock().take() {
            ledger::clear_away(&made.folder);
        }
    }
}

/// Makes a folder with a new name, which no other user can enter.
pub fn private_folder(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(PRIVATE)).tempdir_in(parent)?.keep())
}

pub fn is_private(folder: &Path) -> bool {
    let is_ours = |found: std::fs::Metadata| found.is_dir() && found.uid() == geteuid().as_raw();
    folder.symlink_metadata().is_ok_and(|found| found.mode() & 0o777 == PRIVATE && is_ours(found))
}

/// Whether a process's `NAME=VALUE` shows that it comes from a member of this executor.
pub fn is_mark_of(executor: Pid, variable: &[u8]) -> bool {
    let Some(file) = variable.strip_prefix(format!("{RESULT_VARIABLE}=").as_bytes()) else { return false };
    // The file is in a workspace, and that is in the executor's folder.
    file.rsplit(|byte| *byte == b'/').nth(2).is_some_and(|name| name.starts_with(prefix(executor).as_bytes()))
}

fn prefix(executor: Pid) -> String {
    format!("anagrammer-{executor}-")
}
