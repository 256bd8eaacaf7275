//! Delivers a job's output. Nothing shows at the target until all of it is there, and on disk.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anagrammer_proto::location::Location;
use anyhow::{Context, ensure};

use crate::tree::Tree;
use crate::{Scratch, archive, web};

pub enum Parcel {
    File(PathBuf),
    Folder(Tree),
    /// A zip, whose entries are added to the archive that is at the target.
    Entries(PathBuf),
}

impl Parcel {
    /// `replaces` has patterns for what must go from a target folder, unless it is delivered anew.
    pub fn deliver(
        self,
        target: &Location,
        replaces: &[String],
        scratch: &Path,
        is_stopped: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        let drafts = tempfile::tempdir_in(scratch)?;
        let deliver = || match (self.wrap_for(target, drafts.path())?, target.container()) {
            (Parcel::File(file), Location::Web(url)) => web::upload(&file, url, is_stopped),
            (parcel, place) => parcel.write(place.path().context("it cannot take a folder")?, replaces),
        };
        deliver().with_context(|| format!("cannot write {}", target.container()))
    }

    /// Zips it in `drafts`, if the target is an archive or cannot take a folder.
    pub fn wrap_for(self, target: &Location, drafts: &Path) -> anyhow::Result<Parcel> {
        let files = match (self, target) {
            (Parcel::File(file), Location::Jar(_, entry)) => Tree::from([(entry.clone(), file)]),
            (Parcel::Folder(files), Location::Jar(_, entry)) => files
                .into_iter()
                .map(|(name, path)| (Path::new(entry).join(name).to_string_lossy().into(), path))
                .collect(),
            (Parcel::Folder(files), Location::Web(_)) => files,
            (Parcel::Folder(files), _) if target.name().to_lowercase().ends_with(".zip") => files,
            (parcel, _) => return Ok(parcel),
        };
        let zip = drafts.join("parcel.zip");
        archive::pack(&files, &zip, true)?;
        let is_part = matches!(target, Location::Jar(_, entry) if !entry.is_empty()) && target.path().is_some();
        Ok(if is_part { Parcel::Entries(zip) } else { Parcel::File(zip) })
    }

    /// A new folder appears at once. Into one that exists, the files move one by one: the deepest first, and
    /// then by name.
    pub fn write(self, target: &Path, replaces: &[String]) -> anyhow::Result<()> {
        // A link is written through. Renaming over a device such as /dev/null would destroy it.
        let target = &fs::canonicalize(target).unwrap_or_else(|_| target.into());
        let parent = target.parent().unwrap_or(target);
        fs::create_dir_all(parent)?;
        let scratch = Scratch::new(if target.is_dir() { target } else { parent })?;
        let draft = scratch.path().join("draft");
        let files = match self {
            Parcel::File(file) => {
                ensure!(!target.exists() || target.is_file(), "it is not a regular file");
                place(&file, &draft)?;
                return commit(scratch.path(), parent, || fs::rename(&draft, target));
            }
            Parcel::Entries(zip) => {
                // Several members may be adding to it.
                let lock = File::open(parent)?;
                lock.lock()?;
                if target.exists() {
                    archive::merge(&zip, target, &draft)?
                } else {
                    place(&zip, &draft)?
                }
                return commit(scratch.path(), parent, || fs::rename(&draft, target));
            }
            Parcel::Folder(files) => files,
        };
        ensure!(!target.exists() || target.is_dir(), "it is not a folder");
        fs::create_dir(&draft)?;
        files.iter().try_for_each(|(name, file)| place(file, &draft.join(name)))?;
        if !target.exists() {
            return commit(scratch.path(), parent, || fs::rename(&draft, target));
        }
        let mut names = Vec::from_iter(files.keys());
        names.sort_by_key(|name| std::cmp::Reverse(name.matches('/').count()));
        for name in &names {
            ensure!(!target.join(name).is_dir(), "it has a folder named {name}");
            fs::create_dir_all(target.join(name).parent().unwrap_or(target))?;
        }
        let escaped = glob::Pattern::escape(&target.to_string_lossy());
        let former = replaces.iter().filter_map(|pattern| glob::glob(&format!("{escaped}/{pattern}")).ok());
        let mut former = former.flatten().flatten();
        commit(scratch.path(), target, || {
            former.try_for_each(fs::remove_file)?;
            names.iter().try_for_each(|name| fs::rename(draft.join(name), target.join(name)))
        })
    }
}

/// The source is a job's, and is about to go, so a link will do where one can be made.
fn place(source: &Path, draft: &Path) -> std::io::Result<()> {
    fs::create_dir_all(draft.parent().unwrap_or(draft))?;
    fs::hard_link(source.canonicalize()?, draft).or_else(|_| fs::copy(source, draft).map(drop))
}

/// The drafts are on disk before they get their names, and the names before the job counts as done.
fn commit(drafts: &Path, folder: &Path, rename: impl FnOnce() -> std::io::Result<()>) -> anyhow::Result<()> {
    sync_all(&Vec::from_iter(crate::tree::walk("", drafts)?.into_values()))?;
    rename()?;
    Ok(File::open(folder)?.sync_all()?)
}

pub fn sync_all(paths: &[PathBuf]) -> std::io::Result<()> {
    crate::overlapped(paths, |path| File::open(path)?.sync_all()).map(drop)
}

/// So that no work is done for a folder or an archive that could not be written.
pub fn check_writable(target: &Location) -> anyhow::Result<()> {
    let Some(path) = target.path() else { return Ok(()) };
    let is_archive = target.container() != target || target.name().to_lowercase().ends_with(".zip");
    let check = || {
        ensure!(!(is_archive && path.is_dir()), "it is a folder");
        let existing = path.ancestors().skip(is_archive.into()).find(|part| part.components().as_path().exists());
        let existing = existing.unwrap_or(Path::new(".")).components().as_path();
        ensure!(existing.is_dir(), "{} is not a folder", existing.display());
        Scratch::without_sweep(existing)
            .map(drop)
            .with_context(|| format!("nothing can be made in {}", existing.display()))
    };
    check().with_context(|| format!("cannot write {}", path.display()))
}
