//! Turns a Kuhnuri task into a job. Anyone can post to that queue, so nothing in a task is trusted.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anagrammer_client::{JobRequest, Text};
use anagrammer_kinds::Kind;
use anagrammer_kinds::dita::{Dita, is_within};
use anagrammer_spec::location::Location;
use anagrammer_spec::parse::parse_naming_fields;
use anagrammer_transfer::archive;
use anyhow::{Context, ensure};
use serde_json::Value;

use super::settings::Settings;

/// Our named queue for these jobs, so that it can be capped and paused.
pub const QUEUE: &str = "kuhnuri";

#[derive(serde::Deserialize)]
pub struct Task {
    pub id: String,
    input: Location,
    /// Only a chain's last step has one.
    output: Option<Location>,
    transtype: String,
    #[serde(default)]
    params: BTreeMap<String, Text>,
}

impl Settings {
    /// Where the steps of a chain leave their zips for the next.
    pub fn chain_folder(&self) -> PathBuf {
        self.temp.as_ref().unwrap_or(&self.data).join("chains")
    }

    /// The roots that are folders.
    fn folders(&self) -> Vec<PathBuf> {
        self.roots.iter().filter_map(Location::path).map(PathBuf::from).collect()
    }

    fn check_within_roots(&self, what: &str, location: &Location, folders: &[PathBuf]) -> anyhow::Result<()> {
        let is_allowed = match location.container() {
            Location::Path(path) => is_within(path, folders),
            Location::Web(url) => self.roots.iter().any(|root| {
                let is_below = |path: &str| url.path().starts_with(&format!("{}/", path.trim_end_matches('/')));
                matches!(root, Location::Web(root) if root.origin() == url.origin() && is_below(root.path()))
            }),
            Location::S3(object) => {
                self.roots.iter().any(|root| matches!(root, Location::S3(root) if object.is_below(root)))
            }
            Location::Jar(..) => false,
        };
        ensure!(is_allowed, "the {what} {location} is outside this worker's roots (--kuhnuri-root)");
        Ok(())
    }
}

impl Task {
    pub fn read(task: &Value) -> anyhow::Result<Task> {
        let task: Task = parse_naming_fields(&task.to_string()).map_err(anyhow::Error::msg)?;
        let is_name = (1..=150).contains(&task.id.len()) && !task.id.contains(|c: char| c == '/' || c.is_control());
        ensure!(is_name, "the task's id cannot be part of a file's name");
        Ok(task)
    }

    pub fn job(&self, settings: &Settings) -> anyhow::Result<JobRequest> {
        let Settings { transtypes, .. } = settings;
        let is_known = transtypes.contains(&self.transtype);
        ensure!(is_known, "the transtype \"{}\" is none of {}", self.transtype, transtypes.join(", "));
        settings.check_within_roots(
            "input",
            &self.input,
            &[settings.folders(), vec![settings.chain_folder()]].concat(),
        )?;
        let zip = self.zip(settings)?;
        if self.output.is_some() {
            settings.check_within_roots("output", &zip, &settings.folders())?;
        }
        let dita = Dita {
            input: self.input.clone(),
            transtypes: vec![self.transtype.clone()],
            params: self.params.clone(),
            files: BTreeMap::new(),
            file_lists: BTreeMap::new(),
            toolkit: None,
            confine_to: Some(settings.folders()),
        };
        let outputs = vec![Location::Jar(zip.into(), String::new()).uri()];
        Ok(JobRequest { name: Some(self.id.clone()), queue: Some(QUEUE.into()), outputs, ..dita.request() })
    }

    /// A folder gets a zip that is named after the task. Any other target is the zip itself.
    fn zip(&self, settings: &Settings) -> anyhow::Result<Location> {
        let name = format!("{}.zip", self.id);
        Ok(match self.output.as_ref().map(Location::container) {
            None => Location::Path(settings.chain_folder().join(name)),
            Some(place @ Location::Path(path)) if place.name().is_empty() || path.is_dir() => {
                Location::Path(path.join(name))
            }
            Some(place @ Location::Web(url)) if place.name().is_empty() => {
                let mut url = url.clone();
                url.path_segments_mut().ok().context("the output has no path")?.pop_if_empty().push(&name);
                Location::Web(url)
            }
            Some(Location::S3(folder)) if folder.is_folder() => Location::S3(folder.join(&name)),
            Some(zip) => zip.clone(),
        })
    }

    /// For a step in the middle of a chain, what the next is to read.
    pub fn next_input(&self, settings: &Settings) -> Option<String> {
        let zip = self.zip(settings).ok().filter(|_| self.output.is_none())?;
        let namesake =
            Some(self.input.name()).filter(|name| zip.path().is_some_and(|zip| archive::has_entry(zip, name)));
        Some(Location::Jar(zip.into(), namesake.unwrap_or_default()).uri())
    }
}
