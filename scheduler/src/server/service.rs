//! The thread that owns the engine and the store.
//!
//! It blocks while it commits. Whatever arrives meanwhile goes into the next commit together, and between
//! two rounds the store and the core agree.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::api::{ErrorCode, QueueChange};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::job::{JobId, Json};
use tokio::sync::{broadcast, mpsc, oneshot};

use super::ApiError;
use super::chores::Chores;
use super::throughput::Throughput;
use crate::Engine;
use crate::core::{Archive, Conflict, Core, Record, Rule};
use crate::store::{NewJob, Store};

/// How often to prune, and to try a store that has refused a write.
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a command's own server goes on trying.
const COMMANDS_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Change {
    pub job: JobId,
    pub ended: bool,
}

type Submission = (Vec<NewJob>, oneshot::Sender<Result<Vec<JobId>, ApiError>>);

pub enum Call {
    Submit(Submission),
    Run(Box<dyn FnOnce(&mut Service) + Send>),
    Close(Duration),
}

pub struct Handle(mpsc::UnboundedSender<Call>);

impl Handle {
    pub fn new() -> (Handle, mpsc::UnboundedReceiver<Call>) {
        let (sender, calls) = mpsc::unbounded_channel();
        (Handle(sender), calls)
    }

    /// Returns once the jobs are on disk.
    pub async fn submit(&self, batch: Vec<NewJob>) -> Result<Vec<JobId>, ApiError> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Call::Submit((batch, reply)));
        replied.await.map_err(|_| ApiError::stopping())?
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Service) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Call::Run(Box::new(|service| _ = reply.send(work(service)))));
        replied.await.map_err(|_| ApiError::stopping())?
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Core) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        self.call(|service| Ok(question(&service.engine.core))).await
    }

    pub fn start(&self) {
        _ = self.0.send(Call::Run(Box::new(|service| service.started = true)));
    }

    pub fn wind_down(&self) {
        _ = self.0.send(Call::Run(Box::new(|service| service.engine.core.close())));
        self.start();
    }

    pub fn close(&self, patience: Duration) {
        _ = self.0.send(Call::Close(patience));
    }
}

/// Since this process started.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub jobs_submitted: u64,
    pub attempts: u64,
    pub members_finished: u64,
}

pub struct Service {
    engine: Engine,
    pub store: Store,
    pub totals: Totals,
    pub throughput: Throughput,
    /// Set while the store refuses writes.
    pub store_fault: Option<String>,
    unstored_since: Option<Instant>,
    started: bool,
    chores: Chores,
    changes: broadcast::Sender<Change>,
}

impl Service {
    pub fn new(engine: Engine, store: Store, chores: Chores, changes: broadcast::Sender<Change>) -> Service {
        Service {
            engine,
            store,
            totals: Totals::default(),
            throughput: Throughput::default(),
            store_fault: None,
            unstored_since: None,
            started: false,
            chores,
            changes,
        }
    }

    pub fn spawn(self, calls: mpsc::UnboundedReceiver<Call>) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
        let (tell, ended) = oneshot::channel();
        let run =
            move || tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(self.run(calls));
        std::thread::Builder::new().spawn(move || tell.send(run()))?;
        Ok(ended)
    }

    async fn run(mut self, mut calls: mpsc::UnboundedReceiver<Call>) -> anyhow::Result<()> {
        let (mut chores, mut arrived) = (tokio::time::interval(CHORE_INTERVAL), Vec::new());
        loop {
            tokio::select! {
                1.. = calls.recv_many(&mut arrived, 4096) => {}
                taken = self.engine.take_events(), if self.started => taken?,
                _ = chores.tick() => if self.do_chores() { chores.reset_after(Duration::from_millis(20)) },
            }
            let mut submissions = Vec::new();
            for call in arrived.drain(..) {
                match call {
                    Call::Submit(submission) => submissions.push(submission),
                    Call::Run(work) => work(&mut self),
                    Call::Close(patience) => {
                        self.engine.close(patience, |records| Ok(self.store.record(records)?)).await?;
                        return Ok(self.store.close()?);
                    }
                }
            }
            self.submit(submissions)?;
            _ = self.act();
            self.check_patience()?;
        }
    }

    /// Answers those that would overfill a queue, and gives back the others.
    fn turn_away(&self, submissions: Vec<Submission>) -> Vec<Submission> {
        let (core, mut added, mut kept) = (&self.engine.core, BTreeMap::<Arc<str>, u64>::new(), Vec::new());
        for (batch, reply) in submissions {
            let mut then = added.clone();
            let full = batch.iter().find_map(|new @ NewJob { job, .. }| {
                let queue = &job.request.queue;
                let most = core.rule(queue).backlog.filter(|_| !self.store.is_repeat(new))?;
                let waiting = then.entry(queue.clone()).or_insert_with(|| core.queued_in(queue));
                *waiting += u64::from(job.items.count());
                (*waiting > most.into()).then(|| format!("the queue {queue} is full: {most} members may wait in it"))
            });
            match full {
                Some(why) => _ = reply.send(Err(ApiError::new(ErrorCode::QueueFull, why))),
                None => {
                    added = then;
                    kept.push((batch, reply));
                }
            }
        }
        kept
    }

    fn submit(&mut self, submissions: Vec<Submission>) -> anyhow::Result<()> {
        let submissions = self.turn_away(submissions);
        if submissions.is_empty() {
            return Ok(());
        }
        let (batches, replies): (Vec<_>, Vec<_>) = submissions.into_iter().unzip();
        // A job may come after one whose end the store has yet to take.
        let stored = if self.engine.core.is_stored() { Ok(()) } else { self.act() };
        let submitted =
            stored.and_then(|()| Ok(self.store.submit(&batches).inspect_err(|error| self.note_fault(error))?));
        let outcomes = match submitted {
            Ok(outcomes) => outcomes.into_iter().map(|outcome| outcome.map_err(ApiError::from)).collect(),
            Err(refusal) => vec![Err(refusal); replies.len()],
        };
        drop(batches);
        for (outcome, reply) in outcomes.into_iter().zip(replies) {
            for (id, _) in outcome.iter().flatten().filter(|(_, is_new)| *is_new) {
                self.totals.jobs_submitted += 1;
                self.admit(*id)?;
            }
            _ = reply.send(outcome.map(|accepted| accepted.into_iter().map(|(id, _)| id).collect()));
        }
        Ok(())
    }

    fn admit(&mut self, id: JobId) -> rusqlite::Result<()> {
        let (job, progress) = self.store.load(id)?;
        self.engine.core.admit(id, job, progress);
        _ = self.changes.send(Change { job: id, ended: false });
        Ok(())
    }

    pub fn cancel(&mut self, id: JobId) -> Result<(), ApiError> {
        self.engine.core.cancel(id);
        self.act()
    }

    pub fn plan_retry(&mut self, id: JobId) -> Result<Vec<JobId>, ApiError> {
        self.act()?;
        if !self.engine.core.is_stored() {
            return Err(ApiError::new(ErrorCode::Unavailable, "the server is starting"));
        }
        Ok(self.engine.core.plan_retry(id, &self.store)??)
    }

    /// Gives the jobs that are open again.
    pub fn retry(&mut self, id: JobId, replacement: Option<&NewJob>) -> Result<Vec<JobId>, ApiError> {
        if !self.plan_retry(id)?.is_empty()
            && let Some(new) = replacement
        {
            self.store.replace(id, new)?;
        }
        let reopened = self.engine.core.retry(id, &self.store)??;
        self.act().map(|()| reopened)
    }

    pub fn grow(&mut self, id: JobId, members: u32) -> Result<(), ApiError> {
        self.engine.core.grow(id, members)?;
        self.act()
    }

    /// Those of these members that wait succeed without running.
    pub fn finish_waiting(&mut self, id: JobId, indexes: &[u32]) -> Result<(), ApiError> {
        self.engine.core.dismiss(id, indexes, &Json::of(&CommandResult::default()));
        self.act()
    }

    pub fn change_queue(&mut self, queue: &str, change: QueueChange) -> Result<(), ApiError> {
        let old = self.engine.core.rule(queue);
        let rule = Rule {
            cap: change.cap.or(old.cap).filter(|cap| *cap > 0),
            backlog: change.backlog.or(old.backlog).filter(|most| *most > 0),
            paused: change.paused.unwrap_or(old.paused),
        };
        self.store.set_rule(queue, rule)?;
        self.engine.core.set_rule(queue, rule);
        Ok(())
    }

    fn act(&mut self) -> Result<(), ApiError> {
        if !self.started {
            return Ok(());
        }
        let acted = self.engine.act(|records| self.store.record(records));
        let stored = acted.inspect_err(|error| self.note_fault(error))?;
        self.announce(&stored);
        Ok(())
    }

    fn note_fault(&mut self, cause: &dyn std::fmt::Display) {
        if self.store_fault.replace(cause.to_string()).is_none() {
            tracing::warn!(%cause, "cannot write the state, so nothing starts");
        }
    }

    /// A server waits for its operator to make room. A command that is waited for must end.
    fn check_patience(&mut self) -> anyhow::Result<()> {
        let Some(fault) = self.store_fault.as_ref().filter(|_| !self.engine.core.is_stored()) else {
            self.unstored_since = None;
            return Ok(());
        };
        let waited = self.unstored_since.get_or_insert_with(Instant::now).elapsed();
        let folder = self.store.folder.root().display();
        anyhow::ensure!(self.chores.keep.is_some() || waited < COMMANDS_PATIENCE, "cannot write in {folder}: {fault}");
        Ok(())
    }

    /// Says whether there are more to do at once.
    fn do_chores(&mut self) -> bool {
        let has_more = self.chores.run(&mut self.store);
        if self.store.folder.is_full() {
            self.note_fault(&"its disk is full");
        } else if self.store_fault.is_some() && self.engine.core.is_stored() && self.store.probe().is_ok() {
            self.store_fault = None;
            tracing::info!("the state can be written again");
        }
        has_more
    }

    fn announce(&mut self, records: &[Record]) {
        let (mut changed, finished) = (BTreeMap::new(), self.totals.members_finished);
        for record in records {
            match record {
                Record::Assigned { first, .. } => _ = changed.entry(first.job).or_insert(false),
                Record::Attempted(attempt) => {
                    self.totals.attempts += 1;
                    self.totals.members_finished += u64::from(attempt.last);
                    changed.entry(attempt.member.job).or_insert(false);
                }
                Record::Reopened(job) | Record::Stopped(job, _) | Record::Grown(job, _) => {
                    _ = changed.insert(*job, false)
                }
                Record::Requeued(member) => _ = changed.entry(member.job).or_insert(false),
                Record::Ended(job, _) => _ = changed.insert(*job, true),
                _ => {}
            }
        }
        self.throughput.count(self.totals.members_finished - finished);
        changed.into_iter().for_each(|(job, ended)| _ = self.changes.send(Change { job, ended }));
    }
}

impl From<Conflict> for ApiError {
    fn from(conflict: Conflict) -> ApiError {
        let code = if matches!(conflict, Conflict::Unknown(_)) { ErrorCode::NotFound } else { ErrorCode::Conflict };
        ApiError::new(code, conflict.to_string())
    }
}
