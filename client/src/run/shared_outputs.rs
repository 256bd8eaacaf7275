//! The folders, patterns and `file:` targets that all of a run's members write to.
//!
//! Which member made which file there is often not known. So they are recorded once, when the run ends, and a later run
//! can tell whether any has changed since.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::placeholders::{Placeholders, has_wildcard};
use anagrammer_transfer::tree;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::paths::local_path;

/// The files that a run's members have left in the places that they share.
#[derive(Default, Serialize, Deserialize)]
pub struct SharedOutputs {
    places: Vec<Place>,
    /// Older files are not the run's. In whole seconds, as some file systems keep no more.
    since: i64,
    /// Each file by its path, once the run has ended.
    files: Option<BTreeMap<String, Stamp>>,
}

/// Older state folders have this and the next as lists, so the order of their fields must stay.
#[derive(Serialize, Deserialize)]
struct Place {
    path: String,
    is_pattern: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    bytes: u64,
    mtime: i64,
    mtime_nsec: i64,
}

impl SharedOutputs {
    pub fn of(job: &JobRequest) -> SharedOutputs {
        let place = |output: &String| {
            let path = os_text::encode(local_path(job.cwd.as_deref(), output)?);
            Some(Place { path, is_pattern: !is_uri(output) && has_wildcard(output) })
        };
        let placeholders = Placeholders::of_request(job);
        let places = job.outputs.iter().filter(|output| !placeholders.are_in(output)).filter_map(place).collect();
        SharedOutputs { places, since: Time::now().as_secs_f64() as i64 - 1, files: None }
    }

    /// For a run that takes over results of `earlier`'s, and with them their files.
    pub fn inherit(&mut self, earlier: &SharedOutputs) {
        self.since = self.since.min(earlier.since);
    }

    pub fn is_recorded(&self) -> bool {
        self.files.is_some() || self.places.is_empty()
    }

    /// Records the files as they are now.
    pub fn record(&mut self) {
        let roots = self.places.iter().flat_map(|Place { path, is_pattern }| {
            if *is_pattern { tree::matches(Path::new("."), path) } else { vec![os_text::path(path)] }
        });
        let found = roots.flat_map(WalkDir::new).flatten().filter(|found| found.file_type().is_file());
        let own = found.filter(|found| found.path().metadata().is_ok_and(|file| file.ctime() >= self.since));
        self.files =
            Some(own.filter_map(|found| Some((os_text::encode(found.path()), stamp(found.path())?))).collect());
    }

    /// Whether every recorded file is still as it was.
    pub fn are_intact(&self) -> bool {
        self.files.iter().flatten().all(|(name, recorded)| stamp(&os_text::path(name)).as_ref() == Some(recorded))
    }
}

fn stamp(file: &Path) -> Option<Stamp> {
    file.metadata().ok().map(|file| Stamp { bytes: file.len(), mtime: file.mtime(), mtime_nsec: file.mtime_nsec() })
}

#[test]
fn outputs_that_were_recorded_as_lists_are_still_checked() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = os_text::encode(file.path());
    let Stamp { bytes, mtime, mtime_nsec } = stamp(file.path()).unwrap();
    let stored =
        serde_json::json!({"places": [[path, false]], "since": 0, "files": {&path: [bytes, mtime, mtime_nsec]}});
    let outputs: SharedOutputs = serde_json::from_str(&stored.to_string()).unwrap();
    assert!(outputs.are_intact());
    std::fs::write(&file, "edited").unwrap();
    assert!(!outputs.are_intact());
}
