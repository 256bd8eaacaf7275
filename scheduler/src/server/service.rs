//! The thread that owns the engine. Its commits run on a second thread, one at a time.
//!
//! The core goes on taking events and deciding during a commit. All that it records meanwhile goes into the next one,
//! together with the jobs that were submitted meanwhile. No command leaves, and no change is confirmed, before its
//! commit is done.
//!
//! A few rare calls, such as a retry, need the core and the store to agree. For those the core waits, and its records
//! are written on its own thread.

use std::mem::take;
use std::time::{Duration, Instant};

use anagrammer_proto::job::JobId;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::ApiError;
use super::activity::Activity;
pub use super::activity::Change;
use super::backlog::Backlogs;
use super::handle::{Call, Control, Inbox, MAX_WAITING_CALLS, Reply, Status, WorkWithStore};
use super::writer::Writer;
use crate::Engine;
use crate::core::{Core, Record};
use crate::store::{Accepted, BatchResult, NewJob, StateFolder, Store};

/// How often to look at the disk, and to try a store whose last write failed.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a command's own server goes on trying such a store.
const COMMAND_RETRY_TIMEOUT: Duration = Duration::from_secs(15);

/// Owns the engine, answers the calls of a [`super::Handle`], and has the core's records stored.
pub struct Service {
    engine: Engine,
    writer: Writer,
    folder: StateFolder,
    activity: Activity,
    /// False for a command's own server.
    is_persistent: bool,
    is_started: bool,
    /// The callers that wait for the next commit.
    waiting: Callers,
    /// The commit that is under way, if any.
    commit: JoinSet<Result<Commit, ApiError>>,
    /// Why the store cannot be written, while it cannot.
    store_fault: Option<String>,
    /// Since when the core's records could not be written.
    stuck_since: Option<Instant>,
}

/// Those who wait for a commit.
#[derive(Default)]
struct Callers {
    /// Each has changed the core.
    changes: Vec<Reply<()>>,
    submissions: Vec<(Vec<NewJob>, Reply<Vec<JobId>>)>,
}

impl Callers {
    fn len(&self) -> usize {
        self.changes.len() + self.submissions.len()
    }

    fn jobs(&self) -> impl Iterator<Item = &NewJob> {
        self.submissions.iter().flat_map(|(batch, _)| batch)
    }
}

/// A commit that has succeeded or failed, and those who wait to hear of it.
struct Commit {
    records: Vec<Record>,
    changes: Vec<Reply<()>>,
    submitters: Vec<Reply<Vec<JobId>>>,
    /// What came of each submitter's batch.
    outcome: rusqlite::Result<Vec<BatchResult>>,
}

impl Commit {
    /// Blocks until the disk has it.
    fn write(store: &mut Store, records: Vec<Record>, callers: Callers, mut backlogs: Backlogs) -> Commit {
        let mut batches = Vec::new();
        let mut submitters = Vec::new();
        for (batch, reply) in callers.submissions {
            match backlogs.add(&batch, store) {
                Err(error) => _ = reply.send(Err(error)),
                Ok(()) => {
                    batches.push(batch);
                    submitters.push(reply);
                }
            }
        }
        let outcome = store.commit(&records, batches);
        Commit { records, changes: callers.changes, submitters, outcome }
    }
}

impl Service {
    /// It schedules nothing until it is told to start.
    pub fn new(
        engine: Engine,
        writer: Writer,
        folder: StateFolder,
        activity: Activity,
        is_persistent: bool,
    ) -> Service {
        Service {
            engine,
            writer,
            folder,
            activity,
            is_persistent,
            is_started: false,
            waiting: Callers::default(),
            commit: JoinSet::new(),
            store_fault: None,
            stuck_since: None,
        }
    }

    /// Starts the thread. The receiver hears how it ended.
    pub fn spawn(self, inbox: Inbox) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
        let (report, ended) = oneshot::channel();
        let run = move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            // The thread for commits stays, as a machine that is out of processes could not start another.
            runtime.thread_name("store").max_blocking_threads(1).thread_keep_alive(Duration::MAX);
            runtime.enable_time().build()?.block_on(self.run(inbox))
        };
        std::thread::Builder::new().name("core".into()).spawn(move || report.send(run()))?;
        Ok(ended)
    }

    /// The core, to read.
    pub fn core(&self) -> &Core {
        &self.engine.core
    }

    /// The figures for `/health` and `/metrics`.
    pub fn status(&self) -> Status {
        Status {
            totals: self.activity.totals,
            throughput: self.activity.throughput(),
            has_store_fault: self.store_fault.is_some(),
        }
    }

    async fn run(mut self, mut inbox: Inbox) -> anyhow::Result<()> {
        let mut checks = tokio::time::interval(CHECK_INTERVAL);
        let mut calls = Vec::new();
        loop {
            let has_room = self.waiting.len() < MAX_WAITING_CALLS;
            tokio::select! {
                Some(commit) = self.commit.join_next() => self.finish_commit(commit??),
                1.. = inbox.calls.recv_many(&mut calls, MAX_WAITING_CALLS), if has_room => {}
                taken = self.engine.take_events(), if self.is_started => taken?,
                _ = checks.tick() => self.check_store().await?,
                Some(control) = inbox.controls.recv() => match control {
                    Control::Start => self.is_started = true,
                    Control::WindDown => {
                        self.engine.core.close();
                        self.is_started = true;
                    }
                    Control::Close(timeout) => return self.close(timeout).await,
                },
            }
            for call in calls.drain(..) {
                match call {
                    Call::Ask(ask) => ask(&self),
                    Call::Change(change, reply) => {
                        change(&mut self.engine.core);
                        self.waiting.changes.push(reply);
                    }
                    Call::Cancel(ids, reply) => {
                        for id in ids {
                            if self.engine.core.member_count(id).is_some() {
                                self.activity.cancelled_by_user.insert(id);
                            }
                            self.engine.core.cancel(id);
                        }
                        self.waiting.changes.push(reply);
                    }
                    Call::WithStore(work, reply) => {
                        self.await_commit().await?;
                        _ = reply.send(self.with_store(work).await);
                    }
                    Call::Submit(batch, reply) => self.waiting.submissions.push((batch, reply)),
                }
            }
            self.advance().await?;
        }
    }

    /// Makes a round of decisions, and begins the next commit unless one is under way.
    async fn advance(&mut self) -> anyhow::Result<()> {
        loop {
            self.decide();
            if !self.commit.is_empty() {
                return Ok(());
            }
            if let Err(error) = self.retry_unwritten().await {
                let Callers { changes, submissions } = take(&mut self.waiting);
                refuse(changes, &error);
                refuse(submissions.into_iter().map(|(_, reply)| reply), &error);
                return Ok(());
            }
            // A job with `after` is admitted with the stored states of the earlier jobs. The core must not get ahead of
            // those, so it waits for this commit.
            let has_dependencies = self.waiting.jobs().any(|new| !new.after.is_empty());
            self.begin_commit();
            if !has_dependencies {
                return Ok(());
            }
            self.await_commit().await?;
        }
    }

    /// The core gives no later records until the store has taken those whose write failed.
    async fn retry_unwritten(&mut self) -> Result<(), ApiError> {
        if !self.engine.has_unwritten_records() {
            return Ok(());
        }
        let writer = self.writer.clone();
        self.store_all(&mut *writer.lock().await?)
    }

    fn decide(&mut self) {
        if self.is_started {
            self.engine.decide();
        }
    }

    fn begin_commit(&mut self) {
        let records = self.engine.take_records();
        if records.is_empty() && self.waiting.len() == 0 {
            return;
        }
        let callers = take(&mut self.waiting);
        let backlogs = Backlogs::of(&self.engine.core, callers.jobs());
        let writer = self.writer.clone();
        self.commit
            .spawn_blocking(move || Ok(Commit::write(&mut *writer.blocking_lock()?, records, callers, backlogs)));
    }

    async fn await_commit(&mut self) -> anyhow::Result<()> {
        if let Some(commit) = self.commit.join_next().await {
            self.finish_commit(commit??);
        }
        Ok(())
    }

    fn finish_commit(&mut self, Commit { records, changes, submitters, outcome }: Commit) {
        let batches = match outcome {
            Ok(batches) => batches,
            Err(error) => {
                self.engine.on_write_failed(records);
                let error = self.on_store_error(error);
                refuse(changes, &error);
                return refuse(submitters, &error);
            }
        };
        self.engine.on_stored();
        self.activity.on_stored(&records);
        changes.into_iter().for_each(|reply| _ = reply.send(Ok(())));
        for (batch, reply) in batches.into_iter().zip(submitters) {
            let ids = batch.map(|jobs| jobs.into_iter().map(|job| self.admit(job)).collect());
            _ = reply.send(ids.map_err(ApiError::from));
        }
    }

    fn admit(&mut self, Accepted { id, admission }: Accepted) -> JobId {
        if let Some((job, progress)) = admission {
            self.activity.on_submitted(id, &job);
            self.engine.core.admit(id, job, progress);
        }
        id
    }

    /// Stores the core's records before and after `work`, on this thread. No commit may be under way.
    async fn with_store(&mut self, work: WorkWithStore) -> Result<(), ApiError> {
        let writer = self.writer.clone();
        let mut store = writer.lock().await?;
        self.store_all(&mut store)?;
        work(&mut self.engine.core, &mut store);
        self.store_all(&mut store)
    }

    fn store_all(&mut self, store: &mut Store) -> Result<(), ApiError> {
        self.decide();
        let stored = self.engine.flush(|records| store.record(records).inspect(|()| self.activity.on_stored(records)));
        stored.map(drop).map_err(|error| self.on_store_error(error))
    }

    fn on_store_error(&mut self, error: rusqlite::Error) -> ApiError {
        self.note_fault(error.to_string());
        error.into()
    }

    fn note_fault(&mut self, cause: String) {
        if self.store_fault.is_none() {
            warn!(cause, "cannot write the state, so nothing starts");
        }
        self.store_fault = Some(cause);
    }

    /// Notices a fault or its end. A server waits for its operator to make room, but a command must end.
    async fn check_store(&mut self) -> anyhow::Result<()> {
        let is_stuck = self.engine.has_unwritten_records();
        if self.folder.is_full() {
            self.note_fault("its disk is full".into());
        } else if self.store_fault.is_some() && !is_stuck && self.writer.lock().await?.probe().is_ok() {
            self.store_fault = None;
            info!("the state can be written again");
        }
        let Some(fault) = self.store_fault.as_ref().filter(|_| is_stuck) else {
            self.stuck_since = None;
            return Ok(());
        };
        let waited = self.stuck_since.get_or_insert_with(Instant::now).elapsed();
        let folder = self.folder.root().display();
        anyhow::ensure!(self.is_persistent || waited < COMMAND_RETRY_TIMEOUT, "cannot write in {folder}: {fault}");
        Ok(())
    }

    async fn close(mut self, timeout: Duration) -> anyhow::Result<()> {
        self.await_commit().await?;
        let mut store = self.writer.take().await?;
        let record = |records: &[Record]| Ok(store.record(records).inspect(|()| self.activity.on_stored(records))?);
        self.engine.close(timeout, record).await?;
        self.waiting.changes.into_iter().for_each(|reply| _ = reply.send(Ok(())));
        if !self.is_persistent {
            store.remove_large_inputs()?;
        }
        Ok(store.close()?)
    }
}

fn refuse<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &ApiError) {
    replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone())));
}
