//! Listing and removing folders, including those that are read-only or have gone.

use std::fs::{self, DirEntry, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The entries of a folder that can be read. One that is missing has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// Whether a file or folder belongs to this process's user.
pub fn is_ours(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Removes a folder with all that it holds, read-only folders too, such as Go's module cache. Links are not followed.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::remove_dir_all(root) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
        removed => return removed,
    }
    let mut paths = vec![root.to_path_buf()];
    while let Some(path) = paths.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            paths.extend(entries(&path).map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(root)
}

/// The current folder, or an error that says what is missing: it can be removed under a process.
pub fn current() -> io::Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot find the current folder: {error}")))
}

/// Whether other machines may have the folder too: it is on NFS, SMB, Lustre, GPFS, BeeGFS, Ceph, AFS, PanFS, GFS2, OCFS2,
/// Weka, 9P or FUSE. Shared memory does not reach them there, and neither does a lock on a folder.
pub fn is_on_network(folder: &Path) -> bool {
    const MAGIC_NUMBERS: [u32; 15] = [
        0x6969, 0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400, 0x5346414f, 0x6b414653,
        0xaad7aaea, 0x01161970, 0x7461636f, 0x18031977, 0x01021997, 0x65735546,
    ];
    rustix::fs::statfs(folder).is_ok_and(|found| MAGIC_NUMBERS.contains(&(found.f_type as u32)))
}
