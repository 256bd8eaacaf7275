//! The folders, patterns and `file:` targets that all of a run's members write to.
//!
//! Which member made which file there is often not known. So they are noted once, when the run ends, and a later run
//! can tell whether any has changed since.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anagrammer_client::JobRequest;
use anagrammer_proto::time::Time;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::placeholders::{has_placeholder, has_wildcard};
use anagrammer_transfer::tree;
use anagrammer_unix::os_text;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::identity::path_of;

#[derive(Default, Serialize, Deserialize)]
pub struct SharedOutputs {
    /// Paths, each with whether it is a pattern.
    places: Vec<(String, bool)>,
    /// Older files are not the run's. In whole seconds, as some file systems keep no more.
    since: i64,
    /// Each file's length and time, once the run has ended.
    files: Option<BTreeMap<String, (u64, i64, i64)>>,
}

impl SharedOutputs {
    pub fn of(job: &JobRequest) -> SharedOutputs {
        let shared = job.outputs.iter().filter(|output| !has_placeholder(output));
        let place =
            |output: &String| Some((os_text::encode(path_of(job, output)?), !is_uri(output) && has_wildcard(output)));
        let since = Time::now().as_secs_f64() as i64 - 1;
        SharedOutputs { places: shared.filter_map(place).collect(), since, files: None }
    }

    /// For a run that takes over results of `earlier`'s, and with them their files.
    pub fn inherit(&mut self, earlier: &SharedOutputs) {
        self.since = self.since.min(earlier.since);
    }

    pub fn is_noted(&self) -> bool {
        self.files.is_some() || self.places.is_empty()
    }

    pub fn note(&mut self) {
        let roots = self.places.iter().flat_map(|(place, is_pattern)| match is_pattern {
            true => Vec::from_iter(match place.strip_prefix('/') {
                Some(pattern) => tree::matches(Path::new("/"), pattern),
                None => tree::matches(Path::new("."), place),
            }),
            false => vec![os_text::path(place)],
        });
        let found = roots.flat_map(WalkDir::new).flatten().filter(|found| found.file_type().is_file());
        let own = found.filter(|found| found.path().metadata().is_ok_and(|file| file.ctime() >= self.since));
        self.files =
            Some(own.filter_map(|found| Some((os_text::encode(found.path()), stamp(found.into_path())?))).collect());
    }

    pub fn are_intact(&self) -> bool {
        self.files.iter().flatten().all(|(name, noted)| stamp(os_text::path(name)) == Some(*noted))
    }
}

fn stamp(file: PathBuf) -> Option<(u64, i64, i64)> {
    file.metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}
