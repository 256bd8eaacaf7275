//! Gives a job what its placement calls for: the submitter's folder, or the files that travel with it.
//!
//! Whether it is `here` or `fresh` is the server's decision.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{JobRequest, Origin, Placement, Text};
use anagrammer_spec::inputs::{member_inputs, named_files};
use anagrammer_spec::items::param_names;
use anagrammer_spec::kind::{self, KindInfo};
use anagrammer_spec::location::{Location, inside, is_uri};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::sources;
use anagrammer_transfer::tree::{self, Tree};
use anagrammer_unix::os_text;

use crate::Error;
use crate::uploads::Uploads;

/// Does to a job what submitting it from this process would, short of sending anything, and fails if its files are amiss.
///
/// A program that is missing is only returned, as the job may be meant for another machine.
pub fn check_files(job: &mut JobRequest, kinds: &[KindInfo], is_here: bool) -> Result<Option<Error>, Error> {
    let folder = anagrammer_unix::folders::current()?;
    let mut placer = Placer::new(kinds, &folder);
    placer.complete(job)?;
    let placement = Placement { here: is_here, is_same_machine: true, is_same_account: true };
    let vouches_for_hosts = std::mem::replace(&mut job.here, true);
    placer.place(job, placement)?;
    job.here = vouches_for_hosts;
    let cwd = job.cwd.as_deref().filter(|_| is_here && !job.has_earlier_jobs());
    Ok(cwd.and_then(|cwd| placer.check_program(job, os_text::path(cwd)).err()))
}

/// Places the jobs of one submission.
pub(crate) struct Placer<'a> {
    kinds: &'a [KindInfo],
    folder: &'a Path,
    pub uploads: Uploads,
    /// The last program that was found. A file of jobs often has only one.
    found_program: Option<ProgramLookup>,
}

/// All that decides whether a job's program is found.
#[derive(PartialEq)]
struct ProgramLookup {
    name: String,
    /// The job's own `PATH`, if it sets one.
    path: Option<Text>,
    folder: PathBuf,
}

impl<'a> Placer<'a> {
    pub fn new(kinds: &'a [KindInfo], folder: &'a Path) -> Placer<'a> {
        Placer { kinds, folder, uploads: Uploads::default(), found_program: None }
    }

    /// Fills in what the job leaves to its kind. Gives false for a job that only the server can complete and place.
    pub fn complete(&self, job: &mut JobRequest) -> Result<bool, Error> {
        if job.foreign.is_some() || (job.kind.is_some() && self.kinds.is_empty()) {
            // Its files and its programs are the server's, whoever submits it.
            job.fresh |= !job.here;
            return Ok(false);
        }
        if let Some(name) = &job.kind {
            let kind = kind::find(self.kinds, name).map_err(Error::Invalid)?;
            kind.complete(job, self.folder).map_err(Error::Invalid)?;
        }
        job.cwd = job.cwd.take().map(|cwd| os_text::encode(self.folder.join(os_text::decode(&cwd))));
        Ok(true)
    }

    /// Checks a job that runs here, or adds to a fresh one the files that must travel with it.
    pub fn place(&mut self, job: &mut JobRequest, placement: Placement) -> Result<(), Error> {
        let kind = job.kind.as_ref().and_then(|name| kind::find(self.kinds, name).ok());
        let is_on_server = job.local || kind.is_some_and(|kind| kind.is_workload);
        let is_in_place = placement.here || (is_on_server && placement.is_same_account);
        // The caller may have uploaded the kind's files itself.
        let is_shipped = job.files.iter().any(|file| file.path.starts_with(kind::SHIPPED_FOLDER));
        if let (Some(kind), Some(spec)) = (kind, &job.spec)
            && !placement.is_same_machine
            && !is_shipped
        {
            // No other machine could read it later.
            (kind.files)(spec).map_err(Error::Invalid)?;
        }
        let named = if is_shipped { Vec::new() } else { named_files(job, kind).map_err(Error::Invalid)? };
        if !placement.is_same_machine
            && !is_in_place
            && let Some(target) = job.outputs.iter().find(|out| is_file_uri(out))
        {
            return Err(Error::Invalid(format!(
                "the server is on another machine, so it cannot write {target}; leave that out, and fetch the files"
            )));
        }
        if placement.here && !brings_fresh_folder(job, self.folder)? {
            return self.stay_here(job);
        }
        if !is_in_place && job.inputs.iter().chain(&job.include).any(|input| is_file_uri(input)) {
            anagrammer_workflow::wait_for_whole_jobs(job);
        }
        let shipped = tree::shipped(named.into_iter().filter(|_| !is_in_place)).map_err(Error::invalid)?;
        let mut files = self.declared_files(job)?;
        files.extend(shipped);
        job.files.extend(self.uploads.add(files)?);
        Ok(())
    }

    /// The files are in place already. What is missing is refused now, as it would be for a fresh folder.
    fn stay_here(&mut self, job: &mut JobRequest) -> Result<(), Error> {
        let folder = os_text::path(job.cwd.get_or_insert_with(|| os_text::encode(self.folder)));
        if !folder.is_dir() {
            return Err(Error::Invalid(format!("there is no folder {}", folder.display())));
        }
        // Its files and its program may be made by the jobs that it comes after. Planning has looked for the others.
        if job.sources.is_none() && !job.has_earlier_jobs() {
            let mut declared = job.include.iter().cloned().chain(member_inputs(job).map_err(Error::Invalid)?);
            if let Some(missing) = declared.find(|path| !folder.join(os_text::decode(path)).exists()) {
                return Err(Error::Invalid(format!("there is no file {missing}")));
            }
        }
        anagrammer_workflow::list_sources_in_place(job, &folder);
        let is_own_program = job.command.first().is_some_and(|Text(program)| program.contains('/'));
        let may_be_made = !job.after.is_empty() || (job.has_earlier_jobs() && is_own_program);
        if may_be_made { Ok(()) } else { self.check_program(job, folder) }
    }

    fn check_program(&mut self, job: &JobRequest, folder: PathBuf) -> Result<(), Error> {
        // With `here` written out, it may be a program that only other hosts have. A set-up may make it.
        let program = job.shell.as_ref().or(job.command.first().map(|Text(name)| name));
        let program = program.filter(|_| job.script.is_none() && !job.here && job.setup.is_none());
        let Some(name) = program.filter(|name| !name.trim().is_empty() && !Placeholders::of_request(job).are_in(name))
        else {
            return Ok(());
        };
        let lookup = ProgramLookup { name: name.clone(), path: job.env.get("PATH").cloned(), folder };
        let path =
            lookup.path.as_ref().map(|Text(path)| os_text::decode(path).into_owned()).or(std::env::var_os("PATH"));
        if let Some(path) = path.filter(|_| self.found_program.as_ref() != Some(&lookup)) {
            anagrammer_unix::program::find(&os_text::decode(name), &path, &lookup.folder).map_err(|error| {
                let hint =
                    if name.contains(' ') { ". No shell is added: for one, use --shell or sh -c '...'" } else { "" };
                Error::Invalid(match error.kind() {
                    std::io::ErrorKind::NotFound => format!("there is no program \"{name}\"{hint}"),
                    _ => format!("cannot start \"{name}\": {error}"),
                })
            })?;
        }
        self.found_program = Some(lookup);
        Ok(())
    }

    /// Renames the includes to what they are in the job's folder, and gives all that `include` and `in` name.
    fn declared_files(&self, job: &mut JobRequest) -> Result<Tree, Error> {
        let origin = Origin { folder: os_text::encode(self.folder), ..Origin::default() };
        let hint = |problem| Error::Invalid(format!("--in: {problem}, so the job would not find it on another host"));
        let roots = match &job.sources {
            Some(planned) => sources::roots(&origin, planned.iter().cloned()),
            None => sources::roots(&origin, member_inputs(job).map_err(Error::Invalid)?),
        };
        let mut roots = roots.map_err(hint)?;
        roots.retain(|name, _| !name.starts_with(kind::SHIPPED_FOLDER));
        let mut includes = BTreeMap::new();
        for path in job.include.iter_mut().filter(|path| !is_uri(path)) {
            let source = self.folder.join(os_text::decode(path));
            let name = included_as(path, self.folder);
            if let Some(other) = roots.insert(name.clone(), source.clone()).filter(|other| *other != source) {
                let other = other.display();
                let source = source.display();
                return Err(Error::Invalid(format!("{other} and {source} would both be {name} in the job's folder")));
            }
            includes.insert(name.clone(), std::mem::replace(path, name));
        }
        if !includes.is_empty() {
            job.origin.get_or_insert_default().includes = includes;
        }
        walk_all(&roots, job.has_earlier_jobs())
    }
}

/// The roots, and all below them.
pub(crate) fn walk_all(roots: &Tree, may_be_missing: bool) -> Result<Tree, Error> {
    let mut files = Tree::new();
    for (name, root) in roots.iter().filter(|(_, root)| !may_be_missing || root.exists()) {
        files.extend(tree::walk(name, root).map_err(Error::invalid)?);
    }
    Ok(files)
}

/// A file from elsewhere is found under its name only in a folder that is made for the job.
fn brings_fresh_folder(job: &JobRequest, here: &Path) -> Result<bool, Error> {
    // An index cannot make a URI of a path, so one member of an array stands for all.
    let has_only_indexes = job.array.is_some() && param_names(job).is_empty() && job.batch.is_none();
    let inputs = member_inputs(job).map_err(Error::Invalid)?;
    let mut inputs = inputs.take(if has_only_indexes { job.inputs.len() } else { usize::MAX });
    let mut others = job.include.iter().chain(job.outputs.iter().filter(|_| job.kind.is_none()));
    let is_from_outside = |path: &String| relative(path, here).is_none();
    Ok(inputs.any(|input| is_uri(&input)) || others.any(|path| is_uri(path)) || job.include.iter().any(is_from_outside))
}

fn is_file_uri(text: &str) -> bool {
    is_uri(text) && text.parse::<Location>().is_ok_and(|location| location.path().is_some())
}

fn relative(path: &str, here: &Path) -> Option<String> {
    let path = os_text::path(path);
    inside(&os_text::encode(path.strip_prefix(here).unwrap_or(&path))).ok()
}

/// Where an included path is in the job's folder: as it is from here, or else at the top.
pub(crate) fn included_as(path: &str, here: &Path) -> String {
    let real_name = || Some(os_text::encode(here.join(os_text::decode(path)).canonicalize().ok()?.file_name()?));
    relative(path, here)
        .or_else(|| os_text::path(path).file_name().map(os_text::encode))
        .or_else(real_name)
        .unwrap_or_default()
}
