//! `anagrammer run`.

use std::path::PathBuf;

use crate::dry_run;
use crate::failure::Failure;
use crate::foreground::{self, Grain, Order, Reporter, Run, Style, Tag};
use crate::job_options::JobOptions;
use crate::results_file::{Recorder, ResultsFile};
use crate::target::Target;

/// Run a command many times and print its output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    /// Reuse the results of this command's earlier runs from this folder, where nothing that they depend on has changed
    #[arg(long, conflicts_with = "submit")]
    resume: bool,
    /// Print each member's output once it has finished, not in the order of the list
    #[arg(long)]
    unordered: bool,
    /// Put the member's item and a tab before each line of its output
    #[arg(long)]
    tag: bool,
    /// Print each member's command, and run nothing
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// At the end, write a row for each member to this .csv, .tsv, .json or .jsonl file
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    target: Target,
}

pub fn run(Arguments { resume, unordered, tag, dry_run, results, job, target }: Arguments) -> Result<(), Failure> {
    let file = results.as_deref().map(ResultsFile::check).transpose().map_err(Failure::Input)?;
    let observer = Recorder { reporter: Reporter::default(), file };
    let (job, feed) = job.into_request().map_err(Failure::Input)?;
    if dry_run {
        return dry_run::print_run(job, feed, &target);
    }
    let style = Style {
        order: if unordered { Order::Finish } else { Order::List },
        // An attempt that fails must not show if another takes its place.
        grain: if unordered || job.retries > 0 { Grain::Member } else { Grain::Byte },
        tag: tag.then_some(Tag::LABEL),
    };
    foreground::run(Run { job, feed, resume, is_resumable: true, style }, &target, observer)
}
