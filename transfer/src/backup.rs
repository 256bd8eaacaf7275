//! Numbered backups, named as `cp --backup=numbered` names them.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// A backup that has been made. It displays as a sentence for the user.
pub struct Backup {
    original: PathBuf,
    /// What was added to the name, such as `.~1~`.
    pub suffix: String,
}

/// Keeps the file or link at `path` under the first free number.
///
/// Where it can, it also leaves the file in place, so that it is replaced in one step.
pub fn keep(path: &Path) -> io::Result<Backup> {
    let mut number = 1;
    loop {
        let backup = Backup { original: path.into(), suffix: suffix(number) };
        let kept = fs::hard_link(path, backup.path()).or_else(|_| match backup.path().symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(path, backup.path()),
        });
        match kept {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            kept => return kept.map(|()| backup),
        }
    }
}

/// What a number adds to a name.
pub fn suffix(number: u32) -> String {
    format!(".~{number}~")
}

impl Backup {
    /// Where the backup is.
    pub fn path(&self) -> PathBuf {
        let mut name = self.original.clone().into_os_string();
        name.push(&self.suffix);
        name.into()
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let short = |path: &Path| path.strip_prefix(".").unwrap_or(path).to_owned();
        write!(f, "The former {:?} is kept as {:?}.", short(&self.original), short(&self.path()))
    }
}
