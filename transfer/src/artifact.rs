//! Delivers a job's output. Nothing shows at the target until all of it is there, and on disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::command::CommandSpec;
use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

use crate::install::Installer;
use crate::tree::{Tree, joined};
use crate::{Scratch, archive, web};

/// What is delivered to one target.
pub enum Artifact {
    File(PathBuf),
    /// Files, links and folders. A folder need be listed only if it is empty, or for its mode.
    Folder(Tree),
    /// A zip, whose entries are added to the archive that is at the target.
    Entries(PathBuf),
}

/// How an artifact is written to a path.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// Patterns for what must go from a target folder, unless it is delivered anew.
    pub replaces: &'a [String],
    /// The submitter's. Without it, modes stay as they are.
    pub umask: Option<u32>,
    /// Where the target does not name the files: tells by its hash whether the job was given a file that is in
    /// the way. Any other is kept as a numbered backup.
    pub was_given: Option<&'a dyn Fn(&str) -> bool>,
    /// Whether a link in the target folder may be one that another member left. Then nothing is written through it.
    pub distrusts_links: bool,
}

impl<'a> Terms<'a> {
    /// For the output `uri` of a job.
    pub fn of(spec: &'a CommandSpec, uri: &str, was_given: &'a dyn Fn(&str) -> bool) -> Terms<'a> {
        let is_command = spec.kind.is_none();
        Terms {
            replaces: spec.replaces(),
            umask: spec.umask,
            was_given: (is_command && uri.ends_with('/')).then_some(was_given),
            distrusts_links: is_command,
        }
    }
}

impl Artifact {
    /// For a command's own results, which replace what is at the target. See [`Terms::replaces`].
    pub fn deliver(
        self,
        target: &Location,
        replaces: &[String],
        scratch: &Path,
        is_stopped: &dyn Fn() -> bool,
    ) -> anyhow::Result<()> {
        self.deliver_on(Terms { replaces, ..Terms::default() }, target, scratch, is_stopped).map(drop)
    }

    /// Gives a sentence for each backup that it made.
    pub fn deliver_on(
        self,
        terms: Terms,
        target: &Location,
        scratch: &Path,
        is_stopped: &dyn Fn() -> bool,
    ) -> anyhow::Result<Vec<String>> {
        let drafts = tempfile::tempdir_in(scratch)?;
        let deliver = || match (self.wrap_for(target, drafts.path(), terms.umask)?, target.container()) {
            (Artifact::File(file), Location::Web(url)) => web::upload(&file, url, is_stopped).map(|()| Vec::new()),
            (artifact, place) => artifact.write(place.path().context("it cannot take a folder")?, terms),
        };
        deliver().with_context(|| format!("cannot write {}", target.container()))
    }

    /// Whether a folder goes to this target as a zip.
    pub fn is_zipped_for(target: &Location) -> bool {
        !matches!(target, Location::Path(_)) || target.name().to_lowercase().ends_with(".zip")
    }

    /// Zips it in `drafts`, if the target is an archive or cannot take a folder.
    pub fn wrap_for(self, target: &Location, drafts: &Path, umask: Option<u32>) -> anyhow::Result<Artifact> {
        let files = match (self, target) {
            (Artifact::File(file), Location::Jar(_, entry)) => Tree::from([(entry.clone(), file.canonicalize()?)]),
            (Artifact::Folder(files), Location::Jar(_, entry)) => {
                files.into_iter().map(|(name, path)| (joined(entry, &os_text::path(&name)), path)).collect()
            }
            (Artifact::Folder(files), _) if Artifact::is_zipped_for(target) => files,
            (artifact, _) => return Ok(artifact),
        };
        let zip = drafts.join("artifact.zip");
        archive::pack(&files, &zip)?;
        if let Some(umask) = umask {
            fs::set_permissions(&zip, Permissions::from_mode(0o666 & !umask))?;
        }
        let is_part = matches!(target, Location::Jar(_, entry) if !entry.is_empty()) && target.path().is_some();
        Ok(if is_part { Artifact::Entries(zip) } else { Artifact::File(zip) })
    }

    /// Writes it on this machine. Gives a sentence for each backup that it made.
    pub fn write(self, target: &Path, terms: Terms) -> anyhow::Result<Vec<String>> {
        let mut installer = Installer::new(target, terms)?;
        match self {
            Artifact::File(file) => installer.file(&file.canonicalize()?)?,
            Artifact::Entries(zip) => installer.entries(&zip)?,
            Artifact::Folder(files) => installer.folder(&files)?,
        }
        Ok(installer.notices)
    }
}

/// Puts the files' content on disk.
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
