//! `anagrammer wait`.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anagrammer_client::{Client, JobView};
use anagrammer_spec::units::parse_duration;
use anyhow::anyhow;

use super::{NamedJobs, StateOption};
use crate::failure::Failure;
use crate::outcome::{self, Watcher};
use crate::terminal::Progress;

/// Wait until jobs are over, and exit 1 unless all succeeded
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    jobs: NamedJobs,
    /// Give up after this long, and exit 1; the jobs go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { jobs, timeout, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let jobs = jobs.look_up(&client)?;
    match timeout {
        Some(timeout) => wait_at_most(Arc::new(client), jobs, timeout),
        None => outcome::wait_for(&client, &Vec::from_iter(jobs.iter().map(|job| job.id))),
    }
}

/// A thread does the waiting, so that the timeout holds even while the server is away.
fn wait_at_most(client: Arc<Client>, mut jobs: Vec<JobView>, timeout: Duration) -> Result<(), Failure> {
    let began = Instant::now();
    let progress = Progress::with_eta();
    let (sender, endings) = mpsc::channel();
    let open = Vec::from_iter(jobs.iter().filter(|job| !job.state.is_over()).map(|job| job.id));
    let mut watcher = Watcher::new(progress.clone());
    let shared = client.clone();
    std::thread::Builder::new()
        .spawn(move || open.into_iter().all(|id| sender.send(watcher.wait(&shared, id)).is_ok()))?;

    let waited = jobs.iter_mut().filter(|job| !job.state.is_over()).try_for_each(|job| {
        let ended = endings.recv_timeout(timeout.saturating_sub(began.elapsed()));
        *job = ended.map_err(|_| anyhow!("timed out after {timeout:?}: job {} is not over, and goes on", job.id))??;
        Ok::<_, Failure>(())
    });
    progress.clear();
    waited?;
    outcome::report(&client, &jobs, began.elapsed())
}
