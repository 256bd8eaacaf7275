//! Finds a member's output files, and sends them to the server, which keeps them with the job.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::FileEntry;
use anagrammer_spec::kind::OUTPUT_FOLDER;
use anagrammer_spec::location::{inside, is_uri};
use anagrammer_spec::placeholders::{Placeholders, has_wildcard};
use anagrammer_transfer::bundle::LARGEST_CONTENT_BYTES;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::stamp::changed_at;
use anagrammer_transfer::tree::{self, Tree};
use anagrammer_unix::os_text;
use anyhow::ensure;
use walkdir::WalkDir;

use super::context::MemberContext;
use super::delivery;
use super::downloads::keep_own_inputs;
use super::gather::Selection;
use super::inputs::Folder;
use super::sending::{self, Returned};
use super::workspace::Workspace;

/// The list travels with the result, so it must be bounded.
const MAX_RETURNED_FILES: usize = 10_000;
/// How much of a folder that an array's members share each of them looks through.
const MAX_ENTRIES_SEARCHED: usize = 200;
/// Of a member that returns more, only the large files go into the host's cache.
const MAX_SMALL_FILES_KEPT: usize = 64;
const MAX_PREVIEWS: usize = 5000;
/// How far the clock that stamps files may lag behind.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(20);

/// Sends the member's outputs where they belong, and returns the list that goes into its result.
///
/// Only a member that `succeeded` delivers to URIs, and it must have left each file that the job names outright.
pub fn send(
    member: MemberContext,
    folder: &Folder,
    workspace: &Workspace,
    succeeded: bool,
) -> anyhow::Result<Returned> {
    let spec = member.spec;
    let is_command = spec.kind.is_none();
    let has_outputs = if is_command { spec.cwd.is_none() || !spec.outputs.is_empty() } else { succeeded };
    if !has_outputs {
        return Ok(Returned::default());
    }
    let root = if is_command { folder.path.clone() } else { workspace.file(OUTPUT_FOLDER) };
    let mut selection = Selection::new(&root, &folder.snapshot, spec.umask, workspace.path());
    select(member, &mut selection, succeeded)?;
    if succeeded {
        delivery::deliver_all(member, &selection)?;
    }
    if is_command && spec.leaves_outputs {
        describe_in_place(member, &selection, folder.staged)
    } else if is_command && spec.local && spec.cwd.is_some() && spec.has_items {
        upload_from_shared_folder(member, &selection, folder.staged)
    } else {
        upload_all(member, &selection, succeeded)
    }
}

/// Selects what the job's outputs name, apart from URIs. A job that names none returns all that is new.
fn select(member: MemberContext, selection: &mut Selection, succeeded: bool) -> anyhow::Result<()> {
    let spec = member.spec;
    let root = selection.root;
    selection.is_for_submitter = true;
    if spec.outputs.is_empty() {
        selection.starts.insert(root.into());
    }
    for pattern in spec.kind.iter().flat_map(|kind| &kind.previews).flat_map(|patterns| patterns.split(' ')) {
        selection.starts.extend(tree::matches(root, pattern).into_iter().take(MAX_PREVIEWS));
    }
    let placeholders = Placeholders::of(spec);
    let expand = |template| std::iter::repeat(template).zip(member.expand(template).into_iter().enumerate());
    for (template, (number, output)) in spec.outputs.iter().map(String::as_str).flat_map(expand) {
        if is_uri(&output) {
            continue;
        }
        let name = if spec.leaves_outputs { output } else { inside(&output).map_err(anyhow::Error::msg)? };
        let path = root.join(os_text::path(&name));
        if has_wildcard(template) {
            let is_shared = spec.leaves_outputs && !spec.is_step && spec.has_items && !placeholders.are_in(template);
            if is_shared && path.parent().is_some_and(is_too_large_to_search) {
                continue;
            }
            // Wildcards in the item are text.
            let patterns = || placeholders.expand_pattern(template, &member.work.item);
            let pattern = if spec.has_items { patterns().swap_remove(number) } else { name };
            selection.starts.extend(tree::matches(root, &pattern));
        } else if let Ok(found) = path.symlink_metadata() {
            let can_travel = found.is_file() || found.is_dir() || found.is_symlink();
            ensure!(can_travel || spec.leaves_outputs || !succeeded, "{name} is not a file, a folder or a link");
            selection.starts.insert(path.clone());
            if path != root {
                selection.named.insert(path);
            }
        } else {
            ensure!(!succeeded, "the job left no file {name}");
        }
    }
    Ok(())
}

fn is_too_large_to_search(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.nth(MAX_ENTRIES_SEARCHED).is_some())
}

/// For outputs that stay in the submitter's folder: lists them with their hashes, and sends nothing.
fn describe_in_place(member: MemberContext, selection: &Selection, began: SystemTime) -> anyhow::Result<Returned> {
    let changed = if member.spec.is_step {
        // The next step reads this list, so it must be whole.
        all_changed_since(selection, began)?
    } else {
        // `run` itself keeps track of a folder that is too large for each member to look through.
        changed_since(selection, began, if member.spec.has_items { MAX_ENTRIES_SEARCHED } else { MAX_RETURNED_FILES })
    };
    let files = changed.into_iter().filter_map(|(name, path)| FileEntry::describe(&path, name).ok()).collect();
    Ok(Returned { files, contents: None })
}

fn all_changed_since(selection: &Selection, began: SystemTime) -> anyhow::Result<Tree> {
    let changed = changed_since(selection, began, usize::MAX);
    ensure!(changed.len() <= MAX_RETURNED_FILES, "the job changed more than {MAX_RETURNED_FILES} files under --out");
    Ok(changed)
}

/// For a folder in which the job's other members are at work too. A file that changes as it is sent is one of theirs.
fn upload_from_shared_folder(
    member: MemberContext,
    selection: &Selection,
    began: SystemTime,
) -> anyhow::Result<Returned> {
    sending::send(member, &all_changed_since(selection, began)?, |path| !selection.named.contains(path))
}

fn upload_all(member: MemberContext, selection: &Selection, succeeded: bool) -> anyhow::Result<Returned> {
    let gathered = selection.gather()?;
    ensure!(
        gathered.files.len() <= MAX_RETURNED_FILES,
        "the job left more than {MAX_RETURNED_FILES} files; narrow them with --out, or give it a URI"
    );
    let mut returned = sending::send(member, &gathered.files, |_| false)?;
    for file in &mut returned.files {
        file.given = selection.snapshot.hash_at(&selection.root.join(os_text::path(&file.path))).map(String::from);
    }
    if succeeded && member.spec.is_step && member.spec.cwd.is_none() {
        keep_for_next_step(member, selection.root, &returned.files);
    }
    keep_own_inputs(member, selection.snapshot);
    Ok(returned)
}

/// Puts outputs from a fresh folder into the host's cache, so that a step that runs here next need not fetch them.
fn keep_for_next_step(member: MemberContext, root: &Path, files: &[FileEntry]) {
    let Ok(root) = root.canonicalize() else { return };
    for file in files {
        let path = root.join(os_text::path(&file.path));
        // What is reached through a link may be one of the host's own files.
        if let Some(blob) = &file.blob
            && path
                .metadata()
                .is_ok_and(|found| files.len() <= MAX_SMALL_FILES_KEPT || found.len() > LARGEST_CONTENT_BYTES)
            && path.canonicalize().is_ok_and(|real| real == path)
        {
            member.cache.adopt(blob, &path);
        }
    }
}

/// A member's outputs in a folder that it shares, by name.
///
/// These are the files that are named outright, and of a folder or a pattern what has changed since the member
/// `began`. If there are more than `limit` entries to look at, only the former count.
fn changed_since(selection: &Selection, began: SystemTime, limit: usize) -> Tree {
    let entries = selection.starts.iter().flat_map(WalkDir::new).flatten().filter(|found| !found.file_type().is_dir());
    let mut paths = Vec::from_iter(entries.take(limit.saturating_add(1)).map(walkdir::DirEntry::into_path));
    if paths.len() > limit {
        paths.clear();
    }
    paths.retain(|path| path.metadata().is_ok_and(|file| changed_at(&file) >= began - FILE_CLOCK_LAG));
    paths.extend(selection.named.iter().cloned());
    paths.retain(|path| path.is_file() || path.is_dir());
    let name = |path: &PathBuf| os_text::encode(path.strip_prefix(selection.root).unwrap_or(path));
    paths.into_iter().map(|path| (name(&path), path)).collect()
}
