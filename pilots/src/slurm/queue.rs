//! Follows one server's jobs in Slurm's queue.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::pilots::{News, Refusal};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;
use tracing::{info, warn};

use super::commands::{State, sbatch, scancel, squeue};
use super::{SbatchOptions, pilot_name};
use crate::subprocess::last_words;

/// The pause between two calls of `squeue` begins here after each request, and doubles.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Queue {
    folder: PathBuf,
    news: UnboundedSender<News>,
    /// The jobs that the scaler knows.
    open: BTreeSet<u64>,
    /// Those that it has stopped, until Slurm has been seen to end them.
    cancelled: BTreeSet<u64>,
    /// Whether Slurm may have jobs that are in neither: an earlier server's, or one whose `sbatch` got no answer.
    may_have_strays: bool,
    is_ready: bool,
    pub next_look: Instant,
    pause: Duration,
}

impl Queue {
    pub fn new(folder: PathBuf, news: UnboundedSender<News>, may_have_strays: bool) -> Queue {
        if !may_have_strays {
            _ = news.send(News::Ready);
        }
        Queue {
            folder,
            news,
            open: BTreeSet::new(),
            cancelled: BTreeSet::new(),
            may_have_strays,
            is_ready: !may_have_strays,
            next_look: Instant::now(),
            pause: SHORTEST_PAUSE,
        }
    }

    pub fn is_worth_a_look(&self) -> bool {
        self.may_have_strays || !self.open.is_empty() || !self.cancelled.is_empty()
    }

    pub async fn submit(&mut self, options: &SbatchOptions, size: Resources, script: &str) {
        let was_followed = self.is_worth_a_look();
        match sbatch(options.for_size(size), script, &self.folder).await {
            Ok(id) => {
                info!(slurm_job = id, %size, "allocation asked for");
                self.open.insert(id);
                self.tell(News::Asked(pilot_name(id)));
            }
            Err(refusal) => {
                info!(%size, ?refusal, "allocation refused");
                self.may_have_strays |= matches!(refusal, Refusal::ForNow(_));
                self.tell(News::Refused(refusal));
            }
        }
        self.pause = SHORTEST_PAUSE;
        let soon = Instant::now() + SHORTEST_PAUSE;
        self.next_look = if was_followed { self.next_look.min(soon) } else { soon };
    }

    /// If this fails, it is tried again at each look.
    pub async fn cancel(&mut self, ids: impl Iterator<Item = u64>) {
        let ids = Vec::from_iter(ids);
        for id in &ids {
            info!(slurm_job = id, "allocation given back");
            if self.open.remove(id) && self.has_run_out_of_memory(*id) {
                warn!("allocation {id} has run out of memory; give the job a larger --mem");
            }
            self.cancelled.insert(*id);
        }
        if !ids.is_empty() {
            _ = scancel(ids.into_iter()).await;
        }
    }

    pub async fn cancel_all(mut self) {
        if self.may_have_strays {
            self.look().await;
        }
        self.open.append(&mut self.cancelled);
        if !self.open.is_empty()
            && let Err(cause) = scancel(self.open.into_iter()).await
        {
            warn!(cause, "cannot cancel the allocations; their workers leave by themselves");
        }
    }

    /// Asks `squeue`, and passes on what it says.
    pub async fn look(&mut self) {
        let listed = squeue(&self.folder).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.next_look = Instant::now() + self.pause;
        match listed {
            Ok(jobs) => self.compare(jobs).await,
            // A controller that is away ends no job.
            Err(cause) if self.is_ready => info!(cause, "squeue failed"),
            Err(cause) => self.tell(News::Refused(Refusal::ForNow(cause))),
        }
    }

    async fn compare(&mut self, jobs: Vec<(u64, State)>) {
        let mut unlisted = std::mem::take(&mut self.open);
        let mut cancelled = std::mem::take(&mut self.cancelled);
        for (id, state) in jobs {
            let was_open = unlisted.remove(&id);
            let news = match state {
                State::Over(state) if was_open => {
                    self.report_end(id, &state);
                    continue;
                }
                State::Over(_) => continue,
                _ if cancelled.remove(&id) => {
                    self.cancelled.insert(id);
                    continue;
                }
                State::Pending(reason) => News::Pending(pilot_name(id), Some(reason).filter(|reason| reason != "None")),
                State::OverQuota(reason) => News::OverQuota(pilot_name(id), reason),
                State::Stuck(refusal) => News::Stuck(pilot_name(id), refusal),
                State::Running => News::Running(pilot_name(id)),
            };
            self.open.insert(id);
            self.tell(news);
        }
        unlisted.into_iter().for_each(|id| self.report_end(id, "gone"));
        cancelled.into_iter().for_each(|id| _ = std::fs::remove_file(self.log_of(id)));
        self.cancel(self.cancelled.clone().into_iter()).await;
        self.may_have_strays = false;
        if !std::mem::replace(&mut self.is_ready, true) {
            self.tell(News::Ready);
        }
    }

    /// These are Slurm's words, without cgroups and with them.
    fn has_run_out_of_memory(&self, id: u64) -> bool {
        let log = std::fs::read_to_string(self.log_of(id)).unwrap_or_default();
        ["exceeded memory limit", "oom-kill", "oom_kill"].iter().any(|words| log.contains(words))
    }

    fn report_end(&self, id: u64, state: &str) {
        let log = self.log_of(id);
        let words = match std::fs::read(&log) {
            Ok(printed) if printed.is_empty() => "its log is empty".into(),
            Ok(printed) => format!("its log says: {}", last_words(&printed)),
            Err(_) if state == "CANCELLED" => "it never began".into(),
            Err(_) => {
                format!("it left no log, so the nodes may not have {}; see XDG_STATE_HOME", self.folder.display())
            }
        };
        _ = std::fs::remove_file(log);
        info!(slurm_job = id, state, words, "allocation ended");
        self.tell(News::Ended(pilot_name(id), format!("Slurm's job {id} has ended ({state}), and {words}")));
    }

    fn log_of(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id}.log"))
    }

    fn tell(&self, news: News) {
        _ = self.news.send(news);
    }
}
