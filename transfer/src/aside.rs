//! Moves a job's former files out of the way, to where no pattern and no command will come across them.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::backup::suffix;

/// In a job's folder, holds what has been moved aside. It is hidden, and each name in it gets a number at its end.
pub const ASIDE_FOLDER: &str = ".anagrammer-aside";

/// Moves the file, link or folder at `name` in `root` aside, under the first free number. Returns where it is now.
///
/// One that is outside `root`, or on another file system, goes to such a folder beside it.
pub fn move_aside(root: &Path, name: &Path) -> io::Result<PathBuf> {
    let path = root.join(name);
    let beside = || {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(ErrorKind::InvalidInput.into());
        };
        move_to_free_name(&path, &folder.join(ASIDE_FOLDER).join(name))
    };
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return beside();
    }
    match move_to_free_name(&path, &root.join(ASIDE_FOLDER).join(PathBuf::from_iter(name.components()))) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => beside(),
        moved => moved,
    }
}

fn move_to_free_name(path: &Path, target: &Path) -> io::Result<PathBuf> {
    path.symlink_metadata()?;
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    let numbered = |number| {
        let mut name = target.as_os_str().to_owned();
        name.push(suffix(number));
        PathBuf::from(name)
    };
    let free = (1..).map(numbered).find(|name| name.symlink_metadata().is_err()).ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(path, &free).map(|()| free)
}
