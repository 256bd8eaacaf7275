//! Each executor notes its work folder in the host's cache, so that another can clear it away after a crash.

use std::path::Path;

use anagrammer_transfer::{Cache, Scratch};

const LINK: &str = "work";

/// The entry lasts as long as what this returns.
pub fn enter(cache: &Cache, work_folder: &Path) -> anyhow::Result<Scratch> {
    sweep(cache);
    let entry = Scratch::without_sweep(&cache.folder()?)?;
    std::os::unix::fs::symlink(work_folder, entry.path().join(LINK))?;
    Ok(entry)
}

/// Clears away what dead executors have left on this host.
pub fn sweep(cache: &Cache) {
    if let Ok(folder) = cache.folder() {
        Scratch::sweep(&folder, |entry| _ = entry.join(LINK).read_link().map(|work| clear_away(&work)));
    }
}

pub fn clear_away(work_folder: &Path) {
    let is_ours = |folder: &Path| {
        folder
            .symlink_metadata()
            .is_ok_and(|found| std::os::unix::fs::MetadataExt::uid(&found) == rustix::process::geteuid().as_raw())
    };
    // Its name is free again once it has gone, and what it holds is run.
    if is_ours(work_folder) {
        work_folder.read_dir().into_iter().flatten().flatten().for_each(|slot| _ = super::kind::clean_up(&slot.path()));
        _ = anagrammer_unix::folders::remove_tree(work_folder);
    }
}
