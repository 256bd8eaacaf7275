//! `anagrammer mapreduce`: runs the mappers and then the reducers, whose runs lie in a folder beside the output.

mod splits;

use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_client::{JobDetail, JobRequest, State, state_home};
use anagrammer_kinds::Kind;
use anagrammer_kinds::mapreduce::{LOST_RUN, MAX_REDUCERS, Map, Reduce, run_name};
use anagrammer_spec::location::Location;
use anagrammer_spec::units::{counted, parse_mebibytes};
use anagrammer_transfer::{Artifact, Scratch, tree};
use anagrammer_unix::stdio;
use anyhow::anyhow;

use self::splits::Snapshot;
use crate::batch::{self, Batch, value};
use crate::failure::Failure;

/// How often mappers are run, if their output keeps getting lost.
const ROUNDS: usize = 3;
const WARNINGS_SHOWN: usize = 3;
const PARTS: &str = "part-[0-9][0-9][0-9][0-9][0-9]";

/// Run a map/reduce of shell commands, on lines of key, tab, value
#[derive(clap::Args)]
pub struct Arguments {
    /// Reads input lines, and prints lines of key, tab, value
    #[arg(long, value_name = "COMMAND")]
    map: String,
    /// Reads those lines, sorted by key, and prints the result
    #[arg(long, value_name = "COMMAND")]
    reduce: String,
    /// Reads one mapper's lines, sorted by key, and prints fewer in their place
    #[arg(long, alias = "combiner", value_name = "COMMAND")]
    combine: Option<String>,
    /// How many reducers share the keys
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_REDUCERS)))]
    reducers: u32,
    /// How much input a mapper gets [default: an eighth, from 1M to 128M]
    #[arg(long, value_name = "SIZE", value_parser = parse_mebibytes)]
    split: Option<f64>,
    /// The folder for part-00000 and the others, or a URI
    #[arg(short, long, value_name = "DIR")]
    output: Location,
    /// Files, folders or URIs; - is stdin
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<Location>,
    #[command(flatten)]
    batch: batch::Options,
}

struct Plan {
    mappers: Vec<Map>,
    snapshot: Snapshot,
    reduce: String,
    reducers: u32,
    scratch: PathBuf,
    /// For each mapper whose output is in hand, the reducers that it has lines for.
    mapped: Vec<Option<Vec<u32>>>,
}

pub fn run(
    Arguments { map, reduce, combine, reducers, split, output, inputs, batch }: Arguments,
) -> Result<(), Failure> {
    if [&map, &reduce].into_iter().chain(&combine).any(|command| command.trim().is_empty()) {
        return Err(Failure::Input(anyhow!("a command is empty; `cat` passes lines on as they are")));
    }
    let output = batch::target(output)?;
    // On the output's disk, which is where there should be room.
    let beside = output.path().and_then(|path| path.ancestors().find(|folder| folder.is_dir()));
    let beside = beside
        .map_or_else(|| std::fs::create_dir_all(state_home()).map(|()| state_home()), |folder| Ok(folder.into()))?;
    let scratch = Scratch::new(&beside)?;
    let size = split.map(|mebibytes| (mebibytes * f64::from(1 << 20)) as u64);
    let (shares, snapshot) = splits::share_out(&inputs, &output, size, scratch.path()).map_err(Failure::Input)?;
    let mappers = Vec::from_iter(shares.into_iter().map(|pieces| Map {
        command: map.clone(),
        combiner: combine.clone(),
        pieces,
        reducers,
    }));
    let mut plan =
        Plan { mapped: vec![None; mappers.len()], mappers, snapshot, reduce, reducers, scratch: scratch.path().into() };
    batch.run(Map::NAME, move |batch| {
        for (number, piece) in
            plan.mappers.iter_mut().flat_map(|mapper| &mut mapper.pieces).enumerate().filter(|_| !batch.is_local)
        {
            splits::cut_out(piece, plan.scratch.join(format!("piece-{number}")))?;
        }
        let details = plan.carry_out(batch)?;
        if details.iter().all(has_succeeded) {
            show_warnings(batch, &details)?;
            let parts = Artifact::Folder(
                tree::files_in(&plan.scratch.join("parts"))?
                    .into_iter()
                    .filter(|(name, _)| name.starts_with("part-"))
                    .collect(),
            );
            parts.deliver(&output, &[PARTS.into()], &plan.scratch, &|| false)?;
        }
        batch.report(&details)?;
        Ok(writeln!(stdio::stdout(), "Wrote {} to {}", counted(reducers, "part"), output.container())?)
    })
}

/// A command in a pipeline can fail, and say so, without its shell failing.
fn show_warnings(batch: &Batch, details: &[JobDetail]) -> Result<(), Failure> {
    let attempts = details.iter().filter_map(|detail| Some((&detail.job, detail.members.first()?.attempts.last()?)));
    for (job, attempt) in attempts.filter(|(_, attempt)| !attempt.stderr.is_empty()).take(WARNINGS_SHOWN) {
        let lines = batch.session.client.last_lines(anagrammer_proto::job::Member::new(job.id, 0), attempt)?;
        lines.iter().for_each(|line| batch.session.progress.notice(&format!("{}: {line}", job.name)));
    }
    Ok(())
}

fn has_succeeded(detail: &JobDetail) -> bool {
    detail.job.state == State::Succeeded
}

fn named(job: JobRequest, name: String, folder: &Path) -> (JobRequest, Location) {
    (JobRequest { name: Some(name), ..job }, Location::Path(folder.into()))
}

impl Plan {
    /// Gives the jobs that count, of which only the last may have failed.
    fn carry_out(&mut self, batch: &Batch) -> Result<Vec<JobDetail>, Failure> {
        let mut details = Vec::new();
        for _ in 0..ROUNDS {
            details.extend(self.map(batch)?);
            if !details.iter().all(has_succeeded) {
                return Ok(details);
            }
            self.snapshot.check_unchanged()?;
            if !self.mapped.contains(&None) {
                let reduced = self.reduce(batch)?;
                if !self.mapped.contains(&None) {
                    details.extend(reduced);
                    return Ok(details);
                }
            }
            batch.session.progress.notice("A mapper's output is lost, so it runs again.");
        }
        Err(anyhow!("mappers' output was lost {ROUNDS} times over in {}", self.scratch.display()).into())
    }

    fn folder_of(&self, mapper: usize) -> PathBuf {
        self.scratch.join(format!("map-{mapper}"))
    }

    fn map(&mut self, batch: &Batch) -> Result<Vec<JobDetail>, Failure> {
        let missing = Vec::from_iter((0..self.mappers.len()).filter(|mapper| self.mapped[*mapper].is_none()));
        let jobs =
            missing.iter().map(|at| named(self.mappers[*at].request(), format!("map {at}"), &self.folder_of(*at)));
        let details = batch.run(jobs.collect(), |_, detail| Ok(has_succeeded(detail)))?;
        for (mapper, detail) in missing.into_iter().zip(&details) {
            self.mapped[mapper] =
                value(detail).and_then(|value| serde_json::from_value(value["reducers"].clone()).ok());
        }
        self.forget_lost_output();
        Ok(details)
    }

    fn forget_lost_output(&mut self) {
        for mapper in 0..self.mapped.len() {
            let folder = self.folder_of(mapper);
            self.mapped[mapper]
                .take_if(|reducers| reducers.iter().any(|reducer| !folder.join(run_name(*reducer)).exists()));
        }
    }

    /// All of them each time, as a mapper that has run again need not have printed the same.
    fn reduce(&mut self, batch: &Batch) -> Result<Vec<JobDetail>, Failure> {
        let feeds = |mapper: &usize, reducer| {
            self.mapped[*mapper].as_ref().is_some_and(|fed| fed.binary_search(&reducer).is_ok())
        };
        let sources = Vec::from_iter(
            (0..self.reducers)
                .map(|reducer| Vec::from_iter((0..self.mapped.len()).filter(|mapper| feeds(mapper, reducer)))),
        );
        let jobs = (0..).zip(&sources).map(|(number, mappers)| {
            let runs =
                mappers.iter().map(|mapper| Location::Path(self.folder_of(*mapper).join(run_name(number)))).collect();
            named(
                Reduce { command: self.reduce.clone(), runs, number }.request(),
                format!("reduce {number}"),
                &self.scratch.join("parts"),
            )
        });
        std::fs::create_dir_all(self.scratch.join("parts"))?;
        let details = batch.run(jobs.collect(), |_, detail| Ok(has_succeeded(detail)))?;
        let error = details.last().and_then(|detail| detail.members.first()?.attempts.last()?.error.as_ref());
        let run = error.and_then(|error| error.strip_prefix(LOST_RUN)?.split(':').next()?.parse::<usize>().ok());
        if let Some(mapper) = run.and_then(|run| sources[details.len() - 1].get(run)) {
            self.mapped[*mapper] = None;
            self.forget_lost_output();
        }
        Ok(details)
    }
}
