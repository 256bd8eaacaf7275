//! Stands in for the workers of Kuhnuri, a service that queues DITA publishing tasks.
//!
//! The [`Bridge`] is a client of both sides. It takes tasks from Kuhnuri's queue, runs each as a `dita` job on our own
//! server, and submits the results to the queue.

mod claim;
mod queue;
mod runner;
mod settings;
mod task;

use std::fs;
use std::time::{Duration, Instant};

use anagrammer_client::Client;
use anagrammer_unix::folders;
use anyhow::bail;
use tracing::warn;

use self::claim::Claim;
use self::queue::{Queue, Receipt};
use self::runner::Runner;
pub use self::settings::{Options, Settings};

const TICK: Duration = Duration::from_millis(100);
/// How long a result is offered to a queue that is up, and fails on it.
const RESULT_RETRY_TIME: Duration = Duration::from_secs(24 * 3600);
const CHAINS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Moves tasks from a Kuhnuri queue to our server, and results back.
pub struct Bridge {
    runner: Runner,
    queue: Queue,
    claims: Vec<Claim>,
    next_poll: Instant,
    /// After trouble, the queue is left alone until then.
    next_call: Instant,
}

impl Bridge {
    /// Takes up the tasks that an earlier run left unfinished. `client` and `own_url` lead to our server.
    pub fn new(settings: Settings, client: Client, own_url: &str) -> anyhow::Result<Bridge> {
        if settings.roots.is_empty() {
            warn!("with no --kuhnuri-root, every task will be refused");
        }
        let claims = Claim::load_all(&settings.data)?;
        let queue = Queue::new(&settings, own_url)?;
        let now = Instant::now();
        Ok(Bridge { runner: Runner { settings, client }, queue, claims, next_poll: now, next_call: now })
    }

    /// Works until `is_stopped`. What is unfinished then carries on at the next start.
    pub fn run(mut self, is_stopped: impl Fn() -> bool) {
        if !self.runner.settings.restarts {
            for job in self.claims.iter().filter_map(|claim| claim.job) {
                _ = self.runner.client.cancel(&job.to_string());
            }
        }
        let mut logged = None;
        while !is_stopped() {
            let trouble = self.step().err().map(|error| format!("{error:#}"));
            if let Some(cause) = trouble.as_ref().filter(|_| trouble != logged) {
                warn!(cause, "kuhnuri work failed, and is tried again");
            }
            // A step that left the queue alone does not show that the trouble is over.
            if trouble.is_some() || self.next_call <= Instant::now() {
                logged = trouble;
            }
            std::thread::sleep(TICK);
        }
        self.queue.log_out();
    }

    fn step(&mut self) -> anyhow::Result<()> {
        // A claim that is stuck must not hold up the others, so its error waits until the end.
        let advanced = Vec::from_iter(self.claims.iter_mut().map(|claim| self.runner.advance(claim)));
        if self.next_call <= Instant::now() {
            let submitted = self.submit_results();
            let taken = self.take_tasks();
            submitted.and(taken).inspect_err(|_| self.next_call = Instant::now() + self.runner.settings.nap)?;
        }
        advanced.into_iter().collect()
    }

    fn submit_results(&mut self) -> anyhow::Result<()> {
        while let Some(at) = self.claims.iter().position(|claim| claim.result.is_some()) {
            let mut claim = self.claims.remove(at);
            let file = claim.file(&self.runner.settings.data);
            // One that is to be offered again goes to the back.
            match self.submit_result(&mut claim).inspect_err(|_| self.claims.push(claim))? {
                Receipt::Taken => fs::remove_file(file)?,
                Receipt::Refused(status) | Receipt::Failed(status) => {
                    let kept = file.with_extension("refused");
                    fs::rename(&file, &kept)?;
                    warn!(status, file = %kept.display(), "kuhnuri refused a result");
                }
            }
            // A chain's next step is in the queue now.
            self.next_poll = Instant::now();
            self.prune_chains();
        }
        Ok(())
    }

    /// An error means that the result is to be offered again.
    fn submit_result(&mut self, claim: &mut Claim) -> anyhow::Result<Receipt> {
        let receipt = self.queue.submit(claim.result.as_ref().unwrap_or_default())?;
        if let Receipt::Failed(status) = receipt
            && claim.first_failure.get_or_insert_with(Instant::now).elapsed() < RESULT_RETRY_TIME
        {
            bail!("it answers a result with {status}");
        }
        Ok(receipt)
    }

    fn take_tasks(&mut self) -> anyhow::Result<()> {
        let settings = &self.runner.settings;
        while self.next_poll <= Instant::now() && self.runner.has_room(&self.claims)? {
            let Some(task) = self.queue.take_work(&settings.transtypes)? else {
                self.next_poll = Instant::now() + settings.nap;
                break;
            };
            let claim = self.claims.push_mut(Claim::new(task));
            claim.save(&settings.data)?;
            self.runner.advance(claim)?;
        }
        Ok(())
    }

    fn prune_chains(&self) {
        for zip in folders::entries(&self.runner.settings.chain_folder()) {
            let modified = zip.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|at| at.elapsed().unwrap_or_default() > CHAINS_KEPT) {
                _ = fs::remove_file(zip.path());
            }
        }
    }
}
