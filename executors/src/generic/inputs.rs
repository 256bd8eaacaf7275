//! Makes the folder in which a member runs, with its files.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::kind::{SHIPPED_FOLDER, shipped_name};
use anagrammer_spec::location::inside;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::placeholders::has_wildcard;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::files::{copy_checked, receive};
use anagrammer_transfer::{Cache, Fetcher, backup, tree};
use anagrammer_unix::{os_text, say};
use anyhow::Context;

use super::Running;
use super::given::Given;
use super::workspace::Workspace;

/// Where a member runs.
pub struct Folder {
    pub path: PathBuf,
    /// What we put there.
    pub given: Given,
    /// When it was ready.
    pub staged: SystemTime,
}

impl Folder {
    pub fn stage(member: &Running, workspace: &mut Workspace, cache: &Cache) -> anyhow::Result<Folder> {
        let spec = member.spec;
        let path = spec.cwd.as_deref().map_or_else(|| workspace.fresh_folder(spec.umask), os_text::path);
        let mut folder = Folder { path, given: Given::default(), staged: SystemTime::now() };
        if spec.inputs.is_empty() && spec.outputs.is_empty() {
            return Ok(folder);
        }
        let mut hashes = BTreeMap::new();
        if !spec.inputs.is_empty() && spec.cwd.is_some() {
            folder.bring_returned_files(member)?;
        } else if !spec.inputs.is_empty() {
            workspace.mark_dirty();
            hashes = folder.get_inputs(member, workspace, cache)?;
        }
        folder.make_room_for_outputs(member)?;
        if spec.kind.is_none() && spec.cwd.is_none() {
            folder.given = Given::note(&folder.path, hashes)?;
        }
        Ok(folder)
    }

    /// The job may count on a folder that exists where it was submitted.
    fn make_room_for_outputs(&self, member: &Running) -> anyhow::Result<()> {
        // A working folder that is missing is reported when the member starts.
        for template in member.spec.outputs.iter().filter(|_| self.path.is_dir()) {
            let output = member.expand(template);
            let Some((parent, _)) = output.rsplit_once('/').filter(|_| !is_uri(&output)) else { continue };
            if has_wildcard(template) && has_wildcard(parent) {
                continue;
            }
            if !member.spec.leaves_outputs {
                inside(parent).map_err(anyhow::Error::msg)?;
            }
            fs::create_dir_all(self.path.join(os_text::path(parent)))
                .with_context(|| format!("cannot make the folder {parent}"))?;
        }
        Ok(())
    }

    /// In the submitter's own folder all inputs are in place, but for those that an earlier job has left on the server.
    fn bring_returned_files(&self, member: &Running) -> anyhow::Result<()> {
        let Running { server, stop, .. } = member;
        let job = member.work.member.job;
        let expanded = member.spec.inputs.iter().map(|template| member.expand(template));
        let paths = Vec::from_iter(expanded.filter(|path| inside(path).is_ok()));
        let listed: Vec<FileEntry> = server
            .insist(stop, |rest| rest.send("POST", &format!("/executor/jobs/{job}/inputs?optional=true"), &paths))?;
        for entry in listed.iter().filter(|_| self.path.is_dir()) {
            let target = entry.prepare(&self.path)?;
            // Other members may want the same file. A file system without locks risks only a spare backup.
            let folder = File::open(target.parent().unwrap_or(&self.path))?;
            _ = folder.lock();
            if entry.is_at(&target) {
                continue;
            }
            if target.symlink_metadata().is_ok() {
                say!("{}", backup::keep(&target)?);
                _ = fs::remove_file(&target);
            }
            if let Some(link) = &entry.link {
                symlink(os_text::path(link), &target)?;
            } else if let Some(blob) = &entry.blob {
                server.insist(stop, |rest| {
                    let mut content = rest.request("GET", &format!("/executor/jobs/{job}/blobs/{blob}"), ())?;
                    receive(&mut content, blob, &target, entry.permissions())
                        .map_err(|error| rest.while_receiving(error))
                })?;
            }
        }
        Ok(())
    }

    /// Gives the hashes that are known of the files, by their paths.
    fn get_inputs(
        &self,
        member: &Running,
        workspace: &Workspace,
        cache: &Cache,
    ) -> anyhow::Result<BTreeMap<PathBuf, String>> {
        let spec = member.spec;
        let (uris, mut paths): (Vec<_>, Vec<_>) =
            spec.inputs.iter().map(|template| member.expand(template)).partition(|input| is_uri(input));
        let locations =
            uris.iter().map(|uri| uri.parse()).collect::<Result<Vec<Location>, _>>().map_err(anyhow::Error::msg)?;
        paths.extend(locations.iter().filter_map(Location::path).filter(|_| !spec.local).map(shipped_name));
        let entries = self.receive(&paths, member, workspace.path(), cache)?;
        let root = if spec.local { "/".into() } else { workspace.file(SHIPPED_FOLDER) };
        let occasion = spec.submitted.unwrap_or_default();
        within_timeout(member, |is_stopped| {
            let fetcher = Fetcher { cache, root, occasion, is_stopped };
            locations.iter().try_for_each(|location| self.fetch(location, &fetcher))
        })?;
        // Links come last, so that nothing is written through one.
        for (target, link) in entries.iter().rev().filter_map(|(target, entry)| Some((target, entry.link.as_ref()?))) {
            symlink(os_text::path(link), target).with_context(|| format!("cannot make {}", target.display()))?;
        }
        // What a URI brought may have taken a file's place.
        let known = entries.into_iter().filter(|_| locations.is_empty());
        Ok(known.filter_map(|(target, entry)| Some((target, entry.blob?))).collect())
    }

    /// Gets the files and folders that were submitted with the job. Gives all entries, by where they go.
    fn receive(
        &self,
        paths: &[String],
        member: &Running,
        workspace: &Path,
        cache: &Cache,
    ) -> anyhow::Result<BTreeMap<PathBuf, FileEntry>> {
        let Running { server, stop, .. } = member;
        let job = member.work.member.job;
        let listed: Vec<FileEntry> =
            server.insist(stop, |rest| rest.send("POST", &format!("/executor/jobs/{job}/inputs"), &paths))?;
        let mut entries = BTreeMap::new();
        for entry in listed {
            let target = entry.prepare(if entry.path.starts_with(SHIPPED_FOLDER) { workspace } else { &self.path })?;
            entries.insert(target, entry);
        }
        for (target, entry) in &entries {
            let Some(blob) = &entry.blob else { continue };
            let fetch = |target: &Path| {
                server.insist(stop, |rest| {
                    let mut content = rest.request("GET", &format!("/executor/jobs/{job}/blobs/{blob}"), ())?;
                    copy_checked(&mut content, blob, &mut File::create(target)?)
                        .map_err(|error| rest.while_receiving(error))
                })
            };
            cache
                .copy(blob, target, &|| stop.is_asked(), fetch)
                .with_context(|| format!("cannot fetch {}", entry.path.trim_start_matches(SHIPPED_FOLDER)))?;
            // A kind's tools may copy a file with its mode, and then write to the copy.
            let extra = if member.spec.kind.is_some() { 0o200 } else { 0 };
            fs::set_permissions(target, Permissions::from_mode(entry.permissions().mode() | extra))?;
        }
        Ok(entries)
    }

    /// A file or folder arrives under its own name, and an archive's entries under theirs.
    fn fetch(&self, location: &Location, fetcher: &Fetcher) -> anyhow::Result<()> {
        let found = fetcher.fetch(location, &self.path)?;
        if matches!(location, Location::Path(_)) {
            for (name, source) in tree::walk(&os_text::encode(found.file_name().unwrap_or_default()), &found)? {
                let target = self.path.join(os_text::path(&name));
                if source.is_dir() { fs::create_dir_all(target)? } else { _ = fs::copy(source, target)? }
            }
        }
        Ok(())
    }
}

/// Runs a transfer to or from another's server, which must end when the member is stopped or its timeout is over.
pub fn within_timeout<T>(
    member: &Running,
    transfer: impl FnOnce(&dyn Fn() -> bool) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let began = Instant::now();
    let passed_limit = || member.spec.timeout.filter(|limit| began.elapsed() >= *limit);
    transfer(&|| member.stop.is_asked() || passed_limit().is_some()).map_err(|error| match passed_limit() {
        Some(limit) => error.context(format!("timed out after {limit:?}")),
        None => error,
    })
}
