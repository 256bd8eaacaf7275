//! Fixes a job's folder and environment when it is submitted, and uploads the files that travel with it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{JobRequest, SECRET_VARIABLE, TOKEN_VARIABLE, Text};
use anagrammer_proto::files::{FileEntry, inside};
use anagrammer_proto::placeholders::{expand, has_placeholder};
use anagrammer_proto::units::parse_range;
use walkdir::WalkDir;

use crate::{Client, Error};

/// The submitter's variables that no job gets: secrets, and those that are set anew for each member.
const WITHHELD: [&str; 5] = [TOKEN_VARIABLE, SECRET_VARIABLE, "ANAGRAMMER_ITEM", "ANAGRAMMER_INPUT", "ANAGRAMMER_TASK"];

/// Each file by its path in the job's folder, with where it is here.
type Sources = BTreeMap<String, PathBuf>;

impl Client {
    pub(crate) fn place(&self, jobs: &mut [JobRequest]) -> Result<(), Error> {
        if jobs.is_empty() {
            return Ok(());
        }
        let (server, here) = (self.server()?, std::env::current_dir()?);
        let is_own_machine = whoami::hostname().is_ok_and(|host| host == server.host);
        let (mut described, mut environment) = (HashMap::new(), None);
        for job in jobs {
            job.local |= is_own_machine && server.alone && job.constraints.is_empty();
            job.cwd = job.cwd.take().map(|cwd| here.join(cwd).to_string_lossy().into());
            let has_foreign_files = job.include.iter().any(|path| relative(path, &here).is_none());
            if job.local && is_own_machine {
                let own = match &environment {
                    Some(own) => own,
                    None => &*environment.insert(self.own_environment()?),
                };
                job.env = own.clone().into_iter().chain(std::mem::take(&mut job.env)).collect();
                // A file from elsewhere is found under its name only in a fresh folder.
                if !has_foreign_files {
                    stay_here(job, &here)?;
                    continue;
                }
            }
            for (path, source) in sources(job, &here)? {
                let unreadable = |error| Error::Invalid(format!("cannot read {}: {error}", source.display()));
                if !described.contains_key(&source) {
                    described.insert(source.clone(), FileEntry::describe(&source, String::new()).map_err(unreadable)?);
                }
                job.files.push(FileEntry { path, ..described[&source].clone() });
            }
        }
        self.upload(described.iter().filter_map(|(source, entry)| Some((entry.blob.as_ref()?, source))).collect())
    }

    fn own_environment(&self) -> Result<BTreeMap<String, Text>, Error> {
        let token = self.token()?;
        let all =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let kept = all.filter(|(name, value)| *value != token && !WITHHELD.contains(&name.as_str()));
        Ok(kept.map(|(name, value)| (name, Text(value))).collect())
    }

    fn upload(&self, blobs: BTreeMap<&String, &PathBuf>) -> Result<(), Error> {
        if !blobs.is_empty() {
            for blob in self.rest().send::<Vec<String>>("POST", "/blobs", &Vec::from_iter(blobs.keys()))? {
                self.rest().request("PUT", &format!("/blobs/{blob}"), File::open(blobs[&blob])?)?;
            }
        }
        Ok(())
    }
}

/// The files are in place already. What is missing is refused now, as it would be for a cluster.
fn stay_here(job: &mut JobRequest, here: &Path) -> Result<(), Error> {
    let folder = PathBuf::from(job.cwd.get_or_insert_with(|| here.to_string_lossy().into()).as_str());
    if !folder.is_dir() {
        return Err(Error::Invalid(format!("there is no folder {}", folder.display())));
    }
    if let Some(missing) =
        job.include.iter().cloned().chain(member_inputs(job)?).find(|path| !folder.join(path).exists())
    {
        return Err(Error::Invalid(format!("there is no file {missing}")));
    }
    (job.include, job.inputs) = Default::default();
    // One that comes after another job may be made by it.
    let program = job
        .command
        .first()
        .filter(|Text(name)| job.script.is_none() && job.after.is_empty() && !name.trim().is_empty());
    match program.filter(|Text(name)| !has_placeholder(name)) {
        Some(Text(name))
            if which::which_in(name, job.env.get("PATH").map(|path| &path.0), &folder).is_err()
                && job.env.contains_key("PATH") =>
        {
            let hint = if name.contains(' ') { ". No shell is added: for one, use sh -c '...'" } else { "" };
            Err(Error::Invalid(format!("there is no program \"{name}\"{hint}")))
        }
        _ => Ok(()),
    }
}

fn member_inputs(job: &JobRequest) -> Result<Vec<String>, Error> {
    let items: Vec<String> = match (&job.array, &job.items) {
        _ if !job.inputs.iter().any(|path| has_placeholder(path)) => return Ok(job.inputs.clone()),
        (Some(Text(range)), _) => {
            let (first, step, count) = parse_range(range).map_err(Error::Invalid)?;
            (0..i64::from(count)).map(|at| (first + step * at).to_string()).collect()
        }
        (_, Some(items)) => items.iter().map(|item| item.0.clone()).collect(),
        _ => return Ok(job.inputs.clone()),
    };
    Ok(items.iter().flat_map(|item| job.inputs.iter().map(|path| expand(path, item))).collect())
}

fn relative(path: &str, here: &Path) -> Option<String> {
    inside(&Path::new(path).strip_prefix(here).unwrap_or(Path::new(path)).to_string_lossy()).ok()
}

/// Where an included path is in the job's folder: as it is from here, or else at the top.
pub(crate) fn included_as(path: &str, here: &Path) -> String {
    let name = || Some(here.join(path).canonicalize().ok()?.file_name()?.to_string_lossy().into());
    relative(path, here)
        .or_else(|| Some(Path::new(path).file_name()?.to_string_lossy().into()))
        .or_else(name)
        .unwrap_or_default()
}

fn sources(job: &mut JobRequest, here: &Path) -> Result<Sources, Error> {
    let mut roots = Sources::new();
    for path in member_inputs(job)? {
        let hint = |problem| Error::Invalid(format!("--in: {problem}, so the job would not find it on another host"));
        roots.insert(inside(&path).map_err(hint)?, here.join(path));
    }
    for path in &mut job.include {
        let (source, name) = (here.join(&*path), included_as(path, here));
        if let Some(other) = roots.insert(name.clone(), source.clone()).filter(|other| *other != source) {
            return Err(Error::Invalid(format!(
                "{} and {} would both be {name} in the job's folder",
                other.display(),
                source.display()
            )));
        }
        *path = name;
    }
    let mut sources = Sources::new();
    for (name, root) in roots {
        for found in WalkDir::new(&root).follow_links(true) {
            let found = found.map_err(|error| Error::Invalid(format!("cannot read a file of the job: {error}")))?;
            let below = found.path().strip_prefix(&root).ok().and_then(Path::to_str);
            let below =
                below.ok_or_else(|| Error::Invalid(format!("the name of {} is not UTF-8", found.path().display())))?;
            if found.file_type().is_file() || found.file_type().is_dir() {
                sources.insert([&name, below].join("/").trim_matches('/').into(), found.into_path());
            }
        }
    }
    Ok(sources)
}
