//! Puts an artifact at a path. All of it is first drafted beside the target and synced, and only then gets its names.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anagrammer_proto::command::CommandSpec;
use anagrammer_unix::os_text;
use anyhow::ensure;

use crate::backup::{self, Backup};
use crate::files::{has_content, hash_of, mode_in_place_of};
use crate::tree::{self, Tree, folders_above};
use crate::{Scratch, archive, map_in_parallel};

/// How an artifact is written to a path.
#[derive(Clone, Copy, Default)]
pub struct WriteOptions<'a> {
    /// Patterns for what must go from a target folder, unless it is delivered anew.
    pub replaces: &'a [String],
    /// The submitter's umask. Without it, modes stay as they are.
    pub umask: Option<u32>,
    /// Set this to keep a numbered backup of each file that is in the way. It says whether the job was given a file
    /// with some hash, which needs no backup.
    pub was_given: Option<&'a dyn Fn(&str) -> bool>,
    /// Whether a link in the target folder may be one that another member left. Then nothing is written through it.
    pub distrusts_links: bool,
}

impl<'a> WriteOptions<'a> {
    /// The options for a job's output `uri`.
    pub fn of(spec: &'a CommandSpec, uri: &str, was_given: &'a dyn Fn(&str) -> bool) -> WriteOptions<'a> {
        let is_command = spec.kind.is_none();
        WriteOptions {
            replaces: spec.replaces(),
            umask: spec.umask,
            was_given: (is_command && uri.ends_with('/')).then_some(was_given),
            distrusts_links: is_command,
        }
    }
}

/// Writes one target, through a draft in a scratch folder beside it.
pub struct Installer<'a> {
    options: WriteOptions<'a>,
    target: PathBuf,
    draft: PathBuf,
    pub backups: Vec<Backup>,
    _scratch: Scratch,
}

impl<'a> Installer<'a> {
    pub fn new(target: &Path, options: WriteOptions<'a>) -> io::Result<Installer<'a>> {
        // A link that the user names is written through.
        let target = fs::canonicalize(target).unwrap_or_else(|_| target.components().collect());
        let parent = target.parent().unwrap_or(&target);
        make_folder(parent, 0o777, options.umask)?;
        let scratch = Scratch::new(if target.is_dir() { &target } else { parent })?;
        Ok(Installer { options, draft: scratch.path().join("draft"), target, backups: Vec::new(), _scratch: scratch })
    }

    pub fn file(&self, source: &Path) -> anyhow::Result<()> {
        // Renaming over a device such as /dev/null would destroy it.
        ensure!(!self.target.exists() || self.target.is_file(), "it is not a regular file");
        self.draft_file(source, &self.draft, &self.target)?;
        File::open(&self.draft)?.sync_all()?;
        fs::rename(&self.draft, &self.target)?;
        Ok(File::open(self.parent())?.sync_all()?)
    }

    /// Adds a zip's entries to the archive at the target.
    pub fn entries(&self, zip: &Path) -> anyhow::Result<()> {
        // Several members may be adding to it.
        let lock = File::open(self.parent())?;
        lock.lock()?;
        if !self.target.exists() {
            return self.file(zip);
        }
        let merged = self.draft.with_extension("zip");
        archive::merge(zip, &self.target, &merged)?;
        fs::set_permissions(&merged, self.target.metadata()?.permissions())?;
        self.file(&merged)
    }

    /// A new folder appears at once. Into one that exists, the files move one by one.
    pub fn folder(&mut self, files: &Tree) -> anyhow::Result<()> {
        ensure!(!self.target.exists() || self.target.is_dir(), "it is not a folder");
        self.draft_folder(files)?;
        if !self.target.exists() {
            match fs::rename(&self.draft, &self.target) {
                Ok(()) => return Ok(File::open(self.parent())?.sync_all()?),
                // Another member was quicker.
                Err(_) if self.target.is_dir() => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.merge()
    }

    fn parent(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    fn draft_folder(&self, files: &Tree) -> anyhow::Result<()> {
        let mut to_sync = Vec::new();
        // A folder sorts before all that is in it.
        for (name, source) in files {
            let is_folder = |name| files.get(name).is_none_or(|path| path.is_dir() && !path.is_symlink());
            let is_in_folder = is_folder("") && folders_above(name).all(is_folder);
            ensure!(name.is_empty() || is_in_folder, "{name} is not in a folder");
            let metadata = source.symlink_metadata()?;
            let below = os_text::path(name);
            let draft = self.draft.join(&below);
            if metadata.is_dir() {
                make_folder(&draft, metadata.permissions().mode() & 0o777 | 0o700, self.options.umask)?;
                continue;
            }
            make_folder(draft.parent().unwrap_or(&self.draft), 0o777, self.options.umask)?;
            if metadata.is_symlink() {
                symlink(source.read_link()?, draft)?;
            } else {
                self.draft_file(source, &draft, &self.target.join(below))?;
                to_sync.push(draft);
            }
        }
        make_folder(&self.draft, 0o777, self.options.umask)?;
        let folders =
            walkdir::WalkDir::new(&self.draft).into_iter().flatten().filter(|found| found.file_type().is_dir());
        to_sync.extend(folders.map(walkdir::DirEntry::into_path));
        Ok(sync_all(&to_sync)?)
    }

    /// The source is a job's, and is about to go, so a hard link will do where it has the right mode.
    fn draft_file(&self, source: &Path, draft: &Path, place: &Path) -> io::Result<()> {
        let own = source.metadata()?.permissions().mode() & 0o7777;
        let mode = match place.symlink_metadata().ok().filter(fs::Metadata::is_file) {
            Some(former) => mode_in_place_of(former.permissions().mode(), own),
            None => own & 0o777 & !self.options.umask.unwrap_or(0),
        };
        if mode != own || fs::hard_link(source, draft).is_err() {
            fs::copy(source, draft)?;
            // Some file systems have no modes.
            _ = fs::set_permissions(draft, Permissions::from_mode(mode));
        }
        Ok(())
    }

    /// Moves the drafts into the target: the deepest first, and then by name.
    fn merge(&mut self) -> anyhow::Result<()> {
        let folder = File::open(&self.target)?;
        if self.options.distrusts_links {
            // Else another member's file or link could come between a look and a move. Not all disks have locks.
            _ = folder.lock();
        }
        let mut moves = Vec::new();
        for (name, draft) in tree::contents(&self.draft)? {
            let place = self.target.join(os_text::path(&name));
            let metadata = draft.symlink_metadata()?;
            if !metadata.is_dir() {
                ensure!(place.is_symlink() || !place.is_dir(), "it has a folder named {name}");
                moves.push((draft, place));
                continue;
            }
            if self.options.distrusts_links && place.is_symlink() {
                self.backups.push(backup::keep(&place)?);
                _ = fs::remove_file(&place);
            }
            make_folder(&place, metadata.permissions().mode() & 0o777, self.options.umask)?;
        }
        moves.sort_by_key(|(draft, _)| std::cmp::Reverse(draft.components().count()));
        for pattern in self.options.replaces {
            tree::matches(&self.target, pattern).into_iter().try_for_each(fs::remove_file)?;
        }
        for (draft, place) in moves {
            if self.needs_backup(&draft, &place) {
                self.backups.push(backup::keep(&place)?);
            }
            fs::rename(draft, place)?;
        }
        Ok(folder.sync_all()?)
    }

    fn needs_backup(&self, draft: &Path, place: &Path) -> bool {
        let Some(was_given) = self.options.was_given else { return false };
        match place.symlink_metadata() {
            Err(_) => false,
            Ok(former) if former.is_file() => {
                let Ok(blob) = hash_of(place) else { return true };
                let is_same = !draft.is_symlink() && has_content(draft, &blob);
                !is_same && !was_given(&blob)
            }
            Ok(_) => place.read_link().ok().is_none_or(|link| draft.read_link().ok() != Some(link)),
        }
    }
}

/// Waits until the content of all these files is on disk.
pub fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    /// More files than this share one sync of their file system, which also waits for what others have written.
    const MOST_SYNCED_SINGLY: usize = 32;
    if paths.len() <= MOST_SYNCED_SINGLY {
        return map_in_parallel(paths, |path| File::open(path)?.sync_all()).map(drop);
    }
    let mut synced = std::collections::HashSet::new();
    for path in paths {
        if synced.insert(std::os::unix::fs::MetadataExt::dev(&path.metadata()?)) {
            rustix::fs::syncfs(File::open(path)?)?;
        }
    }
    Ok(())
}

/// Makes the folder and those above it, unless they exist. This `umask` counts in place of this process's.
fn make_folder(folder: &Path, mode: u32, umask: Option<u32>) -> io::Result<()> {
    if folder.as_os_str().is_empty() || folder.is_dir() {
        return Ok(());
    }
    folder.parent().into_iter().try_for_each(|parent| make_folder(parent, 0o777, umask))?;
    let mode = mode & !umask.unwrap_or(0) | 0o700;
    match DirBuilder::new().mode(mode).create(folder) {
        Err(_) if folder.is_dir() => {}
        Err(error) => return Err(error),
        Ok(()) if umask.is_none() => {}
        Ok(()) => {
            let inherited = folder.metadata()?.permissions().mode() & 0o7000;
            _ = fs::set_permissions(folder, Permissions::from_mode(inherited | mode));
        }
    }
    Ok(())
}
