//! The thread that owns the engine and the store.
//!
//! It blocks while it commits. Whatever arrives meanwhile goes into the next commit together, and between
//! two rounds the store and the core agree.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::api::QueueChange;
use anagrammer_proto::job::JobId;
use axum::http::StatusCode;
use tokio::sync::{broadcast, mpsc, oneshot};

use super::Refusal;
use super::throughput::Throughput;
use crate::Engine;
use crate::core::{Core, Record, Rule};
use crate::store::{NewJob, Store};

/// How often to prune, and to try a store that has refused a write.
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
const BLOB_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Change {
    pub job: JobId,
    pub ended: bool,
}

type Submission = (Vec<NewJob>, oneshot::Sender<Result<Vec<JobId>, Refusal>>);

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
    pub async fn submit(&self, batch: Vec<NewJob>) -> Result<Vec<JobId>, Refusal> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Call::Submit((batch, reply)));
        replied.await.map_err(|_| Refusal::stopping())?
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Service) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (reply, replied) = oneshot::channel();
        _ = self.0.send(Call::Run(Box::new(|service| _ = reply.send(work(service)))));
        replied.await.map_err(|_| Refusal::stopping())?
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Core) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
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
    started: bool,
    keep: Option<Duration>,
    blobs_pruned: Instant,
    changes: broadcast::Sender<Change>,
    notify: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Service {
    pub fn new(
        engine: Engine,
        store: Store,
        keep: Option<Duration>,
        changes: broadcast::Sender<Change>,
        notify: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> Service {
        let (totals, blobs_pruned) = (Totals::default(), Instant::now());
        Service {
            engine,
            store,
            totals,
            throughput: Throughput::default(),
            store_fault: None,
            started: false,
            keep,
            blobs_pruned,
            changes,
            notify,
        }
    }

    pub fn spawn(self, calls: mpsc::UnboundedReceiver<Call>) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
        let (runtime, (tell, ended)) =
            (tokio::runtime::Builder::new_current_thread().enable_time().build()?, oneshot::channel());
        std::thread::spawn(move || tell.send(runtime.block_on(self.run(calls))));
        Ok(ended)
    }

    async fn run(mut self, mut calls: mpsc::UnboundedReceiver<Call>) -> anyhow::Result<()> {
        let (mut chores, mut arrived) = (tokio::time::interval(CHORE_INTERVAL), Vec::new());
        loop {
            tokio::select! {
                1.. = calls.recv_many(&mut arrived, 4096) => {}
                taken = self.engine.take_events(), if self.started => taken?,
                _ = chores.tick() => if self.prune() { chores.reset_after(Duration::from_millis(50)) },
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
        }
    }

    /// Answers those that would overfill a queue, and gives back the others.
    fn turn_away(&self, submissions: Vec<Submission>) -> Vec<Submission> {
        let (core, mut added, mut kept) = (&self.engine.core, BTreeMap::<Arc<str>, u64>::new(), Vec::new());
        for (batch, reply) in submissions {
            let mut then = added.clone();
            let full = batch.iter().find_map(|NewJob { job, .. }| {
                let (queue, most) = (&job.shape.queue, core.rule(&job.shape.queue).backlog?);
                let waiting = then.entry(queue.clone()).or_insert_with(|| core.queued_in(queue));
                *waiting += u64::from(job.items.count());
                (*waiting > most.into()).then(|| format!("the queue {queue} is full: {most} members may wait in it"))
            });
            match full {
                Some(why) => _ = reply.send(Err(Refusal(StatusCode::TOO_MANY_REQUESTS, why))),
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
        let stored = if self.store_fault.is_some() { self.act() } else { Ok(()) };
        let outcomes = match stored.and_then(|()| Ok(self.store.submit(&batches)?)) {
            Ok(outcomes) => outcomes.into_iter().map(|outcome| outcome.map_err(Refusal::from)).collect(),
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

    pub fn cancel(&mut self, id: JobId) -> Result<(), Refusal> {
        self.engine.core.cancel(id);
        self.act()
    }

    pub fn retry(&mut self, id: JobId, replacement: Option<&NewJob>) -> Result<(), Refusal> {
        self.act()?;
        Ok(self.store.retry(id, replacement)?.into_iter().try_for_each(|id| self.admit(id))?)
    }

    pub fn grow(&mut self, id: JobId, members: u32) -> Result<(), Refusal> {
        self.act()?;
        self.store.grow(id, members)?;
        Ok(self.admit(id)?)
    }

    pub fn change_queue(&mut self, queue: &str, change: QueueChange) -> Result<(), Refusal> {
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

    fn act(&mut self) -> Result<(), Refusal> {
        if !self.started {
            return Ok(());
        }
        let acted = self.engine.act(|records| self.store.record(records));
        match (&acted, std::mem::replace(&mut self.store_fault, acted.as_ref().err().map(ToString::to_string))) {
            (Err(error), None) => {
                (self.notify)(&format!("Cannot write the state ({error}). Nothing starts until it can."))
            }
            (Ok(_), Some(_)) => (self.notify)("The state can be written again."),
            _ => {}
        }
        self.announce(&acted?);
        Ok(())
    }

    fn announce(&mut self, records: &[Record]) {
        let (mut changed, finished) = (BTreeMap::new(), self.totals.members_finished);
        for record in records {
            match record {
                Record::Assigned { first, .. } => _ = changed.entry(first.0).or_insert(false),
                Record::Attempted(attempt) => {
                    self.totals.attempts += 1;
                    self.totals.members_finished += u64::from(attempt.last);
                    changed.entry(attempt.member.0).or_insert(false);
                }
                Record::Requeued(member) => _ = changed.entry(member.0).or_insert(false),
                Record::Ended(job, _) => _ = changed.insert(*job, true),
                _ => {}
            }
        }
        self.throughput.count(self.totals.members_finished - finished);
        changed.into_iter().for_each(|(job, ended)| _ = self.changes.send(Change { job, ended }));
    }

    /// Says whether there may be more to prune at once. What fails is tried again next time.
    fn prune(&mut self) -> bool {
        if self.blobs_pruned.elapsed() > BLOB_INTERVAL {
            self.blobs_pruned = Instant::now();
            _ = self.store.prune_blobs();
        }
        self.keep.is_some_and(|keep| self.store.prune_jobs(keep).unwrap_or(false))
    }
}
