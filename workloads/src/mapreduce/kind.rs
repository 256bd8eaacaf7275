//! Map/reduce as a kind of job.

use std::path::Path;

use anagrammer_kinds::mapreduce::{MAX_REDUCERS, MEBIBYTES, Map};
use anagrammer_kinds::{Job, Kind};
use anagrammer_proto::job::JobId;
use anagrammer_spec::location::Location;
use anagrammer_transfer::Artifact;
use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MapReduce, splits};
use crate::ServerBackend;

/// Runs a map/reduce of shell commands. Each mapper and reducer is a job of its own, with this job's options.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// A shell command that reads input lines, and prints lines of key, tab, value.
    pub map: String,
    /// A shell command that reads those lines, sorted by key, and prints the result.
    pub reduce: String,
    /// A shell command that reads one mapper's lines, sorted by key, and prints fewer in their place.
    pub combine: Option<String>,
    /// How many reducers share the keys: 1 by default.
    #[serde(default = "one")]
    pub reducers: u32,
    /// How many bytes of input a mapper gets. By default an eighth, from 1 to 128 MiB.
    pub split: Option<u64>,
    /// Files, folders or URIs.
    pub inputs: Vec<Location>,
    /// The folder for `part-00000` and the others, or a URI. Without it, they are the job's files.
    pub output: Option<Location>,
    /// The command's own folder for the mappers' output, in place of one in the server's state folder.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch: Option<Location>,
}

fn one() -> u32 {
    1
}

/// The job's value.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// The mapper or reducer that has failed, and so ended the job.
    pub failed: Option<JobId>,
    /// The first few that succeeded, but wrote on stderr. A command in a pipeline can fail without its shell failing.
    pub with_stderr: Vec<JobId>,
}

impl Kind for Spec {
    const NAME: &str = "mapreduce";
    const MEBIBYTES: f64 = MEBIBYTES;
    const REPLACES: &[&str] = &["part-[0-9][0-9][0-9][0-9][0-9]"];
    const IS_WORKLOAD: bool = true;

    fn check(&mut self, here: &Path) -> anyhow::Result<()> {
        let mut commands = [&self.map, &self.reduce].into_iter().chain(&self.combine);
        ensure!(
            commands.all(|command| !command.trim().is_empty()),
            "a command is empty; `cat` passes lines on as they are"
        );
        ensure!((1..=MAX_REDUCERS).contains(&self.reducers), "reducers: there must be from 1 to {MAX_REDUCERS}");
        ensure!(!self.inputs.is_empty(), "inputs: there must be at least one");
        ensure!(matches!(self.scratch, None | Some(Location::Path(_))), "scratch: it must be a path");
        self.output.iter_mut().chain(&mut self.scratch).for_each(|location| location.anchor(here));
        Ok(())
    }

    fn title(&mut self) -> String {
        Self::NAME.into()
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.inputs.iter_mut().collect()
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let backend = ServerBackend::connect(job)?;
        let folder = self.scratch.as_ref().and_then(Location::path).unwrap_or(&backend.folder).to_path_buf();
        let (shares, snapshot) = splits::share_out(self, job, &folder, backend.is_here)?;
        snapshot.check_same_as_at_first(&backend.folder)?;
        let mapper =
            |pieces| Map { command: self.map.clone(), combiner: self.combine.clone(), pieces, reducers: self.reducers };
        let mappers = shares.into_iter().map(mapper).collect();

        let mut workload = MapReduce::new(self, mappers, snapshot, folder);
        let ran = backend.run(&mut workload, |_| Ok(()));
        job.set_value(&json!(workload.summary))?;
        ran?;

        let own_files = Location::Path(job.output.clone());
        let replaces = Vec::from_iter(Self::REPLACES.iter().map(|pattern| pattern.to_string()));
        let target = self.output.as_ref().unwrap_or(&own_files);
        Artifact::Folder(workload.parts()).deliver(target, &replaces, &workload.folder, &job.aws)?;
        Ok(json!(workload.summary))
    }
}
