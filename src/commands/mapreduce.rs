//! `anagrammer mapreduce`.

use std::io::Write;
use std::time::Instant;

use anagrammer_client::{JobDetail, state_home};
use anagrammer_kinds::Kind;
use anagrammer_kinds::mapreduce::MAX_REDUCERS;
use anagrammer_spec::location::Location;
use anagrammer_spec::units::{counted, parse_mebibytes};
use anagrammer_transfer::Scratch;
use anagrammer_unix::{folders, stdio};
use anagrammer_workloads::mapreduce::{Spec, Summary, list_files};

use super::workload;
use crate::batch;
use crate::failure::Failure;
use crate::outcome::report;
use crate::target::Session;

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

pub fn run(
    Arguments { map, reduce, combine, reducers, split, output, inputs, batch }: Arguments,
) -> Result<(), Failure> {
    let began = Instant::now();
    let output = batch::target(output)?;
    let split = split.map(|mebibytes| (mebibytes * f64::from(1 << 20)) as u64);
    let mut spec = Spec { map, reduce, combine, reducers, split, inputs, output: Some(output.clone()), scratch: None };
    spec.check(&folders::current()?).map_err(Failure::Input)?;
    let scratch = scratch_beside(&output)?;
    let has_copies = workload::copy_streams(&mut spec, scratch.path())?;
    for input in &mut spec.inputs {
        input.anchor(&folders::current()?);
        if let Location::Path(path) = input {
            // The job does this too, but here a bad input is refused before anything runs.
            list_files(path, Some(&output)).map_err(Failure::Input)?;
        }
    }
    // The scratch folder goes when this process does, and a job on a running server may outlive it.
    let outlives_us = batch.target.submit;
    spec.scratch = (!outlives_us).then(|| Location::Path(scratch.path().into()));

    batch.run(Spec::NAME, move |batch| {
        let client = &batch.session.client;
        let must_fetch = !batch.server_can_write(&output);
        if must_fetch {
            spec.output = None;
        }
        let mut request = batch.with_needs(&spec.request());
        if has_copies && outlives_us {
            workload::upload_files(client, &mut request)?;
        }
        let detail = workload::run(batch.session, request)?;
        report_steps(batch.session, &detail, began)?;
        if must_fetch {
            client.deliver(&detail, &output)?;
        }
        Ok(writeln!(stdio::stdout(), "Wrote {} to {}", counted(reducers, "part"), output.container())?)
    })
}

/// On the output's disk, which is where there should be room.
fn scratch_beside(output: &Location) -> std::io::Result<Scratch> {
    match output.path().and_then(|path| path.ancestors().find(|folder| folder.is_dir())) {
        Some(folder) => Scratch::new(folder),
        None => std::fs::create_dir_all(state_home()).and_then(|()| Scratch::new(&state_home())),
    }
}

/// Shows the mapper or reducer that failed, or else what some have said on stderr.
fn report_steps(session: &Session, detail: &JobDetail, began: Instant) -> Result<(), Failure> {
    let client = &session.client;
    let summary: Summary = detail.value.as_ref().and_then(|value| value.parse().ok()).unwrap_or_default();
    if let Some(step) = summary.failed {
        return report(client, &[client.job(&step.to_string())?.job], began.elapsed()).and(Err(Failure::Jobs));
    }
    for step in summary.with_stderr {
        let step = client.job(&step.to_string())?;
        for line in workload::stderr_of(client, &step)? {
            session.progress.notice(&format!("{}: {line}", step.job.name));
        }
    }
    report(client, std::slice::from_ref(&detail.job), began.elapsed())
}
