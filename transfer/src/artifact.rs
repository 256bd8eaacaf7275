//! Delivers a job's output. Nothing shows at the target until all of it is there, and on disk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

use crate::backup::Backup;
use crate::install::{Installer, WriteOptions};
use crate::tree::{Tree, joined};
use crate::{AwsVariables, IsStopped, Scratch, archive, s3, web};

/// What is delivered to one target.
pub enum Artifact {
    /// One file.
    File(PathBuf),
    /// Files, links and folders. A folder need be listed only if it is empty, or for its mode.
    Folder(Tree),
    /// A zip, whose entries are added to the archive that is at the target.
    Entries(PathBuf),
}

impl Artifact {
    /// Delivers one of our own commands' results, which replaces what is at the target and keeps no backups.
    ///
    /// See [`WriteOptions::replaces`]. Drafts go under `scratch`.
    pub fn deliver(
        self,
        target: &Location,
        replaces: &[String],
        scratch: &Path,
        aws: &AwsVariables,
    ) -> anyhow::Result<()> {
        self.deliver_with(WriteOptions { replaces, ..WriteOptions::default() }, target, scratch, aws, &|| false)
            .map(drop)
    }

    /// Like [`Self::deliver`], with all the options. An upload ends once `is_stopped`. Returns the backups made.
    pub fn deliver_with(
        self,
        options: WriteOptions,
        target: &Location,
        scratch: &Path,
        aws: &AwsVariables,
        is_stopped: IsStopped,
    ) -> anyhow::Result<Vec<Backup>> {
        let drafts = tempfile::tempdir_in(scratch)?;
        let deliver = || match (self.wrap_for(target, drafts.path(), options.umask)?, target.container()) {
            (Artifact::File(file), Location::Web(url)) => web::upload(&file, url, is_stopped).map(|()| Vec::new()),
            (Artifact::File(file), Location::S3(object)) => {
                s3::Client::new(aws, &object.bucket, is_stopped)?.upload(&file, &object.key).map(|()| Vec::new())
            }
            (Artifact::Folder(files), Location::S3(folder)) => {
                let client = s3::Client::new(aws, &folder.bucket, is_stopped)?;
                client.upload_folder(&files, &folder.prefix(), options.replaces).map(|()| Vec::new())
            }
            (artifact, place) => artifact.write(place.path().context("it cannot take a folder")?, options),
        };
        deliver().with_context(|| format!("cannot write {}", target.container()))
    }

    /// Whether a folder goes to this target as a zip.
    pub fn is_zipped_for(target: &Location) -> bool {
        matches!(target, Location::Web(_) | Location::Jar(..)) || target.name().to_lowercase().ends_with(".zip")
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

    /// Writes it on this machine. Returns the backups that it made.
    pub fn write(self, target: &Path, options: WriteOptions) -> anyhow::Result<Vec<Backup>> {
        let mut installer = Installer::new(target, options)?;
        match self {
            Artifact::File(file) => installer.file(&file.canonicalize()?)?,
            Artifact::Entries(zip) => installer.entries(&zip)?,
            Artifact::Folder(files) => installer.folder(&files)?,
        }
        Ok(installer.backups)
    }
}

/// Fails if a folder or an archive could not be written at the target, so that no work is done for it.
pub fn check_writable(target: &Location) -> anyhow::Result<()> {
    let Some(path) = target.path() else { return Ok(()) };
    let is_archive = target.container() != target || target.name().to_lowercase().ends_with(".zip");
    let check = || {
        ensure!(!(is_archive && path.is_dir()), "it is a folder");
        let existing = path.ancestors().skip(is_archive.into()).find(|part| part.components().as_path().exists());
        let existing = existing.unwrap_or(Path::new(".")).components().as_path();
        ensure!(existing.is_dir(), "{} is not a folder", existing.display());
        Scratch::without_sweep(existing).with_context(|| format!("nothing can be made in {}", existing.display()))?;
        Ok(())
    };
    check().with_context(|| format!("cannot write {}", path.display()))
}
