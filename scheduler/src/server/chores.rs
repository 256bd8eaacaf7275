//! What the server does for its state folder now and then: pruning, and watching the disk.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;

use super::holds::Holds;
use crate::store::{Reader, StateFolder, Store};

const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub struct Chores {
    /// How long to keep a job after it has ended. `None` on a command's own server.
    pub keep: Option<Duration>,
    holds: Holds,
    /// Takes the jobs whose folders can go.
    remover: mpsc::Sender<Vec<JobId>>,
}

impl Chores {
    pub fn start(folder: StateFolder, keep: Option<Duration>, holds: Holds) -> std::io::Result<Chores> {
        let (remover, removals) = mpsc::channel();
        std::thread::Builder::new().spawn(move || remove_files(&folder, &removals))?;
        Ok(Chores { keep, holds, remover })
    }

    /// Says whether there is more to do at once. What fails is tried again next time.
    pub fn run(&self, store: &mut Store) -> bool {
        let mut expired = Vec::new();
        if let Some(keep) = self.keep {
            _ = store.folder.keep_reserve();
            expired = store.expired_jobs(keep, self.holds.snapshot()).unwrap_or_default();
        }
        // If the database cannot be written for want of room, the expired jobs' files make some.
        let (gone, has_more) = store.prune_jobs(&expired).unwrap_or((expired, false));
        if !gone.is_empty() {
            _ = self.remover.send(gone);
        }
        has_more
    }
}

/// On a thread of its own, as one job can have millions of files.
fn remove_files(folder: &StateFolder, removals: &mpsc::Receiver<Vec<JobId>>) {
    let mut next_sweep = Instant::now() + SWEEP_INTERVAL;
    loop {
        match removals.recv_timeout(next_sweep.saturating_duration_since(Instant::now())) {
            Ok(jobs) => jobs.into_iter().for_each(|job| _ = std::fs::remove_dir_all(folder.job(job))),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
        if next_sweep <= Instant::now() || folder.is_full() {
            _ = Reader::open(folder).map(|reader| reader.remove_unused_files(folder));
            next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
    }
}
