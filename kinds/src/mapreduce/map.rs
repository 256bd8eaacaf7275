//! A mapper: runs the user's command on its pieces, and sorts what that prints.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use anagrammer_spec::location::Location;
use anagrammer_transfer::tree;
use anyhow::ensure;
use serde_json::{Value, json};

use super::runs::Writer;
use super::shell::{Shell, each_line};
use super::sorter::Sorter;
use super::{MAX_REDUCERS, Piece};
use crate::{Job, Kind};

/// How much of the job's memory is for sorting. The rest is for the user's commands.
const SORTING_SHARE: f64 = 0.5;

/// One mapper of `anagrammer mapreduce`. It leaves a sorted run for each reducer that gets lines from it.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Map {
    /// A shell command that reads lines, and prints lines of key, tab, value.
    pub command: String,
    /// A shell command that gets this mapper's lines sorted, and prints fewer in their place.
    pub combiner: Option<String>,
    /// What the command reads. It runs once for each file.
    pub pieces: Vec<Piece>,
    /// How many reducers there are.
    pub reducers: u32,
}

/// A mapper's value.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Mapped {
    /// How many lines it has left.
    pub lines: u64,
    /// The reducers that it has left a run for, in order.
    pub reducers: Vec<u32>,
}

/// The name of a mapper's file for this reducer.
pub fn run_name(reducer: u32) -> String {
    format!("run-{reducer:05}")
}

impl Kind for Map {
    const NAME: &str = "map";
    const MEBIBYTES: f64 = super::MEBIBYTES;

    fn check(&mut self, _: &Path) -> anyhow::Result<()> {
        ensure!((1..=MAX_REDUCERS).contains(&self.reducers), "reducers: there must be from 1 to {MAX_REDUCERS}");
        ensure!(!self.command.trim().is_empty(), "the mapper's command is empty");
        Ok(())
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.pieces.iter_mut().map(|piece| &mut piece.file).collect()
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let budget = (job.mebibytes * SORTING_SHARE * f64::from(1 << 20)) as usize;
        let Some(combiner) = &self.combiner else {
            let mut sorter = Sorter::new(self.reducers, budget, job.scratch()?);
            self.map(job, &mut sorter)?;
            return write_runs(sorter, &job.output);
        };
        let mut mapped = Sorter::new(1, budget / 2, job.scratch()?);
        self.map(job, &mut mapped)?;
        let mut combined = Sorter::new(self.reducers, budget / 2, job.scratch()?);
        let shell = Shell { role: "combiner", command: combiner, input: &self.describe_input(), input_file: None };
        let feed = move |out: &mut dyn Write| mapped.finish(&mut |record| Ok(record.write_lines(out)?));
        shell.run(Stdio::piped(), feed, |output| each_line(output, |line| combined.add(line)))?;
        write_runs(combined, &job.output)
    }
}

impl Map {
    /// The command runs once for each file, so that it can be told which one it reads.
    fn map(&self, job: &Job, sorter: &mut Sorter) -> anyhow::Result<()> {
        for piece in &self.pieces {
            // A piece that is a folder in an archive has several.
            for (below, path) in tree::files_in(&job.fetch(&piece.file)?)? {
                let name = if below.is_empty() { piece.name() } else { format!("{}/{below}", piece.name()) };
                let input = piece.to_string();
                let shell = Shell { role: "mapper", command: &self.command, input: &input, input_file: Some(&name) };
                let feed = |out: &mut dyn Write| piece.feed(&path, out);
                shell.run(Stdio::piped(), feed, |output| each_line(output, |line| sorter.add(line)))?;
            }
        }
        Ok(())
    }

    fn describe_input(&self) -> String {
        match self.pieces.as_slice() {
            [first, _, _, _, ..] => format!("{first} and {} more files", self.pieces.len() - 1),
            few => Vec::from_iter(few.iter().map(Piece::to_string)).join(", "),
        }
    }
}

/// Writes a run for each reducer that has lines, and gives the job's value.
fn write_runs(sorter: Sorter, folder: &Path) -> anyhow::Result<Value> {
    let mut mapped = Mapped { lines: 0, reducers: Vec::new() };
    let mut writer = None::<Writer>;
    sorter.finish(&mut |record| {
        if mapped.reducers.last() != Some(&record.reducer) {
            mapped.reducers.push(record.reducer);
            writer.take().map(Writer::finish).transpose()?;
            writer = Some(Writer::create(&folder.join(run_name(record.reducer)))?);
        }
        mapped.lines += u64::from(record.count);
        writer.iter_mut().try_for_each(|writer| writer.write(record))
    })?;
    writer.map(Writer::finish).transpose()?;
    Ok(json!(mapped))
}
