//! Reads a job's files from its submitter's folder, if that is on the server's machine.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;
use std::time::SystemTime;

use anagrammer_proto::api::JobView;
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_spec::inputs::{expand_inputs, is_pattern, with_own_files};
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};
use anagrammer_spec::location::{Location, normalized};
use anagrammer_spec::pattern::{Pattern, plain};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::files::{OnDisk, bring, receive};
use anagrammer_transfer::sources;
use anagrammer_transfer::tree::{self, Tree};
use anagrammer_unix::os_text;
use anyhow::Context;

use crate::core::Items;
use crate::server::member_inputs::{MemberInput, MemberInputs};
use crate::server::{ApiError, App, uploads};
use crate::store::{Content, Paths, Reader, Source};

/// A job's own files, by their paths in its folder.
type Entries = BTreeMap<String, Source>;

/// The job's own files as they are now: what was sent with the job, and over that what is on this machine's disk.
pub fn current_files(app: &App, reader: &Reader, id: JobId) -> Result<Vec<Source>, ApiError> {
    let job = reader.job(id)?;
    // As it was asked for, since a workload's steps inherit its includes. Its driver reads the rest in place.
    let mut spec = reader.job_spec(id)?.command().cloned().unwrap_or_default();
    spec.local |= spec.kind.as_ref().is_some_and(|kind| kind.is_workload);
    let sent = reader.inputs_at(id, &Paths::starting_with(""))?;
    let mut entries = Entries::from_iter(sent.into_iter().map(|source| (source.entry.path.clone(), source)));

    let origin = job.definition.origin.as_ref();
    if !origin.is_none_or(|origin| origin.account.is_on_machine_of(&app.setup.account)) {
        return Ok(entries.into_values().collect());
    }
    let folder = origin.map(|origin| os_text::path(&origin.folder));
    let sees_all = origin.is_some_and(|origin| origin.account == app.setup.account)
        && folder.as_ref().is_some_and(|folder| folder.is_dir());
    if let Some(folder) = folder.as_ref().filter(|_| sees_all) {
        bring_for_kind(app, reader, id, &spec, folder)?;
    }
    // Only the disk can tell what an earlier job has written there without declaring it.
    let may_have_new_files = MemberInputs::of_job(app, reader, id)?.follows_undeclared_writes()?;
    let mut new_matches = Vec::new();
    if let Some(folder) = spec.cwd.as_deref().map(os_text::path).or(folder).filter(|_| may_have_new_files) {
        new_matches = matches_in(&folder, &spec, &reader.items(id)?);
    }
    // A job with a folder of its own reads what is there.
    if spec.cwd.is_some() {
        if may_have_new_files {
            let name_only = |path| Source { entry: FileEntry { path, ..FileEntry::default() }, modified: None };
            return Ok(new_matches.into_iter().map(name_only).collect());
        }
        return Ok(entries.into_values().collect());
    }
    // What the other steps of a workflow make comes from the store. A copy of it on the disk may be stale.
    let takes_new_names = may_have_new_files || !(spec.is_step && reader.has_links(id)?);
    let mut roots = roots(app, &job, &spec, reader.items(id)?, &entries, new_matches)?;
    roots.retain(|name, _| takes_new_names || name.starts_with(SHIPPED_FOLDER) || entries.contains_key(name));
    let mut on_disk = Tree::new();
    for (name, root) in &roots {
        match readable_tree(name, root) {
            Ok(tree) => on_disk.extend(tree),
            Err(error) if sees_all && root.exists() => return Err(ApiError::bad(format!("{error:#}"))),
            // An earlier job may have removed it. Without such a job, the copy that was sent is the last there was.
            Err(_) if sees_all && !job.after.is_empty() => {}
            Err(_) => continue,
        }
        for paths in Paths::under(name) {
            entries.extract_if(paths.from..paths.to, |_, _| true).for_each(drop);
        }
    }
    let times = Vec::from_iter(on_disk.values().map(|source| modified_at(source)));
    for (entry, modified) in uploads::ingest(app, None, on_disk)?.into_iter().zip(times) {
        entries.insert(entry.path.clone(), Source { entry, modified });
    }
    Ok(entries.into_values().collect())
}

/// What the job's patterns match in the folder, but for its own outputs from before a retry. A folder ends in a slash.
fn matches_in(folder: &Path, spec: &CommandSpec, items: &Items) -> Vec<String> {
    let placeholders = Placeholders::of(spec);
    let found = sources::matches(folder, &spec.inputs, &placeholders, items.iter());
    if found.is_empty() {
        return Vec::new();
    }
    let (wildcards, names): (Vec<_>, Vec<_>) = spec.outputs.iter().cloned().partition(|output| is_pattern(output));
    let own_names =
        HashSet::<String>::from_iter(expand_inputs(&names, placeholders, items.iter()).map(|name| plain(&name)));
    let own_patterns = Vec::from_iter(wildcards.iter().map(|output| Pattern::for_outputs(output)));
    let is_own = |path: &str| own_names.contains(path) || own_patterns.iter().any(|own| own.matched(path).is_some());
    let marked = |path: String| if folder.join(os_text::path(&path)).is_dir() { path + "/" } else { path };
    found.into_iter().filter(|path| !is_own(path)).map(marked).collect()
}

/// When the file was last modified, if it is there.
pub fn modified_at(path: &Path) -> Option<Time> {
    let modified = path.metadata().ok()?.modified().ok()?;
    Some(Time(0) + modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// A kind finds its files on the submitter's disk, with those that they refer to. So what earlier jobs have returned
/// of them is first written into the submitter's `folder`.
fn bring_for_kind(app: &App, reader: &Reader, id: JobId, spec: &CommandSpec, folder: &Path) -> Result<(), ApiError> {
    let (Some(kind), Some(kind_spec)) = (&spec.kind, &spec.input) else { return Ok(()) };
    let inputs = (kind::find(app.kinds, &kind.name).map_err(ApiError::bad)?.inputs)(kind_spec);
    let paths = inputs.iter().filter_map(Location::path);
    let names = paths.filter_map(|path| Some(os_text::encode(normalized(path).strip_prefix(folder).ok()?)));
    let made = MemberInputs::of_job(app, reader, id)?.reading_from(folder.into()).made_at(names)?;
    // Links come last, so that nothing is written through one.
    let (links, others): (Vec<_>, Vec<_>) = made.iter().partition(|input| input.entry.link.is_some());
    for MemberInput { entry, .. } in others.into_iter().chain(links).filter(|input| !input.is_only_on_disk) {
        let target = entry.prepare(folder)?;
        let write = |blob: &str| {
            let mut content: Box<dyn Read> = match reader.content(&app.folder, blob)? {
                Content::Small(bytes) => Box::new(Cursor::new(bytes)),
                Content::File(file) => Box::new(file),
            };
            Ok::<_, ApiError>(receive(&mut content, blob, &target, entry.permissions())?)
        };
        if let Some(backup) = bring(entry, &target, false, write)? {
            tracing::warn!(job = id.0, "{backup}");
        }
    }
    Ok(())
}

fn readable_tree(name: &str, root: &Path) -> anyhow::Result<Tree> {
    let tree = tree::walk(name, root)?;
    for source in tree.values() {
        File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
    }
    Ok(tree)
}

/// Where each file or folder that the job declares is on the submitter's machine, by its name in the job's folder.
fn roots(
    app: &App,
    job: &JobView,
    spec: &CommandSpec,
    items: Items,
    sent: &Entries,
    new_matches: Vec<String>,
) -> Result<Tree, ApiError> {
    let origin = job.definition.origin.clone().unwrap_or_default();
    let declared = spec.inputs.iter().filter(|input| *input != SHIPPED_FOLDER).cloned();
    let (patterns, templates): (Vec<_>, Vec<_>) = declared.partition(|input| is_pattern(input));
    let placeholders = Placeholders::of(spec);
    let items = with_own_files(items, &templates, &placeholders);
    let inputs = expand_inputs(&templates, placeholders, items.iter());
    // A pattern keeps the matches that it had. On the disk it could now match the job's own outputs.
    let is_matched = |source: &&Source| {
        let path = source.entry.path.as_str();
        let is_included = spec.includes.iter().any(|include| Path::new(path).starts_with(include));
        !patterns.is_empty() && source.entry.blob.is_some() && !is_included && !path.starts_with(SHIPPED_FOLDER)
    };
    let matches = sent.values().filter(is_matched).map(|source| source.entry.path.clone());
    let mut roots = sources::roots(&origin, inputs.chain(matches).chain(new_matches)).map_err(ApiError::bad)?;
    roots.retain(|name, _| !(spec.local && name.starts_with(SHIPPED_FOLDER)));
    if !spec.local
        && let Some(kind) = &spec.kind
        && let Some(kind_spec) = &spec.input
    {
        let kind = kind::find(app.kinds, &kind.name).map_err(ApiError::bad)?;
        // A file that is missing is for the kind to report.
        let files = (kind.files)(kind_spec).unwrap_or_default();
        roots.extend(files.into_iter().map(|path| (kind::shipped_name(&path), path)));
    }
    Ok(roots)
}
