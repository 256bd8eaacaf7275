//! `anagrammer fetch`.

use std::io::Write;
use std::path::PathBuf;

use anagrammer_client::State;
use anagrammer_client::run::Downloader;
use anagrammer_unix::{say, stdio};
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;

/// Download the files that a job left, and print their paths
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// The folder to put them in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, output, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let job = client.job(&job)?.job;
    let mut downloader = Downloader::new(&client, &job, &output, &|line| say!("{line}"));
    let id = job.id;
    client.hold(&[id]);
    let filter = if job.definition.race { "state=succeeded" } else { "attempted=true" };
    let mut is_empty = true;
    client.each_member(id, 0, &format!("{filter}&values=false"), |member| {
        for path in downloader.download(&member)? {
            is_empty = false;
            stdio::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        }
        Ok(())
    })?;
    downloader.finish()?;
    match job.state {
        State::Queued | State::Running => return Err(anyhow!("job {id} is not over, so more files may follow").into()),
        State::Succeeded if is_empty => say!("The server keeps no files of job {id}."),
        State::Succeeded => {}
        state => say!("Job {id} did not succeed ({state}), so its files may not be whole."),
    }
    Ok(())
}
