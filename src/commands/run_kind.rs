//! `anagrammer run-kind`: what the generic executor starts for a job of a built-in kind.

use std::time::Duration;

use anagrammer_kinds::{Job, Unavailable};
use anagrammer_proto::kind::{ERROR_FILE, KILLED, Killed, UNAVAILABLE};
use anagrammer_unix::say;
use anyhow::Context;

use crate::failure::Failure;

const CLEAN_UP_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    kind: String,
    #[arg(long)]
    clean_up: bool,
}

pub fn run(Arguments { kind, clean_up }: Arguments) -> Result<(), Failure> {
    crate::allocator::allow_huge_pages();
    let kind = crate::kinds::all().find(|known| known.info.name == kind).context("this version has no such kind")?;
    let (job, spec) = (Job::from_env()?, std::io::read_to_string(std::io::stdin())?);
    if clean_up {
        std::thread::spawn(|| {
            std::thread::sleep(CLEAN_UP_LIMIT);
            say!("it took over {CLEAN_UP_LIMIT:?}");
            std::process::exit(1);
        });
        return Ok((kind.clean_up)(&spec, &job)?);
    }
    match (kind.run)(&spec, &job) {
        Ok(value) => Ok(std::fs::write(std::env::var("ANAGRAMMER_RESULT")?, value.to_string())?),
        Err(error) => {
            std::fs::write(
                job.work.join(ERROR_FILE),
                format!("{:.3000}", job.in_submitters_terms(&format!("{error:#}"))),
            )?;
            std::process::exit(if error.is::<Unavailable>() {
                UNAVAILABLE.into()
            } else if error.is::<Killed>() {
                KILLED.into()
            } else {
                1
            })
        }
    }
}
