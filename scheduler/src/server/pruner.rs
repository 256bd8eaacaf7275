//! Removes old jobs and unused files, on a thread of its own, as one job can have millions of files.

use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;

use super::pins::Pins;
use super::writer::Writer;
use crate::store::{Reader, StateFolder, Store};

const INTERVAL: Duration = Duration::from_secs(1);
/// Between two slices of work, so that other writes have their turn.
const PAUSE: Duration = Duration::from_millis(20);
/// How often to look for files that no job uses.
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub struct Pruner {
    pub writer: Writer,
    pub folder: StateFolder,
    pub pins: Pins,
    /// How long to keep a job after it has ended. `None` on a command's own server.
    pub keep: Option<Duration>,
}

impl Pruner {
    /// The thread ends once the store is closed. What fails is tried again next time.
    pub fn spawn(self) -> std::io::Result<()> {
        std::thread::Builder::new().name("pruner".into()).spawn(move || self.run()).map(drop)
    }

    fn run(self) {
        let mut next_sweep = Instant::now() + SWEEP_INTERVAL;
        while let Ok((gone, has_more)) = self.writer.blocking_lock().map(|mut store| self.prune_slice(&mut store)) {
            for job in &gone {
                _ = std::fs::remove_dir_all(self.folder.job(*job));
            }
            if next_sweep <= Instant::now() {
                _ = self.sweep();
                next_sweep = Instant::now() + SWEEP_INTERVAL;
            }
            let blobs = self.writer.blocking_lock().ok().and_then(|mut store| store.prune_blobs(Time::now()).ok());
            let has_more_blobs = blobs.is_some_and(|blobs| blobs.has_more);
            std::thread::sleep(if has_more || has_more_blobs { PAUSE } else { INTERVAL });
        }
    }

    /// Gives the jobs whose folders can go, and says whether there is more to do at once.
    fn prune_slice(&self, store: &mut Store) -> (Vec<JobId>, bool) {
        let mut expired = Vec::new();
        if let Some(keep) = self.keep {
            _ = self.folder.keep_reserve();
            expired = store.expired_jobs(keep, self.pins.snapshot()).unwrap_or_default();
        }
        store.prune_jobs(&expired).unwrap_or_else(|_| {
            // If the database cannot be written for want of room, the expired jobs' files make some.
            expired.iter().for_each(|job| _ = store.remove_returned_files(*job));
            (expired, false)
        })
    }

    /// Looks for old schedules, and for what a crash has left behind.
    fn sweep(&self) -> anyhow::Result<()> {
        if let Some(keep) = self.keep {
            self.writer.blocking_lock()?.prune_schedules(keep)?;
        }
        let reader = Reader::open(&self.folder)?;
        reader.remove_stray_folders(&self.folder)?;
        let strays = reader.stray_blobs(&self.folder)?;
        Ok(self.writer.blocking_lock()?.mark_for_pruning(&strays)?)
    }
}
