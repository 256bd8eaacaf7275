//! Reads a job's script, input and files again, so that it does not run with what they once were.
//!
//! That is due when it is retried, and once the jobs that it comes after are done. What the server cannot read, as on
//! another machine, stays as it was last sent.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anagrammer_proto::api::{JobView, Sources};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json};
use anagrammer_proto::time::Time;
use anagrammer_spec::inputs::{expand_inputs, with_own_files};
use anagrammer_spec::kind::{self, SHIPPED_FOLDER};
use anagrammer_spec::location::is_uri;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::files::OnDisk;
use anagrammer_transfer::files::receive;
use anagrammer_transfer::sources;
use anagrammer_transfer::tree::{self, Tree};
use anagrammer_unix::os_text;
use anyhow::Context;

use super::fields::{check_size, plain_script};
use super::spec::on_one_line;
use super::{ApiError, App};
use crate::core::Items;
use crate::store::{self, Reader, StateFolder, Work};

/// How far back a job's inputs are looked for among the files that other jobs have returned.
const MAX_EARLIER_JOBS: usize = 100;

/// Files by their paths in the job's folder.
type Entries = BTreeMap<String, FileEntry>;

/// Copies a file of this machine's into the store.
pub fn ingest(folder: &StateFolder, source: &Path, name: String) -> io::Result<FileEntry> {
    let entry = FileEntry::describe(source, name)?;
    if let Some(blob) = &entry.blob {
        keep_blob(folder, source, blob)?;
    }
    Ok(entry)
}

fn keep_blob(folder: &StateFolder, source: &Path, blob: &str) -> io::Result<()> {
    let target = folder.blobs().join(blob);
    // Its time is renewed, so that it is not pruned before a job names it.
    if File::open(&target).and_then(|kept| kept.set_modified(SystemTime::now())).is_err() {
        receive(&mut File::open(source)?, blob, &target, Permissions::from_mode(0o600))?;
        folder.sync_name(&target)?;
    }
    Ok(())
}

/// Gives the job's members that have yet to start another script, input or files.
pub async fn replace(app: &App, id: JobId, sources: Sources) -> Result<(), ApiError> {
    let mut spec = app.read(move |reader| reader.job_spec(id)).await?;
    if let Work::Command(command) = &mut spec.work {
        if let Some(script) = sources.script.filter(|_| command.script.is_some()) {
            command.script = Some(plain_script(&script).map_err(ApiError::bad)?);
        }
        if let Some(input) = sources.input.filter(|_| command.kind.is_none()) {
            command.input = on_one_line(&input);
        }
        command.submitted = command.submitted.map(|_| Time::now());
        check_size(&Json::of(command)).map_err(ApiError::bad)?;
    }
    let files = sources.files.map(|files| super::intake::uploaded(app, files)).transpose()?;
    app.writer.write(move |store| store.replace_sources(id, &spec, files.as_deref())).await
}

/// Before a retry. The files follow when a member asks for them.
pub async fn reread_script_and_input(app: &App, jobs: Vec<JobId>) -> Result<(), ApiError> {
    let account = app.setup.account.clone();
    let read = app.read(move |reader| {
        let mut changed = Vec::new();
        for id in jobs {
            let spec = reader.job_spec(id)?;
            // A new time of submission makes hosts look at URIs and set-ups again.
            let is_cached =
                |command: &CommandSpec| command.setup.is_some() || command.inputs.iter().any(|input| is_uri(input));
            let is_cached = spec.command().is_some_and(is_cached);
            let origin = spec.origin.filter(|origin| origin.account.is_on_machine_of(&account));
            let texts = origin.as_ref().map_or(Ok(Sources::default()), sources::read_texts);
            let texts = texts.map_err(|error| store::Error::Conflict(format!("{error:#}")))?;
            changed.extend((is_cached || texts.script.is_some() || texts.input.is_some()).then_some((id, texts)));
        }
        Ok(changed)
    });
    for (id, sources) in read.await? {
        replace(app, id, sources).await?;
    }
    Ok(())
}

/// Call this before telling a member of its files.
pub async fn refresh_files(app: &Arc<App>, id: JobId) -> Result<(), ApiError> {
    let is_stale = async move |app: &App| app.read(move |reader| reader.are_inputs_stale(id)).await;
    if !is_stale(app).await? {
        return Ok(());
    }
    // A task of its own, which goes on if the member gives up waiting and asks again.
    let app = app.clone();
    let refresh = async move {
        let _one_at_a_time = app.refreshing.lock().await;
        if is_stale(&app).await? {
            let reading = app.clone();
            let files = app.read(move |reader| Ok(current_files(&reading, reader, id))).await??;
            app.writer.write(move |store| store.refresh_inputs(id, &files)).await?;
        }
        Ok(())
    };
    tokio::spawn(refresh).await?
}

/// The job's files as they are now: what was sent with the job, then what is on this machine's disk, then what the
/// earlier jobs returned.
fn current_files(app: &App, reader: &Reader, id: JobId) -> Result<Vec<FileEntry>, ApiError> {
    let job = reader.job(id)?;
    // As it was asked for, since a workload's steps inherit its includes. Its driver reads the rest in place.
    let mut spec = reader.job_spec(id)?.command().cloned().unwrap_or_default();
    spec.local |= spec.kind.as_ref().is_some_and(|kind| kind.is_workload);
    let sent = reader.all_inputs(id)?;
    let mut entries = Entries::from_iter(sent.into_iter().map(|entry| (entry.path.clone(), entry)));
    let roots = roots(app, &job, &spec, reader.items(id)?)?;

    let origin = job.definition.origin.as_ref();
    let is_on_this_machine = origin.is_none_or(|origin| origin.account.is_on_machine_of(&app.setup.account));
    // A job with a folder of its own reads what is there.
    if is_on_this_machine && spec.cwd.is_none() {
        let sees_all =
            origin.is_some_and(|origin| origin.account == app.setup.account && os_text::path(&origin.folder).is_dir());
        for (name, root) in &roots {
            match readable_tree(name, root) {
                Ok(tree) => replace_tree(&app.folder, name, tree, &mut entries)?,
                Err(error) if sees_all && root.exists() => return Err(ApiError::bad(format!("{error:#}"))),
                // An earlier job may have removed it. Without such a job, the copy that was sent is the last there was.
                Err(_) if sees_all && !job.after.is_empty() => {
                    replace_tree(&app.folder, name, Tree::new(), &mut entries)?
                }
                Err(_) => {}
            }
        }
    }
    for earlier in reader.earlier_jobs(id, MAX_EARLIER_JOBS)? {
        let ended = SystemTime::UNIX_EPOCH + (earlier.ended - Time(0));
        for file in reader.returned_files(earlier.id, |path| source_of(&roots, path).is_some())? {
            let on_disk = source_of(&roots, &file.path).filter(|_| is_on_this_machine);
            let modified = on_disk.and_then(|source| source.metadata().ok()?.modified().ok());
            // A job in between may have written a newer one, or the user may have mended it.
            if modified.is_some_and(|at| at > ended) {
                if spec.cwd.is_some() {
                    entries.remove(&file.path);
                }
                continue;
            }
            if let Some(blob) = &file.blob {
                keep_blob(&app.folder, &app.folder.outputs(earlier.id).join(blob), blob)?;
            }
            entries.insert(file.path.clone(), file);
        }
    }
    if spec.kind.is_some() {
        entries.entry(SHIPPED_FOLDER.into()).or_insert(FileEntry { path: SHIPPED_FOLDER.into(), ..Default::default() });
    }
    Ok(entries.into_values().collect())
}

fn readable_tree(name: &str, root: &Path) -> anyhow::Result<Tree> {
    let tree = tree::walk(name, root)?;
    for source in tree.values() {
        File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
    }
    Ok(tree)
}

/// Replaces the entries at and below `name`.
fn replace_tree(folder: &StateFolder, name: &str, tree: Tree, entries: &mut Entries) -> io::Result<()> {
    entries.remove(name);
    let below = if name.is_empty() { String::new() } else { format!("{name}/") };
    entries.extract_if(below.clone()..format!("{below}{}", char::MAX), |_, _| true).for_each(drop);
    for (path, source) in tree {
        entries.insert(path.clone(), ingest(folder, &source, path)?);
    }
    Ok(())
}

/// Where a file of the job's folder would be on the submitter's machine, or `None` if the job does not declare it.
fn source_of(roots: &Tree, path: &str) -> Option<PathBuf> {
    let path = os_text::path(path);
    path.ancestors().find_map(|name| {
        let mut source = roots.get(&os_text::encode(name))?.clone();
        source.extend(path.strip_prefix(name).ok()?);
        Some(source)
    })
}

/// Where each file or folder that the job declares is on the submitter's machine, by its name in the job's folder.
fn roots(app: &App, job: &JobView, spec: &CommandSpec, items: Items) -> Result<Tree, ApiError> {
    let mut origin = job.definition.origin.clone().unwrap_or_default();
    origin.folder = spec.cwd.clone().unwrap_or(origin.folder);
    let templates = Vec::from_iter(spec.inputs.iter().filter(|input| *input != SHIPPED_FOLDER).cloned());
    let placeholders = Placeholders::of(spec);
    let items = with_own_files(items, &templates, &placeholders);
    let inputs = expand_inputs(&templates, placeholders, items.iter());
    let mut roots = sources::roots(&origin, inputs).map_err(ApiError::bad)?;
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
