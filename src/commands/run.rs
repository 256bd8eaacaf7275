//! `anagrammer run`.

use crate::failure::Failure;
use crate::foreground::{self, Run};
use crate::job_options::JobOptions;
use crate::target::Target;

/// Run a command many times and print its output in order; needs no server
#[derive(clap::Args)]
pub struct Arguments {
    /// Reuse the results of this command's earlier runs from this folder, where nothing that they depend on has changed
    #[arg(long, conflicts_with = "submit")]
    resume: bool,
    #[command(flatten)]
    job: JobOptions,
    #[command(flatten)]
    target: Target,
}

pub fn run(Arguments { resume, job, target }: Arguments) -> Result<(), Failure> {
    let job = job.into_request().map_err(Failure::Input)?;
    foreground::run(Run { job, resume }, &target)
}
