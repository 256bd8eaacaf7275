//! `anagrammer run-kind`: what the generic executor starts for a job of a built-in kind.

use std::time::Duration;

use anagrammer_executors::generic::trouble;
use anagrammer_kinds::{Job, Registered, Unavailable};
use anagrammer_spec::kind::{ERROR_FILE, KILLED, Killed, LAUNCH_FILE, UNAVAILABLE};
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
    let job = Job::from_env()?;
    // SAFETY: the only other thread writes the log, and reads no variable.
    unsafe { std::env::remove_var(anagrammer_spec::kind::AWS_VARIABLE) };
    let spec = std::io::read_to_string(std::io::stdin())?;
    if clean_up {
        return Ok(run_clean_up(kind, &spec, &job)?);
    }
    // After a success it cleans up here, which saves starting another process for that.
    let ran = (kind.run)(&spec, &job).and_then(|value| {
        job.set_value(&value)?;
        run_clean_up(kind, &spec, &job)
    });
    let Err(error) = ran else { return Ok(()) };
    let why = format!("{:.3000}", job.in_submitters_terms(&format!("{error:#}")));
    if std::fs::write(job.work.join(ERROR_FILE), &why).is_err() {
        say!("error: {why}");
    }
    std::process::exit(exit_code(&error).into())
}

fn run_clean_up(kind: &Registered, spec: &str, job: &Job) -> anyhow::Result<()> {
    std::thread::Builder::new().spawn(|| {
        std::thread::sleep(CLEAN_UP_LIMIT);
        say!("its clean-up took over {CLEAN_UP_LIMIT:?}");
        std::process::exit(1);
    })?;
    (kind.clean_up)(spec, job)?;
    // A work folder that has gone is for the executor to report.
    _ = std::fs::remove_file(job.work.join(LAUNCH_FILE));
    Ok(())
}

fn exit_code(error: &anyhow::Error) -> u8 {
    if trouble::of(error).is_some() {
        trouble::EXIT_CODE
    } else if error.is::<Unavailable>() {
        UNAVAILABLE
    } else if error.is::<Killed>() {
        KILLED
    } else {
        1
    }
}
