//! Gets a run's members to its job, if they are not all in the request.

use std::sync::atomic::{AtomicBool, Ordering};

use anagrammer_client::{FedJob, Feeder, JobId};
use anyhow::Context;

use crate::failure::Failure;
use crate::target::Session;

/// Starts the submitted job, and feeds it for as long as `follow` takes.
pub fn feed_during(
    feeder: Option<Feeder>,
    session: &Session,
    id: JobId,
    follow: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let Session { client, interrupts, own_folder, .. } = session;
    session.start();
    let Some(feeder) = feeder else { return follow() };
    let stdin_folder = own_folder.as_ref().map(|folder| folder.stdins(id));
    let is_over = AtomicBool::new(false);
    let is_stopped = || is_over.load(Ordering::SeqCst) || interrupts.count() > 0;
    let job = FedJob { client, id, stdin_folder, reads_all: false, is_stopped: &is_stopped };
    let outcome = std::thread::scope(|scope| {
        let feeding = std::thread::Builder::new().spawn_scoped(scope, || feeder.feed(&job))?;
        let followed = follow();
        is_over.store(true, Ordering::SeqCst);
        // If the feed has failed, that is why the job did not succeed.
        feeding.join().ok().context("the thread that reads the items has died")??;
        followed
    });
    // A run that is resumed reads its stdin anew.
    _ = job.stdin_folder.map(std::fs::remove_dir_all);
    outcome
}
