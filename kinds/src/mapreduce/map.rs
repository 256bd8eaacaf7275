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

/// Writes a command's stdin.
type Feed<'a> = Box<dyn FnOnce(&mut dyn Write) -> anyhow::Result<()> + Send + 'a>;

/// The rest is for the user's commands.
const SORTING_SHARE: f64 = 0.5;

/// One mapper of `anagrammer mapreduce`. It leaves a sorted run for each reducer that gets lines from it.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Map {
    /// A shell command that reads lines, and prints lines of key, tab, value.
    pub command: String,
    /// A shell command that gets this mapper's lines sorted, and prints fewer in their place.
    pub combiner: Option<String>,
    /// What the command reads, one after another.
    pub pieces: Vec<Piece>,
    /// How many reducers there are.
    pub reducers: u32,
}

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
        let input = match self.pieces.as_slice() {
            [first, _, _, _, ..] => format!("{first} and {} more files", self.pieces.len() - 1),
            few => Vec::from_iter(few.iter().map(Piece::to_string)).join(", "),
        };
        let budget =
            (job.mebibytes * SORTING_SHARE * f64::from(1 << 20)) as usize >> usize::from(self.combiner.is_some());
        let sorted_output = |role, command, reducers, feed: Feed<'_>| {
            let mut sorter = Sorter::new(reducers, budget, job.scratch()?);
            Shell { role, command, input: &input }
                .run(Stdio::piped(), feed, |output| each_line(output, |line| sorter.add(line)))?;
            anyhow::Ok(sorter)
        };
        let mut files = Vec::new();
        for piece in &self.pieces {
            files.extend(tree::files_in(&job.fetch(&piece.file)?)?.into_values().map(|path| (piece, path)));
        }
        let feed = Box::new(|out: &mut dyn Write| files.iter().try_for_each(|(piece, path)| piece.feed(path, out)));
        let mut sorter =
            sorted_output("mapper", &self.command, if self.combiner.is_some() { 1 } else { self.reducers }, feed)?;
        if let Some(combiner) = &self.combiner {
            let feed = Box::new(move |out: &mut dyn Write| sorter.finish(&mut |record| Ok(record.write_lines(out)?)));
            sorter = sorted_output("combiner", combiner, self.reducers, feed)?;
        }
        let (mut writer, mut reducers, mut lines) = (None::<Writer>, Vec::new(), 0);
        sorter.finish(&mut |record| {
            if reducers.last() != Some(&record.reducer) {
                reducers.push(record.reducer);
                writer
                    .replace(Writer::create(&job.output.join(run_name(record.reducer)))?)
                    .map(Writer::finish)
                    .transpose()?;
            }
            lines += u64::from(record.count);
            writer.iter_mut().try_for_each(|writer| writer.write(record))
        })?;
        writer.map(Writer::finish).transpose()?;
        Ok(json!({"lines": lines, "reducers": reducers}))
    }
}
