//! An executor's private folder, which holds its members' workspaces.
//!
//! A link to it is kept in the host's cache, under a lock. If the executor dies, the next one finds the link
//! unlocked, and removes the folder.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anagrammer_transfer::{Cache, Scratch};
use anagrammer_unix::folders;
use anyhow::Context;
use parking_lot::Mutex;
use rustix::process::{Pid, getpid};

use super::environment::RESULT_VARIABLE;
use super::kind;
use super::workspace::{Workspace, is_private, private_folder};

const LINK: &str = "work";

/// The executor's folder. It is made when it is first needed, so that a full disk fails a member and not the
/// executor, and again if it has been removed.
pub struct WorkFolder {
    parent: PathBuf,
    current: Mutex<Option<Registered>>,
}

struct Registered {
    folder: PathBuf,
    /// Holds the link and its lock.
    _link: Option<Scratch>,
}

impl WorkFolder {
    pub fn new(parent: PathBuf) -> WorkFolder {
        WorkFolder { parent, current: Mutex::default() }
    }

    pub fn new_workspace(&self, cache: &Cache) -> anyhow::Result<Workspace> {
        let made = self.path(cache).and_then(|folder| Workspace::new(&folder));
        made.with_context(|| format!("cannot make a folder in {}", self.parent.display()))
    }

    /// If this fails, so will the first member, which then says why.
    pub fn prepare(&self, cache: &Cache) {
        _ = self.path(cache);
    }

    pub fn remove(&self) {
        if let Some(current) = self.current.lock().take() {
            clean_up(&current.folder);
        }
    }

    fn path(&self, cache: &Cache) -> io::Result<PathBuf> {
        let mut current = self.current.lock();
        if let Some(damaged) = current.take_if(|current| !is_private(&current.folder)) {
            clean_up(&damaged.folder);
        }
        if let Some(current) = &*current {
            return Ok(current.folder.clone());
        }
        std::fs::create_dir_all(&self.parent)?;
        // A new name, as another user may have taken the old one.
        let folder = private_folder(&self.parent, &prefix(getpid()))?;
        // Commands without files need no cache, so one that cannot be used must not stop them.
        *current = Some(Registered { folder: folder.clone(), _link: link_in_cache(cache, &folder).ok() });
        Ok(folder)
    }
}

fn link_in_cache(cache: &Cache, work_folder: &Path) -> anyhow::Result<Scratch> {
    sweep(cache);
    let holder = Scratch::without_sweep(&cache.folder()?)?;
    symlink(work_folder, holder.path().join(LINK))?;
    Ok(holder)
}

/// Removes the work folders that dead executors have left on this host.
pub fn sweep(cache: &Cache) {
    let Ok(folder) = cache.folder() else { return };
    Scratch::sweep(&folder, |holder| {
        if let Ok(work_folder) = holder.join(LINK).read_link() {
            clean_up(&work_folder);
        }
    });
}

/// Runs the clean-up steps that job kinds still owe in a work folder, and removes it.
fn clean_up(work_folder: &Path) {
    // Another user may have made a folder of this name since, and nothing of theirs must be run.
    if !work_folder.symlink_metadata().is_ok_and(|found| folders::is_ours(&found)) {
        return;
    }
    for workspace in folders::entries(work_folder) {
        _ = kind::clean_up(&workspace.path());
    }
    _ = folders::remove_tree(work_folder);
}

/// Whether this `NAME=VALUE` of a process shows that it descends from a member of this executor.
pub fn is_variable_of(executor: Pid, variable: &[u8]) -> bool {
    let Some(file) = variable.strip_prefix(format!("{RESULT_VARIABLE}=").as_bytes()) else { return false };
    // The file is in a workspace, and that is in the executor's folder.
    file.rsplit(|byte| *byte == b'/').nth(2).is_some_and(|name| name.starts_with(prefix(executor).as_bytes()))
}

fn prefix(executor: Pid) -> String {
    format!("anagrammer-{executor}-")
}
