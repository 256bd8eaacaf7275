//! Makes the folder in which a member runs, with its input files.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::kind::{SHIPPED_FOLDER, shipped_name};
use anagrammer_spec::location::{Location, inside, is_uri};
use anagrammer_spec::placeholders::has_wildcard;
use anagrammer_transfer::files::{OnDisk, copy_checked, receive};
use anagrammer_transfer::{AwsVariables, Fetcher, backup, tree};
use anagrammer_unix::os_text;
use anyhow::{Context, Error, ensure};

use super::capture::Capture;
use super::context::MemberContext;
use super::includes::{self, Inputs};
use super::setup;
use super::snapshot::{Entry, Hashes, Snapshot};
use super::workspace::Workspace;

/// The folder in which a member runs: the submitter's, or a fresh one in the workspace.
pub struct Folder {
    pub path: PathBuf,
    /// What a command's fresh folder held when it started.
    pub snapshot: Snapshot,
    /// No file that the member writes is older than this.
    pub staged: SystemTime,
    /// The paths of the member's inputs, among which `{in}` finds what its patterns match.
    pub given: Vec<String>,
}

impl Folder {
    /// Puts the member's inputs in place, and makes the folders that its outputs go into. If the job's set-up is due,
    /// it runs, and prints to `output`.
    pub fn stage(
        member: MemberContext,
        workspace: &mut Workspace,
        output: &mut [Capture; 2],
    ) -> anyhow::Result<Folder> {
        let spec = member.spec;
        let path = spec.cwd.as_deref().map_or_else(|| workspace.fresh_folder(spec.umask), os_text::path);
        let mut folder =
            Folder { snapshot: Snapshot::empty(&path), path, staged: SystemTime::now(), given: Vec::new() };
        if spec.inputs.is_empty() && spec.outputs.is_empty() && spec.setup.is_none() {
            return Ok(folder);
        }
        let mut own = Inputs::default();
        if spec.cwd.is_some() {
            if !spec.inputs.is_empty() {
                folder.fetch_earlier_outputs(member)?;
            }
            setup::provide_in_place(member, &folder.path, output)?;
            folder.staged = SystemTime::now();
        } else if !spec.inputs.is_empty() || spec.setup.is_some() {
            workspace.mark_dirty();
            own = list_inputs(member)?;
            folder.add_includes(member, &own.take_includes(member), workspace, output)?;
        }
        let hashes = folder.fetch_inputs(member, &own, workspace)?;
        folder.make_output_folders(member)?;
        if spec.kind.is_none() && spec.cwd.is_none() && !(own.is_empty() && spec.outputs.is_empty()) {
            folder.snapshot.add_inputs(hashes)?;
        }
        Ok(folder)
    }

    fn add_includes(
        &mut self,
        member: MemberContext,
        includes: &Inputs,
        workspace: &mut Workspace,
        output: &mut [Capture; 2],
    ) -> anyhow::Result<()> {
        if includes.is_empty() && setup::of(member).is_none() {
            return Ok(());
        }
        let fetch = || self.fetch_inputs(member, includes, workspace);
        let base = includes::stage(member, &self.path, includes, fetch, output)?;
        self.snapshot = base.snapshot.clone();
        if base.is_worth_keeping() {
            workspace.set_base(base);
        }
        Ok(())
    }

    /// For `--out a/b`, the job may count on the folder `a`, which exists where it was submitted.
    fn make_output_folders(&self, member: MemberContext) -> anyhow::Result<()> {
        // A working folder that is missing is reported when the member starts.
        if !self.path.is_dir() {
            return Ok(());
        }
        let expand = |template| std::iter::repeat(template).zip(member.expand(template));
        for (template, output) in member.spec.outputs.iter().map(String::as_str).flat_map(expand) {
            let Some((parent, _)) = output.rsplit_once('/') else { continue };
            if is_uri(&output) || (has_wildcard(template) && has_wildcard(parent)) {
                continue;
            }
            if !member.spec.leaves_outputs {
                inside(parent).map_err(Error::msg)?;
            }
            fs::create_dir_all(self.path.join(os_text::path(parent)))
                .with_context(|| format!("cannot make the folder {parent}"))?;
        }
        Ok(())
    }

    /// In the submitter's own folder all inputs are in place, but for those that an earlier job has left on the server.
    fn fetch_earlier_outputs(&self, member: MemberContext) -> anyhow::Result<()> {
        let inputs = member.spec.inputs.iter().flat_map(|template| member.expand(template));
        let paths = Vec::from_iter(inputs.filter(|path| inside(path).is_ok()));
        let entries = list(member, "inputs?optional=true", &paths)?;
        if !self.path.is_dir() {
            return Ok(());
        }
        for entry in entries {
            let target = entry.prepare(&self.path)?;
            // Other members may want the same file. A file system without locks risks only a spare backup.
            let folder = File::open(target.parent().unwrap_or(&self.path))?;
            _ = folder.lock();
            if entry.is_at(&target) {
                continue;
            }
            if target.symlink_metadata().is_ok() {
                member.log_backup(&backup::keep(&target)?);
                _ = fs::remove_file(&target);
            }
            if let Some(link) = &entry.link {
                symlink(os_text::path(link), &target)?;
            } else if let Some(blob) = &entry.blob {
                download(member, blob, |mut content| receive(&mut content, blob, &target, entry.permissions()))?;
            }
        }
        Ok(())
    }

    /// Puts inputs into a fresh folder. Returns the files' hashes by their paths, as far as they are known.
    fn fetch_inputs(&self, member: MemberContext, inputs: &Inputs, workspace: &Workspace) -> anyhow::Result<Hashes> {
        let spec = member.spec;
        let locations = &inputs.locations;
        let entries = self.fetch_from_server(member, &inputs.entries, workspace.path())?;
        let root = if spec.local { "/".into() } else { workspace.file(SHIPPED_FOLDER) };
        member.with_timeout(|is_stopped| {
            let occasion = spec.submitted.unwrap_or_default();
            let aws = if locations.is_empty() { AwsVariables::default() } else { AwsVariables::of(&spec.env) };
            let fetcher = Fetcher { cache: member.cache, root, occasion, aws: &aws, is_stopped };
            locations.iter().try_for_each(|location| self.fetch_uri(location, &fetcher))
        })?;
        // Links come last, so that nothing is written through one.
        for (target, entry) in entries.iter().rev() {
            if let Some(link) = &entry.link {
                symlink(os_text::path(link), target).with_context(|| format!("cannot make {}", target.display()))?;
            }
        }
        // What a URI brought may have taken a file's place.
        if !locations.is_empty() {
            return Ok(Hashes::new());
        }
        Ok(entries.into_iter().filter_map(|(target, entry)| Some((target, entry.blob?))).collect())
    }

    /// Fetches the files and folders that were submitted with the job. Returns all entries, by where they go.
    fn fetch_from_server(
        &self,
        member: MemberContext,
        listed: &[FileEntry],
        workspace: &Path,
    ) -> anyhow::Result<BTreeMap<PathBuf, FileEntry>> {
        let mut entries = BTreeMap::new();
        for entry in listed {
            let is_link = |name| matches!(self.snapshot.entries.get(name), Some(Entry::Link { .. }));
            ensure!(!tree::folders_above(&entry.path).any(is_link), "{} is below a link", entry.path);
            let target = entry.prepare(if entry.path.starts_with(SHIPPED_FOLDER) { workspace } else { &self.path })?;
            if !entry.is_folder() && !self.snapshot.entries.is_empty() {
                // It takes the place of what an include or the set-up has put there.
                _ = fs::remove_file(&target);
            }
            entries.insert(target, entry.clone());
        }
        for (target, entry) in &entries {
            let Some(blob) = &entry.blob else { continue };
            let fetch = |target: &Path| {
                download(member, blob, |mut content| copy_checked(&mut content, blob, &mut File::create(target)?))
            };
            let copied = member.cache.copy(blob, target, &|| member.stop.is_asked(), fetch);
            copied.with_context(|| format!("cannot fetch {}", entry.path.trim_start_matches(SHIPPED_FOLDER)))?;
            // A kind's tools may copy a file with its mode, and then write to the copy.
            let writable = if member.spec.kind.is_some() { 0o200 } else { 0 };
            fs::set_permissions(target, Permissions::from_mode(entry.permissions().mode() | writable))?;
        }
        Ok(entries)
    }

    /// A file or folder arrives under its own name, and an archive's entries under theirs.
    fn fetch_uri(&self, location: &Location, fetcher: &Fetcher) -> anyhow::Result<()> {
        let found = fetcher.fetch(location, &self.path)?;
        // The fetcher leaves a file of this machine where it is.
        if let Location::Path(_) = location {
            for (name, source) in tree::walk(&os_text::encode(found.file_name().unwrap_or_default()), &found)? {
                let target = self.path.join(os_text::path(&name));
                if source.is_dir() { fs::create_dir_all(target)? } else { _ = fs::copy(source, target)? }
            }
        }
        Ok(())
    }
}

/// All that a member in a fresh folder is given.
fn list_inputs(member: MemberContext) -> anyhow::Result<Inputs> {
    let spec = member.spec;
    let mut paths = Vec::new();
    let mut locations = Vec::<Location>::new();
    for input in spec.inputs.iter().flat_map(|template| member.expand(template)) {
        if is_uri(&input) { locations.push(input.parse().map_err(Error::msg)?) } else { paths.push(input) }
    }
    if !spec.local {
        paths.extend(locations.iter().filter_map(Location::path).map(shipped_name));
    }
    let entries = if paths.is_empty() { Vec::new() } else { list(member, "inputs", &paths)? };
    Ok(Inputs { entries, locations })
}

/// Asks the server which files, folders and links these paths stand for.
fn list(member: MemberContext, route: &str, paths: &[String]) -> anyhow::Result<Vec<FileEntry>> {
    member.server.request(member.stop, |rest| rest.send("POST", &member.route(route), &paths))
}

/// Gives the content with this hash to `save`, and again from its start if the connection breaks.
fn download(member: MemberContext, blob: &str, save: impl Fn(&mut dyn Read) -> io::Result<()>) -> anyhow::Result<()> {
    member.server.request(member.stop, |rest| {
        let mut content = rest.request("GET", &member.route(&format!("blobs/{blob}")), ())?;
        save(&mut content).map_err(|error| rest.while_receiving(error))
    })
}
