//! `FolderReader`: finds the files in folders that are ready to be read, and reads them.

use std::convert::Infallible;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_spec::units::parse_duration;
use anagrammer_transfer::text_file;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use regex::{RegexSet, RegexSetBuilder};
use walkdir::WalkDir;

use crate::calls::key_of;
use crate::config::Class;
use crate::document::Document;

const MAX_BYTES: u64 = 16 << 20;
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
    /// It has gone, or is being written. A later look will tell.
    NotNow,
    /// As that, and for a while now.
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
            let folders =
                Some(params.list("folders")).filter(|folders| !folders.is_empty()).unwrap_or(vec![".".into()]);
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
    pub fn scan(&self, left_out: &[PathBuf], is_done: impl Fn(u128) -> bool + Sync) -> Scan {
        let mut paths = Vec::new();
        let mut shortage = None;
        for folder in &self.folders {
            let walk = WalkDir::new(folder).follow_links(true).max_depth(if self.recursive { usize::MAX } else { 1 });
            for entry in walk
                .into_iter()
                .filter_entry(|entry| entry.depth() == 0 || !left_out.iter().any(|path| path == entry.path()))
            {
                match entry {
                    Ok(entry) if entry.file_type().is_dir() => {}
                    Ok(entry)
                        if !self.accepted.is_empty()
                            && !self.accepted.is_match(&os_text::encode(entry.file_name())) => {}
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
        let born = metadata
            .created()
            .ok()
            .and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok())
            .map_or(metadata.ino(), |at| at.as_nanos() as u64);
        let version = if self.reprocess {
            [metadata.len(), metadata.mtime() as u64, metadata.mtime_nsec() as u64]
        } else {
            [metadata.len().min(1), 0, 0]
        };
        key_of(&[
            path.as_os_str().as_encoded_bytes(),
            &born.to_le_bytes(),
            version.map(u64::to_le_bytes).as_flattened(),
        ])
    }

    pub fn read(&self, key: u128, path: &Path) -> Reading {
        let read = || {
            let metadata = path.metadata()?;
            if metadata.is_dir() {
                path.read_dir()?;
                ensure!(!path.is_symlink(), "it leads back to a folder above it");
                return Ok(Reading::NotNow);
            }
            ensure!(metadata.is_file(), "it is not a file that can be read");
            // A time in the future says nothing.
            let is_fresh = metadata.modified()?.elapsed().is_ok_and(|age| age < self.settle);
            let file = File::open(path)?;
            if is_fresh || self.key(path, &metadata) != key {
                return Ok(Reading::NotNow);
            }
            if is_open_for_writing(&file) {
                return Ok(if metadata.modified()?.elapsed().is_ok_and(|age| age > STALL) {
                    Reading::HeldOpen
                } else {
                    Reading::NotNow
                });
            }
            ensure!(metadata.len() <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
            let text = text_file::decode(&file, metadata.len())?;
            let is_unchanged = file.metadata()?.modified()? == metadata.modified()?;
            Ok(if is_unchanged {
                Reading::Document(Document::json_of(&text, &os_text::encode(path)))
            } else {
                Reading::NotNow
            })
        };
        read().unwrap_or_else(|error| self.after_failure(path, &error))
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
