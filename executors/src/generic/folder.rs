//! The folder in which a member runs: brings its files in, and the new ones back.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::{FileEntry, inside};
use anagrammer_proto::placeholders::expand;
use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::cache::Cache;
use super::server::Server;
use super::workspace::Workspace;
use crate::Stop;
use crate::lease_loop::Work;

/// The list travels with the result.
const MAX_RETURNED_FILES: usize = 10_000;

pub struct Folder {
    path: PathBuf,
    /// The time and size of each file that we put there, to tell whether the job has changed it.
    staged: HashMap<PathBuf, (Option<SystemTime>, u64)>,
}

fn stamp(metadata: &Metadata) -> (Option<SystemTime>, u64) {
    (metadata.modified().ok(), metadata.len())
}

fn for_member(template: &str, work: &Work, spec: &CommandSpec) -> String {
    if spec.has_items { expand(template, &work.item) } else { template.into() }
}

impl Folder {
    pub fn stage(
        work: &Work,
        spec: &CommandSpec,
        workspace: &mut Workspace,
        server: &Server,
        cache: &Cache,
        stop: &Stop,
    ) -> anyhow::Result<Folder> {
        if let Some(cwd) = &spec.cwd {
            return Ok(Folder { path: cwd.into(), staged: HashMap::new() });
        }
        let mut folder = Folder { path: workspace.fresh_folder(), staged: HashMap::new() };
        // The job may count on a folder that exists where it was submitted.
        for output in spec.outputs.iter().map(|template| for_member(template, work, spec)) {
            if let Some((parent, _)) = output.rsplit_once('/').filter(|(parent, _)| !parent.contains(['*', '?'])) {
                fs::create_dir_all(folder.path.join(inside(parent).map_err(anyhow::Error::msg)?))?;
            }
        }
        if spec.inputs.is_empty() {
            return Ok(folder);
        }
        let (job, paths) =
            (work.member.0, Vec::from_iter(spec.inputs.iter().map(|template| for_member(template, work, spec))));
        let entries: Vec<FileEntry> =
            server.insist(stop, |rest| rest.send("POST", &format!("/executor/jobs/{job}/inputs"), &paths))?;
        for entry in entries {
            let target = entry.prepare(&folder.path)?;
            let Some(blob) = &entry.blob else { continue };
            cache.copy(job, blob, &target, server, stop).with_context(|| format!("cannot fetch {}", entry.path))?;
            fs::set_permissions(&target, entry.permissions())?;
            // File times are coarse. Set back, any change by the job shows.
            File::open(&target)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
            folder.staged.insert(target.clone(), stamp(&target.metadata()?));
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Uploads the files that the member made or changed. If it `succeeded`, each one named outright must be there.
    pub fn collect(
        &self,
        work: &Work,
        spec: &CommandSpec,
        server: &Server,
        stop: &Stop,
        succeeded: bool,
    ) -> anyhow::Result<Vec<FileEntry>> {
        let mut roots = Vec::from_iter((spec.outputs.is_empty() && spec.cwd.is_none()).then(|| self.path.clone()));
        for template in &spec.outputs {
            let name = inside(&for_member(template, work, spec)).map_err(anyhow::Error::msg)?;
            if template.contains(['*', '?']) {
                // Only the template has wildcards; those in the item are text.
                let pattern = if spec.has_items { expand(template, &glob::Pattern::escape(&work.item)) } else { name };
                roots.extend(
                    glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(&self.path.to_string_lossy())))?
                        .flatten(),
                );
            } else if self.path.join(&name).exists() {
                roots.push(self.path.join(name));
            } else {
                ensure!(!succeeded, "the job left no file {name}");
            }
        }
        let mut new = BTreeSet::new();
        for found in roots.iter().flat_map(WalkDir::new) {
            let path = found?.into_path();
            if path
                .metadata()
                .is_ok_and(|metadata| metadata.is_file() && self.staged.get(&path) != Some(&stamp(&metadata)))
            {
                new.insert(path);
            }
            ensure!(
                new.len() <= MAX_RETURNED_FILES,
                "the job left more than {MAX_RETURNED_FILES} files; narrow them with --out"
            );
        }
        new.iter().map(|path| self.upload(path, work, server, stop)).collect()
    }

    fn upload(&self, path: &Path, work: &Work, server: &Server, stop: &Stop) -> anyhow::Result<FileEntry> {
        let name = path.strip_prefix(&self.path)?;
        let name = name.to_str().with_context(|| format!("the name of {} is not UTF-8", name.display()))?;
        let entry = FileEntry::describe(path, name.into()).with_context(|| format!("cannot read {name}"))?;
        let url = format!("/executor/jobs/{}/blobs/{}", work.member.0, entry.blob.as_deref().unwrap_or_default());
        server.insist(stop, |rest| rest.request("PUT", &url, File::open(path)?))?;
        Ok(entry)
    }
}
