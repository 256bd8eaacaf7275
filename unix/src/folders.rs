//! Folders that are not as they should be: read-only, or removed under a process.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Removes a folder with all that it holds, read-only folders too, such as Go's module cache. Links are not followed.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
        settled => return settled,
    }
    let mut paths = vec![root.to_path_buf()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(root)
}

/// The current folder, or an error that says what is missing: it can be removed under a process.
pub fn current() -> io::Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot find the current folder: {error}")))
}
