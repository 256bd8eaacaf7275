//! A reducer: runs the user's command on the merge of its runs.

use std::fs::File;
use std::path::Path;

use anagrammer_spec::location::Location;
use anyhow::ensure;
use serde_json::{Value, json};

use super::runs::{Unreadable, merge};
use super::shell::Shell;
use crate::{Job, Kind};

/// The value of a reducer that has failed because a mapper must run again.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct LostRun {
    /// Which of its runs it could not read, from 0.
    pub lost_run: usize,
}

/// The name of this reducer's file.
pub fn part_name(reducer: u32) -> String {
    format!("part-{reducer:05}")
}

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
        let mut runs = Vec::new();
        for (number, run) in self.runs.iter().enumerate() {
            runs.push(job.fetch(run).map_err(|error| lost(number, error, job))?);
        }
        let name = part_name(self.number);
        let part = job.output.join(&name);
        let input = format!("the sorted lines for {name}");
        let shell = Shell { role: "reducer", command: &self.command, input: &input, input_file: None };
        let feed =
            |out: &mut dyn std::io::Write| merge(runs.clone(), &job.work, &mut |record| Ok(record.write_lines(out)?));
        if let Err(error) = shell.run(File::create(&part)?.into(), feed, |_| Ok(())) {
            let unreadable = error.downcast_ref().and_then(|Unreadable(path)| runs.iter().position(|run| run == path));
            return Err(if let Some(number) = unreadable { lost(number, error, job) } else { error });
        }
        Ok(json!({"bytes": part.metadata()?.len()}))
    }
}

/// Leaves word of which run is lost, and gives the error to fail with.
fn lost(lost_run: usize, error: anyhow::Error, job: &Job) -> anyhow::Error {
    match job.set_value(&json!(LostRun { lost_run })) {
        Ok(()) => error.context("a mapper's output is lost"),
        Err(unwritten) => unwritten.into(),
    }
}
