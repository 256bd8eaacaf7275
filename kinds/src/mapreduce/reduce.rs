use std::fs::File;
use std::path::Path;

use anagrammer_spec::location::Location;
use anyhow::ensure;
use serde_json::{Value, json};

use super::runs::{Unreadable, merge};
use super::shell::Shell;
use crate::{Job, Kind};

/// A reducer's error starts with this, and the run's number in its spec, if a mapper must be run again.
pub const LOST_RUN: &str = "lost run ";

/// One reducer of `anagrammer mapreduce`. It leaves `part-NNNNN`.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reduce {
    /// A shell command that reads lines of key, tab, value, sorted by key.
    pub command: String,
    /// The runs that mappers have left for it.
    pub runs: Vec<Location>,
    /// Which reducer this is, from 0.
    pub number: u32,
}

impl Kind for Reduce {
    const NAME: &str = "reduce";
    const MEBIBYTES: f64 = super::MEBIBYTES;

    fn check(&mut self, _: &Path) -> anyhow::Result<()> {
        ensure!(!self.command.trim().is_empty(), "the reducer's command is empty");
        Ok(())
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.runs.iter_mut().collect()
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let lost = |at: usize| format!("{LOST_RUN}{at}");
        let runs =
            self.runs.iter().enumerate().map(|(at, run)| job.fetch(run).map_err(|error| error.context(lost(at))));
        let (runs, name) = (runs.collect::<Result<Vec<_>, _>>()?, format!("part-{:05}", self.number));
        let shell = Shell { role: "reducer", command: &self.command, input: &format!("the sorted lines for {name}") };
        let feed =
            |out: &mut dyn std::io::Write| merge(runs.clone(), &job.work, &mut |record| Ok(record.write_lines(out)?));
        shell.run(File::create(job.output.join(&name))?.into(), feed, |_| Ok(())).map_err(|error| {
            match error.downcast_ref().and_then(|Unreadable(path)| runs.iter().position(|run| run == path)) {
                Some(at) => error.context(lost(at)),
                None => error,
            }
        })?;
        Ok(json!({"bytes": job.output.join(name).metadata()?.len()}))
    }
}
