//! `anagrammer fetch`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_client::run::Downloader;
use anagrammer_client::{Client, JobView, State};
use anagrammer_unix::{say, stdio};
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;

/// Download the files that jobs left, and print their paths
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`; for a workflow, all the ids that `submit` printed
    #[arg(value_name = "ID", required = true)]
    jobs: Vec<String>,
    /// The folder to put them in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, output, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let jobs = jobs.iter().map(|job| Ok(client.job(job)?.job)).collect::<Result<Vec<_>, Failure>>()?;
    client.pin(&Vec::from_iter(jobs.iter().map(|job| job.id)));
    // One job's trouble does not keep the others' files from coming.
    let outcomes = Vec::from_iter(jobs.iter().map(|job| fetch(&client, job, &output)));
    outcomes.into_iter().collect()
}

fn fetch(client: &Client, job: &JobView, output: &Path) -> Result<(), Failure> {
    let id = job.id;
    let mut downloader = Downloader::new(client, job, output, &|line| say!("{line}"));
    let filter = if job.definition.race { "state=succeeded" } else { "attempted=true" };
    let mut is_empty = true;
    client.each_member(id, 0, &format!("{filter}&values=false"), |member| {
        for path in downloader.download(&member)? {
            is_empty = false;
            stdio::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        }
        Ok(())
    })?;
    downloader.finish(job.state)?;
    match job.state {
        State::Queued | State::Running => return Err(anyhow!("job {id} is not over, so more files may follow").into()),
        State::Succeeded if is_empty => say!("The server keeps no files of job {id}."),
        State::Succeeded => {}
        state if job.definition.is_step => {
            return Err(anyhow!("job {id} did not succeed ({state}), so the workflow's files are not all there").into());
        }
        state => say!("Job {id} did not succeed ({state}), so its files may not be whole."),
    }
    Ok(())
}
