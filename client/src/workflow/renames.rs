//! Lets a folder's record follow the folder when that is renamed.
//!
//! Records are named by their folders' paths. Beside each, a file that is named by the folder's inode has that path.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use anagrammer_transfer::written::Record;
use anagrammer_unix::os_text;

use super::{record_of, records_folder};

/// Notes where the folder is now.
pub fn note_path(folder: &Path) -> io::Result<()> {
    fs::write(pointer_of(folder)?, os_text::encode(folder))
}

/// Gives the folder the record that it had under another name, if it had one.
pub fn follow(folder: &Path) -> io::Result<()> {
    let pointer = pointer_of(folder)?;
    let former = os_text::path(&fs::read_to_string(&pointer)?);
    // It may be mounted in two places.
    if former == folder || pointer_of(&former).is_ok_and(|other| other == pointer) {
        return Ok(());
    }
    Record::read(&record_of(&former), &former)?.copy_to(&record_of(folder), folder)?;
    note_path(folder)
}

/// A new folder often gets the inode of one that was removed, so its time of birth counts too.
fn pointer_of(folder: &Path) -> io::Result<PathBuf> {
    let found = folder.metadata()?;
    let born = found.created()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(records_folder().join(format!("folder-{}-{}", found.ino(), born.as_nanos())))
}
