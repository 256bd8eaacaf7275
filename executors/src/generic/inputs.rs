//! Makes the folder in which a member runs, with its files.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anagrammer_proto::files::{FileEntry, copy_checked, inside};
use anagrammer_proto::kind::{SHIPPED_FOLDER, shipped_name};
use anagrammer_proto::location::{Location, is_uri};
use anagrammer_transfer::{Cache, Fetcher, tree};
use anagrammer_unix::os_text;
use anyhow::Context;

use super::Running;
use super::workspace::Workspace;

pub struct Folder {
    pub path: PathBuf,
    /// The time and size of each file that we put there, to tell whether the job has changed it.
    staged: HashMap<PathBuf, (Option<SystemTime>, u64)>,
}

fn stamp(metadata: &Metadata) -> (Option<SystemTime>, u64) {
    (metadata.modified().ok(), metadata.len())
}

impl Folder {
    pub fn stage(member: &Running, workspace: &mut Workspace, cache: &Cache) -> anyhow::Result<Folder> {
        let spec = member.spec;
        let path = spec.cwd.as_deref().map_or_else(|| workspace.fresh_folder(), os_text::path);
        let mut folder = Folder { path, staged: HashMap::new() };
        // The job may count on a folder that exists where it was submitted.
        for output in spec.outputs.iter().map(|template| member.expand(template)).filter(|_| folder.path.is_dir()) {
            if let Some((parent, _)) =
                output.rsplit_once('/').filter(|(parent, _)| !parent.contains(['*', '?']) && !is_uri(&output))
            {
                fs::create_dir_all(folder.path.join(os_text::path(&inside(parent).map_err(anyhow::Error::msg)?)))?;
            }
        }
        if spec.inputs.is_empty() {
            return Ok(folder);
        }
        workspace.soil();
        let (uris, mut paths): (Vec<_>, Vec<_>) =
            spec.inputs.iter().map(|template| member.expand(template)).partition(|input| is_uri(input));
        let locations =
            uris.iter().map(|uri| uri.parse()).collect::<Result<Vec<Location>, _>>().map_err(anyhow::Error::msg)?;
        paths.extend(locations.iter().filter_map(Location::path).filter(|_| !spec.local).map(shipped_name));
        folder.receive(&paths, member, workspace.path(), cache)?;
        let root = if spec.local { "/".into() } else { workspace.file(SHIPPED_FOLDER) };
        let occasion = spec.submitted.unwrap_or_default();
        let fetcher = Fetcher { cache, root, occasion, is_stopped: &|| member.stop.is_asked() };
        locations.iter().try_for_each(|location| folder.fetch(location, &fetcher))?;
        for file in tree::files_in(&folder.path)
            .into_iter()
            .filter(|_| spec.kind.is_none())
            .flat_map(|files| files.into_values())
        {
            // File times are coarse. Set back, any change by the job shows.
            File::open(&file)?.set_modified(SystemTime::now() - Duration::from_secs(2))?;
            folder.staged.insert(file.clone(), stamp(&file.metadata()?));
        }
        Ok(folder)
    }

    /// Gets files that were submitted with the job.
    fn receive(&self, paths: &[String], member: &Running, workspace: &Path, cache: &Cache) -> anyhow::Result<()> {
        let (Running { server, stop, .. }, job) = (member, member.work.member.0);
        let entries: Vec<FileEntry> =
            server.insist(stop, |rest| rest.send("POST", &format!("/executor/jobs/{job}/inputs"), &paths))?;
        for entry in entries {
            let target = entry.prepare(if entry.path.starts_with(SHIPPED_FOLDER) { workspace } else { &self.path })?;
            let Some(blob) = &entry.blob else { continue };
            let fetch = |target: &Path| {
                server.insist(stop, |rest| {
                    let mut content = rest.request("GET", &format!("/executor/jobs/{job}/blobs/{blob}"), ())?;
                    copy_checked(&mut content, blob, &mut File::create(target)?)
                        .map_err(|error| rest.while_receiving(error))
                })
            };
            cache
                .copy(blob, &target, fetch)
                .with_context(|| format!("cannot fetch {}", entry.path.trim_start_matches(SHIPPED_FOLDER)))?;
            fs::set_permissions(&target, entry.permissions())?;
        }
        Ok(())
    }

    /// A file or folder arrives under its own name, and an archive's entries under theirs.
    fn fetch(&self, location: &Location, fetcher: &Fetcher) -> anyhow::Result<()> {
        let found = fetcher.fetch(location, &self.path)?;
        if matches!(location, Location::Path(_)) {
            for (name, source) in tree::walk(&found.file_name().unwrap_or_default().to_string_lossy(), &found)? {
                let target = self.path.join(name);
                if source.is_dir() { fs::create_dir_all(target)? } else { _ = fs::copy(source, target)? }
            }
        }
        Ok(())
    }

    /// Whether this is a file that the member made or changed.
    pub fn is_new(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| metadata.is_file() && self.staged.get(path) != Some(&stamp(&metadata)))
    }
}
