//! Hands a member's files over: to the server, which keeps them with the job, or to the URIs that the job names.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::Member;
use anagrammer_spec::kind::OUTPUT_FOLDER;
use anagrammer_spec::location::inside;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::placeholders::{expand, has_placeholder, has_wildcard};
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::files::hash_of;
use anagrammer_transfer::tree::matches;
use anagrammer_transfer::{Artifact, Terms, archive, overlapped};
use anagrammer_unix::{os_text, say};
use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::Running;
use super::gather::Selection;
use super::given::{Given, change_time};
use super::inputs::{Folder, within_timeout};
use super::workspace::Workspace;

/// The list travels with the result.
const MAX_RETURNED_FILES: usize = 10_000;
const MAX_ENTRIES_SEARCHED: usize = 200;
const MAX_PREVIEWS: usize = 200;
/// How far the clock that stamps files may lag behind.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// Only a member that `succeeded` delivers, and it must have left each file that is named outright.
pub fn hand_over(
    member: &Running,
    folder: &Folder,
    workspace: &Workspace,
    succeeded: bool,
) -> anyhow::Result<Vec<FileEntry>> {
    let spec = member.spec;
    let takes_all = spec.outputs.is_empty() && (spec.cwd.is_none() || spec.kind.is_some());
    if spec.kind.is_some() && !succeeded || spec.outputs.is_empty() && !takes_all {
        return Ok(Vec::new());
    }
    let root = if spec.kind.is_some() { workspace.file(OUTPUT_FOLDER) } else { folder.path.clone() };
    let mut returned = Selection { is_for_submitter: true, ..selection(member, &root, &folder.given, workspace) };
    returned.starts.extend(takes_all.then(|| root.clone()));
    let previews = spec.kind.iter().flat_map(|kind| &kind.previews).flat_map(|pattern| matches(&root, pattern));
    returned.starts.extend(previews.take(MAX_PREVIEWS));
    let mut uris = Vec::new();
    for (number, template) in spec.outputs.iter().enumerate() {
        let output = member.expand(template);
        if is_uri(&output) {
            uris.extend(succeeded.then_some((number, output)));
            continue;
        }
        let name = if spec.leaves_outputs { output } else { inside(&output).map_err(anyhow::Error::msg)? };
        let path = root.join(os_text::path(&name));
        if has_wildcard(template) {
            let pattern =
                if spec.has_items { expand(template, &glob::Pattern::escape(&member.work.item)) } else { name };
            let is_crowded =
                |folder: &Path| folder.read_dir().is_ok_and(|mut all| all.nth(MAX_ENTRIES_SEARCHED).is_some());
            let is_shared = spec.leaves_outputs && spec.has_items && !has_placeholder(template);
            if !(is_shared && path.parent().is_some_and(is_crowded)) {
                returned.starts.extend(matches(&root, &pattern));
            }
        } else if let Ok(found) = path.symlink_metadata() {
            let can_travel = found.is_file() || found.is_dir() || found.is_symlink();
            ensure!(can_travel || spec.leaves_outputs || !succeeded, "{name} is not a file, a folder or a link");
            returned.starts.insert(path.clone());
            returned.named.extend((path != root).then_some(path));
        } else {
            ensure!(!succeeded, "the job left no file {name}");
        }
    }
    for (number, uri) in uris {
        deliver(member, &root, &folder.given, workspace, number, &uri)?;
    }
    if spec.leaves_outputs && spec.kind.is_none() {
        // `run` itself keeps track of a folder that is too large for each member to look through.
        let most = if spec.has_items { MAX_ENTRIES_SEARCHED } else { MAX_RETURNED_FILES };
        let own = changed_in_place(&returned, folder.staged, most);
        return Ok(own.into_iter().filter_map(|(name, path)| FileEntry::describe(&path, name).ok()).collect());
    }
    if spec.local && spec.cwd.is_some() && spec.has_items && spec.kind.is_none() {
        let own = changed_in_place(&returned, folder.staged, usize::MAX);
        ensure!(own.len() <= MAX_RETURNED_FILES, "the job changed more than {MAX_RETURNED_FILES} files under --out");
        // One that changes or goes as it is sent is another member's.
        let send = |(name, path): &(&String, &PathBuf)| match upload(member, name, path) {
            Err(_) if !returned.named.contains(*path) => Ok(None),
            sent => sent.map(Some),
        };
        return Ok(overlapped(&Vec::from_iter(&own), send)?.into_iter().flatten().collect());
    }
    let gathered = returned.gather()?;
    ensure!(
        gathered.files.len() <= MAX_RETURNED_FILES,
        "the job left more than {MAX_RETURNED_FILES} files; narrow them with --out, or give it a URI"
    );
    overlapped(&Vec::from_iter(&gathered.files), |(name, path)| {
        let given = folder.given.hash_at(&root.join(os_text::path(name))).map(String::from);
        Ok(FileEntry { given, ..upload(member, name, path)? })
    })
}

/// Of nothing yet.
fn selection<'a>(member: &Running, root: &'a Path, given: &'a Given, workspace: &'a Workspace) -> Selection<'a> {
    Selection {
        root,
        starts: HashSet::new(),
        named: HashSet::new(),
        given,
        is_for_submitter: false,
        keeps_links: true,
        umask: member.spec.umask.unwrap_or(0o022),
        scratch: workspace.path(),
    }
}

/// A member's outputs in the submitter's folder, by name.
///
/// Other members are at work there too. So of a folder or a pattern it gives only what has changed since this
/// member began, and nothing if there are more than `most` entries to look at.
fn changed_in_place(selection: &Selection, began: SystemTime, most: usize) -> BTreeMap<String, PathBuf> {
    let since = (began - FILE_CLOCK_LAG).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let since = (since.as_secs() as i64, i64::from(since.subsec_nanos()));
    let found = selection.starts.iter().flat_map(WalkDir::new).flatten().filter(|found| !found.file_type().is_dir());
    let mut found = Vec::from_iter(found.take(most.saturating_add(1)).map(walkdir::DirEntry::into_path));
    let has_changed = |path: &PathBuf| path.metadata().is_ok_and(|file| change_time(&file) >= since);
    let is_searched = found.len() <= most;
    found.retain(|path| is_searched && has_changed(path));
    let paths = selection.named.iter().cloned().chain(found).filter(|path| path.is_file() || path.is_dir());
    let name = |path: &PathBuf| os_text::encode(path.strip_prefix(selection.root).unwrap_or(path));
    paths.map(|path| (name(&path), path)).collect()
}

fn upload(member: &Running, name: &str, path: &Path) -> anyhow::Result<FileEntry> {
    let entry = FileEntry::describe_unfollowed(path, name.into()).with_context(|| format!("cannot read {name}"))?;
    if let Some(blob) = &entry.blob {
        let url = format!("/executor/jobs/{}/blobs/{blob}", member.work.member.job);
        let sent = member.server.insist(member.stop, |rest| rest.upload(&url, path));
        sent.with_context(|| format!("cannot send {name}"))?;
    }
    Ok(entry)
}

/// Delivers the job's output with this `number`, which is `uri`.
fn deliver(
    member: &Running,
    root: &Path,
    given: &Given,
    workspace: &Workspace,
    number: usize,
    uri: &str,
) -> anyhow::Result<()> {
    let spec = member.spec;
    let target: Location = uri.parse().map_err(anyhow::Error::msg)?;
    let name = if spec.kind.is_some() { String::new() } else { output_name(&target, uri) };
    let source = root.join(os_text::path(&name));
    ensure!(source.exists(), "the job left no file {name}");
    ensure!(source.is_file() || source.is_dir(), "{name} is not a file or a folder");
    let gathered;
    let artifact = if source.is_file() {
        Artifact::File(source)
    } else {
        // A folder that is named goes whole, with what the member was given in it.
        let source = if name.is_empty() { root.into() } else { source.canonicalize()? };
        let nothing = Given::default();
        let mut selection = selection(member, &source, if name.is_empty() { given } else { &nothing }, workspace);
        selection.starts.insert(source.clone());
        selection.named.extend((!name.is_empty()).then(|| source.clone()));
        selection.keeps_links = !Artifact::is_zipped_for(&target);
        gathered = selection.gather()?;
        Artifact::Folder(gathered.files.clone())
    };
    // A `file:` target is on the server's machine, so from any other it goes through the server.
    if !spec.local && target.path().is_some() {
        let sent = send_to_server(member, artifact, &target, number, workspace.path());
        return sent.with_context(|| format!("cannot write {}", target.container()));
    }
    let was_given = |blob: &str| given.includes(blob);
    let terms = Terms::of(spec, uri, &was_given);
    let notices =
        within_timeout(member, |is_stopped| artifact.deliver_on(terms, &target, workspace.path(), is_stopped))?;
    notices.iter().for_each(|notice| say!("{notice}"));
    Ok(())
}

/// The file or folder that a command's target stands for. A final slash stands for all that is new.
fn output_name(target: &Location, uri: &str) -> String {
    match target {
        _ if uri.ends_with('/') => String::new(),
        Location::Jar(_, entry) => entry.clone(),
        other => other.name(),
    }
}

fn send_to_server(
    member: &Running,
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
    let Member { job, index } = member.work.member;
    let blob = hash_of(&file)?;
    let mode = file.metadata()?.mode() & 0o777;
    let url = format!("/executor/jobs/{job}/targets/{index}/{number}/{blob}?form={form}&mode={mode}");
    member.server.insist(member.stop, |rest| rest.upload(&url, &file)).map(drop)
}
