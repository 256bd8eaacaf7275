//! `FolderReader`: finds the files in folders that are ready to be read, and reads them.

use std::convert::Infallible;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anagrammer_spec::units::parse_duration;
use anagrammer_transfer::text_file;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use regex::{RegexSet, RegexSetBuilder};
use walkdir::{DirEntry, WalkDir};

use crate::calls::key_of;
use crate::config::Class;
use crate::document::Document;

const MAX_BYTES: u64 = 16 << 20;
/// A file that is still open this long after its last change is worth mentioning.
const STALL: Duration = Duration::from_secs(5);
const FILES_WORTH_A_THREAD: usize = 2000;
/// Linux's, which the libc crate lacks.
const F_SETSIG: libc::c_int = 10;

pub struct FolderReader {
    folders: Vec<PathBuf>,
    recursive: bool,
    reprocess: bool,
    accepted: RegexSet,
    settle: Duration,
}

pub struct Scan {
    pub files: Vec<(u128, PathBuf)>,
    /// Why there may be more: this process is short of descriptors or memory.
    pub shortage: Option<String>,
}

pub enum Reading {
    Document(Vec<u8>),
    /// It has gone, or is being written. A later scan will tell.
    NotNow,
    /// A writer has kept it open for a while.
    HeldOpen,
    /// This process is short of descriptors or memory, which is not the file's fault.
    Shortage(String),
    /// It is no document. `version` is the key of the file as it is now, so it gets another chance once it changes.
    Skipped {
        version: u128,
        cause: String,
    },
}

impl FolderReader {
    pub const CLASS: Class<FolderReader> = Class {
        name: "FolderReader",
        keys: &["folders", "recursive", "reprocess", "acceptedFilenames", "settle"],
        build: |params| {
            let mut folders = params.list("folders");
            if folders.is_empty() {
                folders.push(".".into());
            }
            let whole_names = params.list("acceptedFilenames").into_iter().map(|pattern| format!("^(?:{pattern})$"));
            Ok(FolderReader {
                folders: folders.iter().map(|folder| params.path(folder)).collect(),
                recursive: params.flag("recursive", true)?,
                reprocess: params.flag("reprocess", false)?,
                accepted: RegexSetBuilder::new(whole_names)
                    .case_insensitive(true)
                    .build()
                    .context("acceptedFilenames takes regular expressions, such as .*\\.txt")?,
                settle: params.with("settle", "1s", parse_duration)?,
            })
        },
    };

    pub fn check(&self) -> anyhow::Result<()> {
        self.folders.iter().try_for_each(|folder| {
            folder.read_dir().map(drop).with_context(|| format!("folders: cannot read {}", folder.display()))
        })
    }

    /// Gives each file that is not done, with a key that stays the same for as long as it is not to be
    /// read again. A folder that cannot be read is given too, so that it is reported.
    pub fn scan(&self, excluded: &[PathBuf], is_done: impl Fn(u128) -> bool + Sync) -> Scan {
        let mut paths = Vec::new();
        let mut shortage = None;
        for folder in &self.folders {
            let walk = WalkDir::new(folder).follow_links(true).max_depth(if self.recursive { usize::MAX } else { 1 });
            let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !excluded.iter().any(|path| path == entry.path());
            for entry in walk.into_iter().filter_entry(is_wanted) {
                match entry {
                    Ok(entry) if entry.file_type().is_dir() || !self.accepts(&entry) => {}
                    Ok(entry) => paths.push(entry.into_path()),
                    Err(error) if error.io_error().is_some_and(is_shortage) => {
                        shortage = error.io_error().map(|cause| format!("{}: {cause}", folder.display()))
                    }
                    Err(error) => paths.extend(error.path().map(PathBuf::from)),
                }
            }
        }
        let shares = Vec::from_iter(paths.chunks(FILES_WORTH_A_THREAD));
        let look = |paths: &&[PathBuf]| {
            Ok::<_, Infallible>(Vec::from_iter(paths.iter().filter_map(|path| self.unless_done(path, &is_done))))
        };
        let Ok(found) = anagrammer_transfer::map_in_parallel(&shares, look);
        Scan { files: found.into_iter().flatten().collect(), shortage }
    }

    fn accepts(&self, file: &DirEntry) -> bool {
        self.accepted.is_empty() || self.accepted.is_match(&os_text::encode(file.file_name()))
    }

    fn unless_done(&self, path: &Path, is_done: impl Fn(u128) -> bool) -> Option<(u128, PathBuf)> {
        let metadata = match metadata_of(path) {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(_) => return Some((key_of_path(path), path.into())).filter(|(key, _)| !is_done(*key)),
        };
        let key = self.key(path, &metadata);
        (!is_done(key) && !is_done(key_of_version(key, &metadata))).then(|| (key, path.into()))
    }

    /// A file that is removed and made anew is another file, and so is an empty one that gets its content.
    fn key(&self, path: &Path, metadata: &Metadata) -> u128 {
        let created = metadata.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        let identity = created.map_or(metadata.ino(), |at| at.as_nanos() as u64);
        let version = if self.reprocess {
            [metadata.len(), metadata.mtime() as u64, metadata.mtime_nsec() as u64]
        } else {
            [metadata.len().min(1), 0, 0]
        };
        let version = version.map(u64::to_le_bytes);
        key_of(&[path.as_os_str().as_encoded_bytes(), &identity.to_le_bytes(), version.as_flattened()])
    }

    /// Reads a file that a scan has found under this key.
    pub fn read(&self, key: u128, path: &Path) -> Reading {
        self.try_read(key, path).unwrap_or_else(|error| self.after_failure(path, &error))
    }

    fn try_read(&self, key: u128, path: &Path) -> anyhow::Result<Reading> {
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            path.read_dir()?;
            ensure!(!path.is_symlink(), "it leads back to a folder above it");
            return Ok(Reading::NotNow);
        }
        ensure!(metadata.is_file(), "it is not a file that can be read");
        // A file that is dated in the future has no age.
        let age = metadata.modified()?.elapsed().ok();
        let file = File::open(path)?;
        if age.is_some_and(|age| age < self.settle) || self.key(path, &metadata) != key {
            return Ok(Reading::NotNow);
        }
        if is_open_for_writing(&file) {
            return Ok(if age > Some(STALL) { Reading::HeldOpen } else { Reading::NotNow });
        }
        ensure!(metadata.len() <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
        let text = text_file::decode(&file, metadata.len())?;
        if file.metadata()?.modified()? != metadata.modified()? {
            return Ok(Reading::NotNow);
        }
        Ok(Reading::Document(Document::json_of(&text, &os_text::encode(path))))
    }

    fn after_failure(&self, path: &Path, error: &anyhow::Error) -> Reading {
        let cause = error.downcast_ref::<io::Error>().and_then(io::Error::raw_os_error);
        let is_gone =
            cause == Some(libc::ENOENT) && !path.is_symlink() && !self.folders.iter().any(|folder| folder == path);
        if is_gone {
            return Reading::NotNow;
        }
        if error.downcast_ref().is_some_and(is_shortage) {
            return Reading::Shortage(format!("{}: {error:#}", path.display()));
        }
        let version = match metadata_of(path) {
            Ok(metadata) => key_of_version(self.key(path, &metadata), &metadata),
            Err(error) if error.kind() == ErrorKind::NotFound => return Reading::NotNow,
            Err(_) => key_of_path(path),
        };
        Reading::Skipped { version, cause: format!("{error:#}") }
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

/// For a file of which nothing but its name can be seen.
fn key_of_path(path: &Path) -> u128 {
    key_of(&[path.as_os_str().as_encoded_bytes()])
}

/// A link that leads nowhere is described itself, so that it can be reported.
fn metadata_of(path: &Path) -> io::Result<Metadata> {
    path.metadata().or_else(|_| path.symlink_metadata())
}

/// Differs from `key`, and changes whenever the file or its permissions do.
fn key_of_version(key: u128, metadata: &Metadata) -> u128 {
    key ^ (metadata.ctime() as u128) << 64 ^ metadata.ctime_nsec() as u128
}

/// The kernel grants a read lease only on a file that nobody has open for writing. For another user's file it
/// grants none, and then only the file's age can tell.
fn is_open_for_writing(file: &File) -> bool {
    // SAFETY: these calls take plain numbers, and the descriptor is open.
    let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
    // A writer that comes meanwhile raises a signal, and the usual one would end this process.
    if control(F_SETSIG, libc::SIGURG) != 0 {
        return false;
    }
    let is_granted = control(libc::F_SETLEASE, libc::F_RDLCK) == 0;
    let is_busy = !is_granted && io::Error::last_os_error().kind() == ErrorKind::WouldBlock;
    if is_granted {
        control(libc::F_SETLEASE, libc::F_UNLCK);
    }
    // NFS refuses leases in the same words.
    is_busy && rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type != rustix::fs::NFS_SUPER_MAGIC)
}

#[cfg(test)]
#[test]
fn a_file_is_skipped_for_its_own_fault_and_not_for_the_hosts() {
    let reader = FolderReader {
        folders: Vec::new(),
        recursive: true,
        reprocess: false,
        accepted: RegexSet::empty(),
        settle: Duration::ZERO,
    };
    let after = |code| reader.after_failure("Cargo.toml".as_ref(), &io::Error::from_raw_os_error(code).into());
    assert!(matches!(after(libc::EACCES), Reading::Skipped { .. }));
    assert!(matches!(after(libc::EMFILE), Reading::Shortage(_)));
}
