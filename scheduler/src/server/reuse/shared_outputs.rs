//! The folders, patterns and `file:` targets that all of a job's members write to.
//!
//! Which member made which file there is often not known. So the files are recorded once, when the job ends, and a
//! later job can tell whether any has changed since.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::pattern::has_wildcard;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::stamp::Stamp;
use anagrammer_transfer::tree;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::store::{Error, JobSpec, Reader};

/// The files that a job's members have left in the places that they share, by path.
#[derive(Serialize, Deserialize)]
pub struct SharedOutputs(BTreeMap<String, Stamp>);

/// How an earlier job's shared outputs were when a resumed job began.
pub enum SharedState {
    /// It has none, or it was killed before they were recorded.
    Unknown,
    Intact(SharedOutputs),
    Changed,
}

impl SharedOutputs {
    /// Whether the job has any such place on this machine.
    pub fn are_in(spec: &JobSpec) -> bool {
        !templates(spec).is_empty()
    }

    /// The job's files in those places as they are now, as JSON, if it has any.
    pub fn record(reader: &Reader, job: JobId) -> Result<Option<String>, Error> {
        let spec = reader.job_spec(job)?;
        let folder = os_text::path(spec.folder().unwrap_or_default());
        let mut roots = Vec::from_iter(templates(&spec).into_iter().flat_map(|template| roots(&folder, template)));
        // A job's only member lists such a file itself.
        roots.retain(|root| root.is_dir() || spec.command().is_some_and(|command| command.has_items));
        if roots.is_empty() {
            return Ok(None);
        }
        // Older files are not the job's, nor those of a result that it has reused. Some file systems keep whole seconds.
        let mut first = reader.submitted(job)?;
        if spec.is_gated {
            reader.each_result(job, 0, Time::now(), |_, result| {
                let started = CommandResult::from_report(&result.report).started;
                first = if result.has_succeeded { first.min(started) } else { first };
            })?;
        }
        let since = first.as_secs_f64() as i64 - 1;
        let found = roots.into_iter().flat_map(WalkDir::new).flatten().filter(|found| found.file_type().is_file());
        let own = found.filter(|found| found.path().metadata().is_ok_and(|file| file.ctime() >= since));
        let files = own.filter_map(|found| Some((os_text::encode(found.path()), stamp(found.path())?)));
        Ok(serde_json::to_string(&SharedOutputs(files.collect())).ok())
    }
}

impl SharedState {
    /// Compares what [`SharedOutputs::record`] gave with the disk.
    pub fn of(record: Option<&str>) -> SharedState {
        let Some(record) = record else { return SharedState::Unknown };
        let is_intact = |outputs: &SharedOutputs| {
            outputs
                .0
                .iter()
                .all(|(name, recorded)| stamp(&os_text::path(name)).is_some_and(|now| now.looks_like(recorded)))
        };
        serde_json::from_str(record).ok().filter(is_intact).map_or(SharedState::Changed, SharedState::Intact)
    }

    /// Whether the file is known to be as the job left it.
    pub fn has(&self, path: &Path) -> bool {
        matches!(self, SharedState::Intact(outputs) if outputs.0.contains_key(&os_text::encode(path)))
    }
}

/// The outputs that are the same for all members, and that they do not send to the store.
fn templates(spec: &JobSpec) -> Vec<&String> {
    let Some(command) = spec.command().filter(|command| command.is_reusable()) else { return Vec::new() };
    let placeholders = Placeholders::of(command);
    let is_on_disk = |output: &str| if is_uri(output) { target_path(output).is_some() } else { command.cwd.is_some() };
    command.outputs.iter().filter(|output| !placeholders.are_in(output) && is_on_disk(output)).collect()
}

fn roots(folder: &Path, output: &str) -> Vec<PathBuf> {
    if is_uri(output) {
        Vec::from_iter(target_path(output))
    } else if has_wildcard(output) {
        tree::matches(folder, output)
    } else {
        vec![folder.join(os_text::decode(output))]
    }
}

fn target_path(uri: &str) -> Option<PathBuf> {
    uri.parse::<Location>().ok()?.path().map(PathBuf::from)
}

fn stamp(file: &Path) -> Option<Stamp> {
    file.metadata().ok().as_ref().map(Stamp::of)
}
