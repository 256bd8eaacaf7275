//! Numbered backups, named as `cp --backup=numbered` names them.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// `path` with `.~NUMBER~` added.
pub fn numbered(path: &Path, number: u32) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".~{number}~"));
    name.into()
}

/// Keeps the file or link at `path` under the first free number, and says so in a sentence.
///
/// Where it can, it also leaves the file in place, so that it is replaced in one step.
pub fn keep(path: &Path) -> io::Result<String> {
    let mut number = 1;
    loop {
        let backup = numbered(path, number);
        let kept = fs::hard_link(path, &backup).or_else(|_| match backup.symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(path, &backup),
        });
        match kept {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            kept => return kept.map(|()| format!("The former {} is kept as {}.", shown(path), shown(&backup))),
        }
    }
}

fn shown(path: &Path) -> String {
    format!("{:?}", path.strip_prefix(".").unwrap_or(path))
}
