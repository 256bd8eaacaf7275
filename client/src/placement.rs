//! Fixes a job's folder and environment when it is submitted, and uploads the files that travel with it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{JobRequest, SECRET_VARIABLES, Text};
use anagrammer_proto::files::{FileEntry, inside};
use anagrammer_proto::kind;
use anagrammer_proto::location::{Location, is_uri};
use anagrammer_proto::placeholders::has_placeholder;
use anagrammer_transfer::tree::{self, Tree};

use crate::{Client, Error};

/// The submitter's variables that no job gets, as they are set anew for each member.
const WITHHELD: [&str; 3] = ["ANAGRAMMER_ITEM", "ANAGRAMMER_INPUT", "ANAGRAMMER_TASK"];

impl Client {
    pub(crate) fn place(&self, jobs: &mut [JobRequest]) -> Result<(), Error> {
        if jobs.is_empty() {
            return Ok(());
        }
        let (server, here) = (self.server()?, std::env::current_dir()?);
        let is_own_machine = Client::shares_machine_with(&server);
        let (mut described, mut environment) = (HashMap::new(), None);
        for job in jobs {
            let kind = job.kind.as_ref().filter(|_| !self.kinds.is_empty()).map(|name| kind::find(self.kinds, name));
            let kind = kind.transpose().map_err(Error::Invalid)?;
            if job.cthulhu.is_some() || (job.kind.is_some() && kind.is_none()) {
                continue;
            }
            kind.iter().try_for_each(|kind| kind.complete(job, &here)).map_err(Error::Invalid)?;
            let named = job.named_files(kind).map_err(Error::Invalid)?;
            if let Some(target) = job.outputs.iter().find(|out| !is_own_machine && is_file_uri(out)) {
                return Err(Error::Invalid(format!(
                    "the server is on another machine, so it cannot write {target}; leave that out, and fetch the files"
                )));
            }
            job.local |= is_own_machine && server.alone && job.constraints.is_empty();
            job.cwd = job.cwd.take().map(|cwd| here.join(cwd).to_string_lossy().into());
            let stays = job.local && is_own_machine;
            if stays {
                let own = match &environment {
                    Some(own) => own,
                    None => &*environment.insert(self.own_environment()?),
                };
                job.env = own.clone().into_iter().chain(std::mem::take(&mut job.env)).collect();
                if !needs_fresh_folder(job, &here)? {
                    stay_here(job, &here)?;
                    continue;
                }
            }
            let shipped = tree::shipped(named.into_iter().filter(|_| !stays)).map_err(unreadable)?;
            for (path, source) in sources(job, &here)?.into_iter().chain(shipped) {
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
        let kept = all.filter(|(name, value)| {
            *value != token && !WITHHELD.iter().chain(&SECRET_VARIABLES).any(|withheld| withheld == name)
        });
        Ok(kept.map(|(name, value)| (name, Text(value))).collect())
    }

    fn upload(&self, blobs: BTreeMap<&String, &PathBuf>) -> Result<(), Error> {
        if !blobs.is_empty() {
            let missing = self.rest().send::<Vec<String>>("POST", "/blobs", &Vec::from_iter(blobs.keys()))?;
            anagrammer_transfer::overlapped(&missing, |blob| {
                self.rest().request("PUT", &format!("/blobs/{blob}"), File::open(blobs[blob])?).map(drop)
            })?;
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
    if let Some(missing) = job
        .include
        .iter()
        .cloned()
        .chain(job.member_inputs().map_err(Error::Invalid)?)
        .find(|path| !folder.join(path).exists())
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

/// A file from elsewhere is found under its name only there.
pub fn needs_fresh_folder(job: &JobRequest, here: &Path) -> Result<bool, Error> {
    let inputs = job.member_inputs().map_err(Error::Invalid)?;
    let mut named = inputs.iter().chain(&job.include).chain(job.outputs.iter().filter(|_| job.kind.is_none()));
    Ok(named.any(|path| is_uri(path)) || job.include.iter().any(|path| relative(path, here).is_none()))
}

fn is_file_uri(text: &str) -> bool {
    is_uri(text) && text.parse::<Location>().is_ok_and(|location| location.path().is_some())
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Invalid(error.to_string())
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

fn sources(job: &mut JobRequest, here: &Path) -> Result<Tree, Error> {
    let mut roots = Tree::new();
    for path in job.member_inputs().map_err(Error::Invalid)?.into_iter().filter(|path| !is_uri(path)) {
        let hint = |problem| Error::Invalid(format!("--in: {problem}, so the job would not find it on another host"));
        roots.insert(inside(&path).map_err(hint)?, here.join(path));
    }
    for path in job.include.iter_mut().filter(|path| !is_uri(path)) {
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
    let trees = roots.iter().map(|(name, root)| tree::walk(name, root).map_err(unreadable));
    Ok(trees.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}
