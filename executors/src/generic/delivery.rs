//! Delivers a member's outputs to the URIs that its job names.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anagrammer_spec::location::{Location, is_uri};
use anagrammer_transfer::files::hash_of;
use anagrammer_transfer::{Artifact, WriteOptions, archive};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

use super::context::MemberContext;
use super::gather::{Gathered, Selection};
use super::snapshot::Snapshot;

/// Delivers each output that is a URI. The member's files are in `root`, and drafts go under `scratch`.
pub fn deliver_all(member: MemberContext, root: &Path, snapshot: &Snapshot, scratch: &Path) -> anyhow::Result<()> {
    let delivery = Delivery { member, root, snapshot, scratch };
    for (number, template) in member.spec.outputs.iter().enumerate() {
        let output = member.expand(template);
        if is_uri(&output) {
            delivery.deliver(number, &output)?;
        }
    }
    Ok(())
}

struct Delivery<'a> {
    member: MemberContext<'a>,
    root: &'a Path,
    snapshot: &'a Snapshot,
    scratch: &'a Path,
}

impl Delivery<'_> {
    /// `number` is the URI's place among the job's outputs.
    fn deliver(&self, number: usize, uri: &str) -> anyhow::Result<()> {
        let spec = self.member.spec;
        let target: Location = uri.parse().map_err(anyhow::Error::msg)?;
        // The empty name stands for all that is new.
        let name = match &target {
            _ if spec.kind.is_some() || uri.ends_with('/') => String::new(),
            Location::Jar(_, entry) => entry.clone(),
            other => other.name(),
        };
        let source = self.root.join(os_text::path(&name));
        ensure!(source.exists(), "the job left no file {name}");
        ensure!(source.is_file() || source.is_dir(), "{name} is not a file or a folder");
        let gathered;
        let artifact = if source.is_file() {
            Artifact::File(source)
        } else {
            gathered = self.gather(&name, &target)?;
            Artifact::Folder(gathered.files.clone())
        };
        // A `file:` target is on the server's machine, so from any other it goes through the server.
        if !spec.local && target.path().is_some() {
            let sent = self.send_through_server(artifact, &target, number);
            return sent.with_context(|| format!("cannot write {}", target.container()));
        }
        let was_given = |blob: &str| self.snapshot.contains(blob);
        let options = WriteOptions::of(spec, uri, &was_given);
        let backups =
            self.member.with_timeout(|is_stopped| artifact.deliver_with(options, &target, self.scratch, is_stopped))?;
        backups.iter().for_each(|backup| self.member.log_backup(backup));
        Ok(())
    }

    /// Collects the folder `name`, or with the empty name all that is new.
    fn gather(&self, name: &str, target: &Location) -> anyhow::Result<Gathered> {
        let is_named = !name.is_empty();
        let folder = if is_named { self.root.join(os_text::path(name)).canonicalize()? } else { self.root.into() };
        // A folder that is named goes whole, with what the member was given in it.
        let snapshot = if is_named { &Snapshot::default() } else { self.snapshot };
        let mut selection = Selection::new(&folder, snapshot, self.member.spec.umask, self.scratch);
        selection.keeps_links = !Artifact::is_zipped_for(target);
        selection.starts.insert(folder.clone());
        if is_named {
            selection.named.insert(folder.clone());
        }
        selection.gather()
    }

    fn send_through_server(&self, artifact: Artifact, target: &Location, number: usize) -> anyhow::Result<()> {
        let drafts = tempfile::tempdir_in(self.scratch)?;
        let (file, form) = match artifact.wrap_for(target, drafts.path(), self.member.spec.umask)? {
            Artifact::File(file) => (file, "file"),
            Artifact::Entries(zip) => (zip, "entries"),
            Artifact::Folder(files) => {
                let zip = drafts.path().join("folder.zip");
                archive::pack_exactly(&files, &zip)?;
                (zip, "folder")
            }
        };
        let index = self.member.work.member.index;
        let blob = hash_of(&file)?;
        let mode = file.metadata()?.mode() & 0o777;
        self.member.upload(&format!("targets/{index}/{number}/{blob}?form={form}&mode={mode}"), &file)
    }
}
