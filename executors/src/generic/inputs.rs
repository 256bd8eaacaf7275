//! Makes the folder in which a member runs, with its input files.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anagrammer_proto::files::{FileEntry, InputList};
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::SHIPPED_FOLDER;
use anagrammer_spec::location::{Location, inside, is_uri};
use anagrammer_transfer::files::{OnDisk, bring, receive, write_whole};
use anagrammer_transfer::{AwsVariables, Fetcher, tree};
use anagrammer_unix::os_text;
use anyhow::{Context, Error, ensure};

use super::capture::Capture;
use super::context::MemberContext;
use super::downloads::{Download, Downloads};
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
    /// What a fresh folder has been given from the store.
    pub stored: Vec<FileEntry>,
    /// From the list of the member's inputs.
    tickets: BTreeMap<String, String>,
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
        let mut folder = Folder {
            snapshot: Snapshot::empty(&path),
            path,
            staged: SystemTime::now(),
            given: Vec::new(),
            stored: Vec::new(),
            tickets: BTreeMap::new(),
        };
        if spec.inputs.is_empty() && spec.outputs.is_empty() && spec.setup.is_none() {
            return Ok(folder);
        }
        let mut own = Inputs::default();
        if spec.cwd.is_some() {
            if !spec.inputs.is_empty() {
                folder.fetch_earlier_outputs(member)?;
                folder.clear_inputs(member, &mut output[1])?;
            }
            setup::provide_in_place(member, &folder.path, output)?;
            folder.staged = SystemTime::now();
        } else if !spec.inputs.is_empty() || spec.setup.is_some() {
            workspace.mark_dirty();
            own = folder.list_inputs(member)?;
            folder.add_includes(member, &own.take_includes(member), workspace, output)?;
        }
        let hashes = folder.fetch_inputs(member, &own, workspace)?;
        folder.make_output_folders(member)?;
        if spec.kind.is_none() && spec.cwd.is_none() && !(own.is_empty() && spec.outputs.is_empty()) {
            folder.snapshot.add_inputs(hashes)?;
        }
        Ok(folder)
    }

    /// All that a member in a fresh folder is given.
    fn list_inputs(&mut self, member: MemberContext) -> anyhow::Result<Inputs> {
        let spec = member.spec;
        let (uris, paths): (Vec<_>, Vec<_>) =
            spec.inputs.iter().flat_map(|template| member.expand(template)).partition(|input| is_uri(input));
        let locations = uris.iter().map(|uri| uri.parse().map_err(Error::msg)).collect::<Result<Vec<Location>, _>>()?;
        let has_shipped_files = !spec.local && locations.iter().any(|location| location.path().is_some());
        let listed = if paths.is_empty() && !has_shipped_files { InputList::default() } else { list(member)? };
        if !spec.listed_inputs.is_empty() {
            self.given = listed.entries.iter().map(|entry| entry.marked_path().into()).collect();
        }
        self.tickets = listed.tickets;
        self.stored.clone_from(&listed.entries);
        Ok(Inputs { entries: listed.entries, locations })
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
            // Wildcards in an item are text, so only a slash after one of the template's own makes the folder a pattern.
            let from_wildcard = template.find(['*', '?']).map(|at| member.expand(&template[at..]));
            if is_uri(&output) || from_wildcard.is_some_and(|ends| ends.iter().any(|end| end.contains('/'))) {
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
    fn fetch_earlier_outputs(&mut self, member: MemberContext) -> anyhow::Result<()> {
        let InputList { entries, tickets, names, replacing } = list(member)?;
        self.given = names;
        if !self.path.is_dir() {
            return Ok(());
        }
        let mut missing = BTreeMap::new();
        for entry in &entries {
            let target = entry.prepare(&self.path)?;
            if !entry.is_at(&target) {
                missing.insert(entry.path.as_str(), (entry, target));
            }
        }
        let downloads = Downloads { member, tickets: &tickets };
        let put_in_place = |name: &str, content: Option<&[u8]>| {
            let (entry, target) = &missing[name];
            let write = |blob: &str| match content {
                Some(content) => Ok(write_whole(content, target, entry.permissions())?),
                None => downloads.stream(blob, |mut content| receive(&mut content, blob, target, entry.permissions())),
            };
            // A file that the user has edited since the job was submitted is kept in any case.
            let submitted = SystemTime::UNIX_EPOCH + (member.spec.submitted.unwrap_or_default() - Time(0));
            let is_older = target.symlink_metadata().and_then(|there| there.modified()).is_ok_and(|at| at <= submitted);
            let backup = bring(entry, target, is_older && replacing.contains(name), write)?;
            backup.inspect(|backup| member.log_backup(backup));
            anyhow::Ok(())
        };
        let files = missing.values().filter_map(|(entry, target)| Download::of(entry, target));
        downloads.each(&Vec::from_iter(files), |download, content| put_in_place(download.name, content))?;
        missing
            .values()
            .filter(|(entry, _)| entry.link.is_some())
            .try_for_each(|(link, _)| put_in_place(&link.path, None))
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
        let files = entries.iter().filter_map(|(target, entry)| Download::of(entry, target));
        Downloads { member, tickets: &self.tickets }.fill(files.collect())?;
        for (target, entry) in entries.iter().filter(|(_, entry)| entry.blob.is_some()) {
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

/// Asks the server which files, folders and links the member gets.
fn list(member: MemberContext) -> anyhow::Result<InputList> {
    member.server.request(member.stop, |rest| rest.get(&member.route(&format!("inputs/{}", member.work.member.index))))
}
