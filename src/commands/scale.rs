//! `anagrammer scale`.

use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;

/// Change how many copies of a running pipeline there are
#[derive(clap::Args)]
pub struct Arguments {
    /// The pipeline's id or name
    #[arg(value_name = "ID")]
    job: String,
    copies: u32,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, copies, state }: Arguments) -> Result<(), Failure> {
    let job = state.client()?.scale(&job, copies)?;
    say!("Job {} ({}) is to have {copies} cop{}.", job.id, job.name, if copies == 1 { "y" } else { "ies" });
    Ok(())
}
