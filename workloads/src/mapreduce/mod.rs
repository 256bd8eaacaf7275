//! Map/reduce: a job for each mapper, and once they are all done, one for each reducer.
//!
//! Each mapper leaves a sorted *run* for each reducer, in a folder on the server's machine. A run that turns out to be
//! lost or damaged is made again, in another round.

mod inputs;
mod kind;
mod splits;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_kinds::Kind;
use anagrammer_kinds::mapreduce::{LostRun, Map, Mapped, Reduce, part_name, run_name};
use anagrammer_proto::api::JobRequest;
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::JobId;
use anagrammer_proto::workload::{Step, StepResult};
use anagrammer_spec::location::Location;
use anagrammer_transfer::tree::Tree;
use anagrammer_unix::say;
use anyhow::{Context, ensure};

use self::inputs::Snapshot;
pub use self::inputs::{list_files, spool};
pub use self::kind::{Spec, Summary};
use crate::backend::report_of;
use crate::{Backend, Workload};

/// How often mappers or reducers are run, if their output keeps getting lost.
const ROUNDS: usize = 3;
/// How many of the jobs that wrote on stderr are named in the summary.
const NAMED_FOR_STDERR: usize = 3;

/// A map/reduce in progress.
struct MapReduce {
    mappers: Vec<Map>,
    reduce_command: String,
    reducers: u32,
    snapshot: Snapshot,
    /// Where the runs and the parts go.
    folder: PathBuf,
    /// What each mapper has left, while that is believed to be whole.
    outputs: Vec<Option<MapOutput>>,
    /// The jobs that have no result yet.
    running: BTreeMap<JobId, Task>,
    map_rounds: usize,
    reduce_rounds: usize,
    /// Whether the input has been checked since a mapper last read it.
    is_input_checked: bool,
    /// How many reducers of the latest round have succeeded.
    reduced: u32,
    summary: Summary,
}

struct MapOutput {
    folder: PathBuf,
    /// The reducers that it has lines for, in order.
    reducers: Vec<u32>,
}

enum Task {
    Map {
        mapper: usize,
        folder: PathBuf,
    },
    /// The mappers are in the order of its runs.
    Reduce {
        mappers: Vec<usize>,
    },
}

impl MapReduce {
    fn new(spec: &Spec, mappers: Vec<Map>, snapshot: Snapshot, folder: PathBuf) -> MapReduce {
        MapReduce {
            outputs: mappers.iter().map(|_| None).collect(),
            mappers,
            reduce_command: spec.reduce.clone(),
            reducers: spec.reducers,
            snapshot,
            folder,
            running: BTreeMap::new(),
            map_rounds: 0,
            reduce_rounds: 0,
            is_input_checked: false,
            reduced: 0,
            summary: Summary::default(),
        }
    }

    /// The files of the latest round of reducers, by name.
    fn parts(&self) -> Tree {
        let folder = self.folder_for("parts", self.reduce_rounds);
        (0..self.reducers).map(part_name).map(|name| (name.clone(), folder.join(name))).collect()
    }

    /// Each round has folders of its own, so that no reducer reads a mixture of two.
    fn folder_for(&self, name: &str, round: usize) -> PathBuf {
        self.folder.join(if round > 1 { format!("{name}.{round}") } else { name.into() })
    }

    fn forget_lost_output(&mut self) {
        let is_lost = |output: &mut MapOutput| {
            output.reducers.iter().any(|reducer| !output.folder.join(run_name(*reducer)).exists())
        };
        for output in &mut self.outputs {
            output.take_if(is_lost);
        }
    }

    fn plan_mappers(&mut self) -> Vec<(Step, Task)> {
        self.map_rounds += 1;
        self.is_input_checked = false;
        if self.map_rounds > 1 {
            say!("A mapper's output is lost, so it runs again.");
        }
        let missing = (0..self.mappers.len()).filter(|mapper| self.outputs[*mapper].is_none());
        let plan = |mapper: usize| {
            let folder = self.folder_for(&format!("map-{mapper}"), self.map_rounds);
            let step = step(self.mappers[mapper].request(), format!("map {mapper}"), &folder);
            (step, Task::Map { mapper, folder })
        };
        missing.map(plan).collect()
    }

    /// All of them each time, as a mapper that has run again need not have printed the same.
    fn plan_reducers(&mut self) -> Vec<(Step, Task)> {
        self.reduce_rounds += 1;
        let folder = self.folder_for("parts", self.reduce_rounds);
        let plan = |number: u32| {
            let mut mappers = Vec::new();
            let mut runs = Vec::new();
            for (mapper, output) in self.outputs.iter().enumerate() {
                if let Some(output) = output.as_ref().filter(|output| output.reducers.binary_search(&number).is_ok()) {
                    mappers.push(mapper);
                    runs.push(Location::Path(output.folder.join(run_name(number))));
                }
            }
            let reduce = Reduce { command: self.reduce_command.clone(), runs, number };
            (step(reduce.request(), format!("reduce {number}"), &folder), Task::Reduce { mappers })
        };
        (0..self.reducers).map(plan).collect()
    }
}

impl Workload for MapReduce {
    fn add_members(&mut self, backend: &mut impl Backend) -> anyhow::Result<()> {
        if !self.running.is_empty() {
            return Ok(());
        }
        if self.map_rounds > 0 && !self.is_input_checked {
            self.snapshot.check_unchanged()?;
            self.is_input_checked = true;
        }
        self.forget_lost_output();
        self.reduced = 0;
        let is_mapped = self.outputs.iter().all(Option::is_some);
        let rounds = if is_mapped { self.reduce_rounds } else { self.map_rounds };
        ensure!(rounds < ROUNDS, "mappers' output was lost {ROUNDS} times over in {}", self.folder.display());
        let planned = if is_mapped { self.plan_reducers() } else { self.plan_mappers() };
        let (steps, tasks): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
        self.running.extend(backend.open(steps)?.into_iter().zip(tasks));
        Ok(())
    }

    fn take_result(&mut self, result: StepResult) -> anyhow::Result<()> {
        let job = result.member.job;
        let task = self.running.remove(&job).context("a result is for no mapper or reducer")?;
        if let Task::Reduce { mappers } = &task
            && let Some(&mapper) = value_of(&result).and_then(|LostRun { lost_run }| mappers.get(lost_run))
        {
            self.outputs[mapper] = None;
            return Ok(());
        }
        self.summary.failed = (!result.succeeded).then_some(job);
        let report: CommandResult = report_of(&result).with_context(|| format!("job {job}"))?;
        if !report.stderr.is_empty() && self.summary.with_stderr.len() < NAMED_FOR_STDERR {
            self.summary.with_stderr.push(job);
        }
        match task {
            Task::Map { mapper, folder } => {
                let Mapped { reducers, .. } = value_of(&result).context("a mapper's value is malformed")?;
                self.outputs[mapper] = Some(MapOutput { folder, reducers });
            }
            Task::Reduce { .. } => self.reduced += 1,
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.reduced == self.reducers && self.parts().values().all(|part| part.exists())
    }
}

/// A job that delivers its files to `folder`.
fn step(job: JobRequest, name: String, folder: &Path) -> Step {
    let outputs = vec![Location::Path(folder.into()).uri()];
    Step::Job(Box::new(JobRequest { name: Some(name), outputs, ..job }))
}

/// The value that a job returned. Those of mappers and reducers are small enough to come with the result.
fn value_of<T: serde::de::DeserializeOwned>(result: &StepResult) -> Option<T> {
    let value = result.report.parse::<CommandResult>().ok()?.value.inline()?;
    serde_json::from_slice(&value).ok()
}
