//! Gets a run's members to its job, if they are not all in the request.

use std::sync::atomic::{AtomicBool, Ordering};

use anagrammer_client::{FedJob, Feed, Feeder, JobId, JobRequest, read_whole_feed};
use anagrammer_spec::placeholders::Placeholders;
use anyhow::Context;

use crate::failure::Failure;
use crate::target::Session;

/// What a job still has to be given once it is submitted.
pub enum Supply {
    /// Its request has it all.
    Nothing,
    /// Its items, as they come.
    Items(Feeder),
}

impl Supply {
    /// Reads as much of the feed as the job needs before it can be submitted. Most often that is the first item.
    pub fn prepare(feed: Option<Feed>, job: &mut JobRequest) -> anyhow::Result<Supply> {
        let Some(feed) = feed else { return Ok(Supply::Nothing) };
        // Members' own files are looked for at submission.
        let placeholders = Placeholders::of_request(job);
        let has_own_files = !job.pipe && job.inputs.iter().any(|input| placeholders.are_in(input));
        let needs_whole_list = has_own_files || !job.after_each.is_empty();
        if !needs_whole_list {
            return Ok(Feeder::prepare(feed, job)?.map_or(Supply::Nothing, Supply::Items));
        }
        read_whole_feed(feed, job)?;
        Ok(Supply::Nothing)
    }

    /// Starts the submitted job, and supplies it for as long as `follow` takes.
    pub fn during(
        self,
        session: &Session,
        id: JobId,
        follow: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Session { client, interrupts, own_folder, .. } = session;
        session.start();
        let stdin_folder = own_folder.as_ref().map(|folder| folder.stdins(id));
        let outcome = match self {
            Supply::Nothing => follow(),
            Supply::Items(feeder) => {
                let is_over = AtomicBool::new(false);
                let is_stopped = || is_over.load(Ordering::SeqCst) || interrupts.count() > 0;
                let job = FedJob {
                    client,
                    id,
                    stdin_folder: stdin_folder.clone(),
                    reads_all: false,
                    is_stopped: &is_stopped,
                };
                std::thread::scope(|scope| {
                    let feeding = std::thread::Builder::new().spawn_scoped(scope, || feeder.feed(&job))?;
                    let followed = follow();
                    is_over.store(true, Ordering::SeqCst);
                    // If the feed has failed, that is why the job did not succeed.
                    feeding.join().ok().context("the thread that reads the items has died")??;
                    followed
                })
            }
        };
        // A run that is resumed reads its stdin anew.
        _ = stdin_folder.map(std::fs::remove_dir_all);
        outcome
    }
}
