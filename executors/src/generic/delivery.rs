//! Delivers a member's outputs to the URIs that its job names.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anagrammer_spec::location::{Location, is_uri};
use anagrammer_transfer::files::hash_of;
use anagrammer_transfer::{Artifact, AwsVariables, WriteOptions, archive};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};

use super::context::MemberContext;
use super::gather::Selection;
use super::snapshot::Snapshot;

/// Delivers each output that is a URI, from the folder of the member's `outputs`.
pub fn deliver_all(member: MemberContext, outputs: &Selection) -> anyhow::Result<()> {
    for (number, output) in member.spec.outputs.iter().flat_map(|template| member.expand(template)).enumerate() {
        if is_uri(&output) {
            deliver(member, outputs, number, &output)?;
        }
    }
    Ok(())
}

/// `number` is the URI's place among the job's outputs.
fn deliver(member: MemberContext, outputs: &Selection, number: usize, uri: &str) -> anyhow::Result<()> {
    let spec = member.spec;
    let Selection { root, snapshot, scratch, .. } = *outputs;
    let target: Location = uri.parse().map_err(anyhow::Error::msg)?;
    // The empty name stands for all that is new.
    let name = match &target {
        Location::S3(folder) if folder.is_folder() => String::new(),
        _ if spec.kind.is_some() || uri.ends_with('/') => String::new(),
        Location::Jar(_, entry) => entry.clone(),
        other => other.name(),
    };
    let source = root.join(os_text::path(&name));
    ensure!(source.exists(), "the job left no file {name}");
    ensure!(source.is_file() || source.is_dir(), "{name} is not a file or a folder");
    let gathered;
    let artifact = if source.is_file() {
        Artifact::File(source)
    } else {
        // A folder that is named goes whole, with what the member was given in it.
        let is_named = !name.is_empty();
        let folder = if is_named { source.canonicalize()? } else { root.into() };
        let left_out = if is_named { &Snapshot::default() } else { snapshot };
        let mut selection = Selection::new(&folder, left_out, spec.umask, scratch);
        selection.keeps_links = !Artifact::is_zipped_for(&target) && target.path().is_some();
        selection.starts.insert(folder.clone());
        selection.named.extend(is_named.then(|| folder.clone()));
        gathered = selection.gather()?;
        Artifact::Folder(gathered.files.clone())
    };
    // A `file:` target is on the server's machine, so from any other it goes through the server.
    if !spec.local && target.path().is_some() {
        let sent = send_through_server(member, artifact, &target, number, scratch);
        return sent.with_context(|| format!("cannot write {}", target.container()));
    }
    let was_given = |blob: &str| snapshot.contains(blob);
    let options = WriteOptions::of(spec, uri, &was_given);
    let aws = AwsVariables::of(&spec.env);
    let backups =
        member.with_timeout(|is_stopped| artifact.deliver_with(options, &target, scratch, &aws, is_stopped))?;
    backups.iter().for_each(|backup| member.log_backup(backup));
    Ok(())
}

fn send_through_server(
    member: MemberContext,
    artifact: Artifact,
    target: &Location,
    number: usize,
    scratch: &Path,
) -> anyhow::Result<()> {
    let drafts = tempfile::tempdir_in(scratch)?;
    let (file, form) = match artifact.wrap_for(target, drafts.path(), member.spec.umask)? {
        Artifact::File(file) => (file, "file"),
        Artifact::Entries(zip) => (zip, "entries"),
        Artifact::Folder(files) => {
            let zip = drafts.path().join("folder.zip");
            archive::pack_exactly(&files, &zip)?;
            (zip, "folder")
        }
    };
    let index = member.work.member.index;
    let blob = hash_of(&file)?;
    let mode = file.metadata()?.mode() & 0o777;
    member.upload(&format!("targets/{index}/{number}/{blob}?form={form}&mode={mode}"), &file)
}
