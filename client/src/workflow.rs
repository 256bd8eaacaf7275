//! Plans jobs from this process's folder, and clears away what earlier runs of their workflow have left.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::{Definition, JobRequest, JobView, Origin};
use anagrammer_proto::files::FileEntry;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::{Items, List};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_spec::units::counted;
use anagrammer_transfer::aside::{ASIDE_FOLDER, move_aside};
use anagrammer_transfer::written::{self, Line, Written};
use anagrammer_unix::{folders, os_text};
use anagrammer_workflow::{Context, MAX_LISTED_MEMBERS, StoredJob, needs_planning};

use crate::{Client, Error, state_home};

const NAMES_SHOWN: usize = 3;

/// What must be done in a workflow's folder before its steps start.
#[derive(Default)]
pub struct Cleanup {
    folder: PathBuf,
    /// The file with the record of what the workflow has written.
    record: Option<PathBuf>,
    /// What is to be moved aside, sorted.
    stale: Vec<String>,
    /// The user's files that members may change, and that the record does not know as such.
    new_sources: Vec<String>,
}

/// Turns the jobs' `each` into items, and their files into links. Planning them again changes nothing.
///
/// The `client` is asked about the jobs that they come after. Nothing on disk changes before [`Cleanup::carry_out`].
pub fn plan(jobs: &mut [JobRequest], client: Option<&Client>) -> Result<Cleanup, Error> {
    let has_job_file = jobs.first().is_some_and(|job| job.workflow.is_some() && job.sources.is_none());
    if !has_job_file && !needs_planning(jobs) {
        return Ok(Cleanup::default());
    }
    let folder = folders::current()?;
    let record = jobs[0].workflow.as_deref().and_then(|file| record_of(&folder, file));
    let has_record = record.as_ref().is_some_and(|record| record.exists());
    let has_patterns = jobs.iter().any(|job| !job.each.is_empty() || job.inputs.iter().any(|name| is_pattern(name)));
    let written = record.as_ref().map(|record| Written::read(record, &folder)).transpose()?.unwrap_or_default();
    let mut plan = Default::default();
    if has_record || needs_planning(jobs) {
        let joins_items = jobs.iter().any(|job| !job.after_each.is_empty());
        let find_job = |reference: &str| {
            let found = client.map(|client| client.stored_job(reference, joins_items)).transpose();
            found.map_err(|error| format!("after: {error}"))
        };
        let context = Context { folder: Some(&folder), written: &written, find_job: &find_job };
        plan = anagrammer_workflow::plan(jobs, context).map_err(Error::Invalid)?;
    }
    // A file of jobs that have nothing to do with each other is no workflow, and its outputs may pile up.
    let is_workflow = has_record || has_patterns || jobs.iter().any(|job| !job.links.is_empty());
    let record = record.filter(|_| is_workflow);
    for job in jobs.iter_mut() {
        job.workflow.take_if(|_| !is_workflow);
        if let Some(record) = &record {
            job.origin.get_or_insert_default().record = Some(os_text::encode(record));
        }
    }
    // A member that is reused, or that a repeated key does not start again, keeps its files.
    if jobs.iter().all(|job| !job.resume && job.key.is_none()) {
        plan.stale.extend(plan.in_doubt.into_iter().filter(|path| written.is_unchanged(path)));
        plan.stale.sort();
    } else if !plan.in_doubt.is_empty() {
        jobs.iter_mut().for_each(|job| job.clears_inputs = job.key.is_none());
    }
    let new_sources = Vec::from_iter(plan.edited.into_iter().filter(|path| !written.is_source(path)));
    if let Some(record) = &record {
        // The record is as good if this fails.
        _ = written.shorten(record);
    }
    Ok(Cleanup { folder, record, stale: plan.stale, new_sources })
}

/// Only a job file that can be named again has a record. One that came through a pipe has none.
fn record_of(folder: &Path, job_file: &str) -> Option<PathBuf> {
    let name = blake3::hash(format!("{}\0{job_file}", os_text::encode(folder)).as_bytes()).to_hex();
    os_text::path(job_file).is_file().then(|| records_folder().join(&name[..32]))
}

/// Adds files that have come back to the record of the job's workflow, if they have come into its folder.
pub(crate) fn note_downloaded(job: &JobView, folder: &Path, files: &[FileEntry]) -> io::Result<()> {
    let Some(Origin { folder: own, record: Some(record), .. }) = &job.definition.origin else { return Ok(()) };
    let own = os_text::path(own);
    let record = os_text::path(record);
    let is_kept_here = record.parent() == Some(&records_folder()) && record.exists();
    if is_kept_here && folder.canonicalize().ok() == own.canonicalize().ok() {
        // A failed member's files have come back aside already.
        let placed = files.iter().filter(|file| !Path::new(&file.path).starts_with(ASIDE_FOLDER));
        written::note(&record, &own, &Vec::from_iter(placed.cloned()))?;
    }
    Ok(())
}

fn records_folder() -> PathBuf {
    state_home().join("workflows")
}

impl Cleanup {
    /// Says what would be moved aside, if anything.
    pub fn preview(&self) -> Option<String> {
        self.describe_stale().map(|files| format!("Would move aside {files}."))
    }

    /// Moves the stale files aside, and says so if there were any.
    pub fn carry_out(&self) -> Result<Option<String>, Error> {
        let Some(record) = &self.record else { return Ok(None) };
        let described = self.describe_stale();
        let keep_record = |lines: Vec<Line>| {
            DirBuilder::new().recursive(true).mode(0o700).create(record.parent().unwrap_or(record))?;
            written::append(record, lines)
        };
        let cannot_keep = |error| io::Error::other(format!("cannot write {}: {error}", record.display()));
        let absolute = |path: &String| written::absolute(&self.folder, path);
        keep_record(self.new_sources.iter().map(absolute).map(Line::Source).collect()).map_err(cannot_keep)?;
        // A folder comes after its files.
        for path in self.stale.iter().rev() {
            let cannot_move =
                |error| io::Error::other(format!("cannot move {} aside: {error}", os_text::readable(path)));
            self.clear(&os_text::path(path)).map_err(cannot_move)?;
        }
        keep_record(self.stale.iter().map(absolute).map(Line::Moved).collect()).map_err(cannot_keep)?;
        Ok(described.map(|files| format!("Moved to {ASIDE_FOLDER}/: {files}.")))
    }

    /// Folders are not moved, as the user may have put files there. Those that are left empty go.
    fn clear(&self, path: &Path) -> io::Result<()> {
        if self.is_file(path) {
            move_aside(&self.folder, path)?;
        }
        _ = fs::remove_dir(self.folder.join(path));
        let mut above =
            path.ancestors().skip(1).filter(|folder| folder.is_relative() && !folder.as_os_str().is_empty());
        _ = above.try_for_each(|folder| fs::remove_dir(self.folder.join(folder)));
        Ok(())
    }

    /// Whether there is a file or a link.
    fn is_file(&self, path: &Path) -> bool {
        self.folder.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
    }

    fn describe_stale(&self) -> Option<String> {
        let files = Vec::from_iter(self.stale.iter().filter(|path| self.is_file(&os_text::path(path))));
        let names = files.iter().take(NAMES_SHOWN).map(|path| os_text::readable(path).escape_debug().to_string());
        let names = Vec::from_iter(names.chain((files.len() > NAMES_SHOWN).then(|| "...".into()))).join(", ");
        (!files.is_empty()).then(|| format!("{} left from an earlier run ({names})", counted(files.len(), "file")))
    }
}

impl Client {
    /// Its items are read only if they are `wanted`, or if its outputs' names depend on them.
    fn stored_job(&self, reference: &str, wanted: bool) -> Result<StoredJob, Error> {
        let view = self.job(reference)?.job;
        let Definition { placeholder, params, out, .. } = &view.definition;
        let placeholders = Placeholders::new(placeholder.as_deref(), params);
        let items = match view.counts.total {
            count if !wanted && !out.iter().any(|output| placeholders.are_in(output)) => {
                Some(Items::Range { first: 0, step: 1, count, width: 0 })
            }
            ..=MAX_LISTED_MEMBERS => Some(self.items_of(&view)?),
            _ => None,
        };
        Ok(StoredJob { view, items })
    }

    fn items_of(&self, job: &JobView) -> Result<Items, Error> {
        let definition = &job.definition;
        if definition.placeholder.is_none() && definition.params.is_empty() && job.counts.total == 1 {
            return Ok(Items::None);
        }
        let mut rows = List::default();
        self.each_member(job.id, 0, "values=false", |member| {
            rows.extend([member.row(&definition.params).unwrap_or_default()]);
            Ok(())
        })?;
        Ok(Items::List(rows))
    }
}
