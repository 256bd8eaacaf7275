//! Hands a member's files over: to the server, which keeps them with the job, or to the URIs that the job names.

use std::fs::File;
use std::path::{Path, PathBuf};

use anagrammer_proto::files::{FileEntry, hash_of, inside};
use anagrammer_proto::kind::OUTPUT_FOLDER;
use anagrammer_proto::location::{Location, is_uri};
use anagrammer_proto::placeholders::expand;
use anagrammer_transfer::tree::Tree;
use anagrammer_transfer::{Parcel, archive};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::Running;
use super::inputs::Folder;
use super::workspace::Workspace;

/// The list travels with the result.
const MAX_RETURNED_FILES: usize = 10_000;
const MAX_PREVIEWS: usize = 200;

/// Only a member that `succeeded` delivers, and it must have left each file that is named outright.
pub fn hand_over(
    member: &Running,
    folder: &Folder,
    workspace: &Workspace,
    succeeded: bool,
) -> anyhow::Result<Vec<FileEntry>> {
    let spec = member.spec;
    let root = if spec.kind.is_some() { workspace.file(OUTPUT_FOLDER) } else { folder.path.clone() };
    if spec.kind.is_some() && !succeeded {
        return Ok(Vec::new());
    }
    let takes_all = spec.outputs.is_empty() && (spec.cwd.is_none() || spec.kind.is_some());
    let mut returned = Vec::from_iter(takes_all.then(|| root.clone()));
    returned.extend(
        spec.kind.iter().flat_map(|kind| &kind.previews).flat_map(|pattern| matches(&root, pattern)).take(MAX_PREVIEWS),
    );
    for (number, template) in spec.outputs.iter().enumerate() {
        let output = member.expand(template);
        if is_uri(&output) {
            let target: Location = output.parse().map_err(anyhow::Error::msg)?;
            let name = if spec.kind.is_some() { String::new() } else { output_name(&target, &output) };
            if succeeded {
                let source = root.join(os_text::path(&name));
                ensure!(source.exists(), "the job left no file {name}");
                let parcel = if source.is_file() {
                    Parcel::File(source)
                } else {
                    Parcel::Folder(new_files(folder, &source, [source.clone()])?)
                };
                deliver(member, parcel, &target, number, workspace.path())?;
            }
            continue;
        }
        let name = inside(&output).map_err(anyhow::Error::msg)?;
        if template.contains(['*', '?']) {
            // Only the template has wildcards; those in the item are text.
            returned.extend(matches(
                &root,
                &if spec.has_items { expand(template, &glob::Pattern::escape(&member.work.item)) } else { name },
            ));
        } else if root.join(os_text::path(&name)).exists() {
            returned.push(root.join(os_text::path(&name)));
        } else {
            ensure!(!succeeded, "the job left no file {name}");
        }
    }
    let files = new_files(folder, &root, returned)?;
    ensure!(
        spec.leaves_outputs || files.len() <= MAX_RETURNED_FILES,
        "the job left more than {MAX_RETURNED_FILES} files; narrow them with --out, or give it a URI"
    );
    anagrammer_transfer::overlapped(&Vec::from_iter(files), |(name, path)| upload(member, name.clone(), path))
}

/// The file or folder that a command's target stands for. A final slash stands for all that is new.
fn output_name(target: &Location, uri: &str) -> String {
    match target {
        _ if uri.ends_with('/') => String::new(),
        Location::Jar(_, entry) => entry.clone(),
        other => other.name(),
    }
}

fn matches(root: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(&root.to_string_lossy()))).into_iter().flatten().flatten()
}

/// Those at or below `starts`, by their names under `root`.
fn new_files(folder: &Folder, root: &Path, starts: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<Tree> {
    let mut files = Tree::new();
    for found in starts.into_iter().flat_map(WalkDir::new) {
        let found = found?;
        if !found.file_type().is_dir() && folder.is_new(found.path()) {
            files.insert(os_text::encode(found.path().strip_prefix(root)?), found.into_path());
        }
    }
    Ok(files)
}

fn upload(Running { work, spec, server, stop, .. }: &Running, name: String, path: &Path) -> anyhow::Result<FileEntry> {
    let entry = FileEntry::describe(path, name.clone()).with_context(|| format!("cannot read {name}"))?;
    if spec.leaves_outputs {
        return Ok(entry);
    }
    let url = format!("/executor/jobs/{}/blobs/{}", work.member.0, entry.blob.as_deref().unwrap_or_default());
    server.insist(stop, |rest| rest.request("PUT", &url, File::open(path)?))?;
    Ok(entry)
}

/// A `file:` target is on the server's machine, so from any other it goes through the server.
fn deliver(member: &Running, parcel: Parcel, target: &Location, number: usize, scratch: &Path) -> anyhow::Result<()> {
    let Running { work, spec, server, stop } = member;
    if spec.local || target.path().is_none() {
        return parcel.deliver(target, spec.replaces(), scratch, &|| stop.is_asked());
    }
    let drafts = tempfile::tempdir_in(scratch)?;
    let (file, form) = match parcel.wrap_for(target, drafts.path())? {
        Parcel::File(file) => (file, "file"),
        Parcel::Entries(zip) => (zip, "entries"),
        Parcel::Folder(files) => {
            let zip = drafts.path().join("folder.zip");
            archive::pack(&files, &zip, false).map(|()| (zip, "folder"))?
        }
    };
    let url =
        format!("/executor/jobs/{}/targets/{}/{number}/{}?form={form}", work.member.0, work.member.1, hash_of(&file)?);
    let sent = server.insist(stop, |rest| rest.request("PUT", &url, File::open(&file)?));
    sent.map(drop).with_context(|| format!("cannot write {}", target.container()))
}
