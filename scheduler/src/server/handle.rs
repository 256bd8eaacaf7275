//! How the rest of the server calls the [`Service`].

use std::collections::BTreeSet;
use std::time::Duration;

use anagrammer_proto::api::{ErrorCode, QueueChange};
use anagrammer_proto::job::JobId;
use tokio::sync::{mpsc, oneshot};

use super::ApiError;
use super::activity::Totals;
use super::service::Service;
use crate::core::{Conflict, Core, List, Rule};
use crate::store::{NewJob, Store};

/// How many calls may wait for the service. Further callers wait to send theirs.
pub const MAX_WAITING_CALLS: usize = 4096;

pub type Reply<T> = oneshot::Sender<Result<T, ApiError>>;

/// Work for the service's thread. A `Reply<()>` is sent once the records that the work made are stored.
pub enum Call {
    /// Only reads, and is answered at once.
    Ask(Box<dyn FnOnce(&Service) + Send>),
    /// Changes the core.
    Change(Box<dyn FnOnce(&mut Core) + Send>, Reply<()>),
    /// Runs while the store has all the core's records, and nobody else writes.
    WithStore(WorkWithStore, Reply<()>),
    /// Cancels jobs for a user.
    Cancel(Vec<JobId>, Reply<()>),
    /// Adds a batch of jobs.
    Submit(Vec<NewJob>, Reply<Vec<JobId>>),
}

pub type WorkWithStore = Box<dyn FnOnce(&mut Core, &mut Store) + Send>;

/// What only the server itself tells the service, a few times in its life.
pub enum Control {
    /// Begin to schedule.
    Start,
    /// Begin to take events, but hand nothing out.
    WindDown,
    /// Give running members so long to finish, and end.
    Close(Duration),
}

/// The service's ends of its channels.
pub struct Inbox {
    pub calls: mpsc::Receiver<Call>,
    pub controls: mpsc::UnboundedReceiver<Control>,
}

/// The service's own figures.
pub struct Status {
    /// Counts since it started.
    pub totals: Totals,
    /// How many members finished in each of the last seconds, oldest first.
    pub throughput: Vec<u64>,
    /// Whether the store cannot be written.
    pub has_store_fault: bool,
}

/// How a job is to run again. The default is all that has not succeeded, as before.
#[derive(Default)]
pub struct Retry {
    /// Only these members.
    pub members: Option<BTreeSet<u32>>,
    /// The memory for each member from now on.
    pub mebibytes: Option<f64>,
    /// The most memory that a member may use from now on.
    pub max_mebibytes: Option<f64>,
    /// How long an attempt may run from now on.
    pub timeout: Option<Duration>,
    /// Another job with as many members, to take its place.
    pub replacement: Option<NewJob>,
}

/// Calls the thread that owns the core. A call that changes anything returns once the change is on disk.
pub struct Handle {
    calls: mpsc::Sender<Call>,
    controls: mpsc::UnboundedSender<Control>,
}

impl Handle {
    pub(super) fn new() -> (Handle, Inbox) {
        let (calls, call_receiver) = mpsc::channel(MAX_WAITING_CALLS);
        let (controls, control_receiver) = mpsc::unbounded_channel();
        (Handle { calls, controls }, Inbox { calls: call_receiver, controls: control_receiver })
    }

    /// Adds all the jobs or none, and gives their ids.
    pub async fn submit(&self, batch: Vec<NewJob>) -> Result<Vec<JobId>, ApiError> {
        self.call(|reply| Call::Submit(batch, reply)).await?
    }

    /// Reads the core, which may be one commit ahead of the store.
    pub async fn ask<T: Send + 'static>(&self, ask: impl FnOnce(&Core) -> T + Send + 'static) -> Result<T, ApiError> {
        self.call(|reply| Call::Ask(Box::new(|service| _ = reply.send(ask(service.core()))))).await
    }

    /// Reads the service's own figures.
    pub async fn status(&self) -> Result<Status, ApiError> {
        self.call(|reply| Call::Ask(Box::new(|service| _ = reply.send(service.status())))).await
    }

    /// Changes the core. Many such changes share one commit.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Core) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, outcome) = oneshot::channel();
        self.call(|stored| Call::Change(Box::new(|core| _ = reply.send(change(core))), stored)).await??;
        outcome.await.map_err(|_| ApiError::stopping())
    }

    /// Cancels those of the jobs that are not over. None of them starts in the room that another leaves.
    pub async fn cancel(&self, ids: Vec<JobId>) -> Result<(), ApiError> {
        self.call(|stored| Call::Cancel(ids, stored)).await?
    }

    /// Removes jobs that are over, all or none. Gives them, with their steps.
    pub async fn remove(&self, ids: Vec<JobId>) -> Result<Vec<JobId>, ApiError> {
        // The core's records come first, as they may have reopened one.
        self.with_store(move |_, store| Ok(store.remove(&ids)?)).await
    }

    /// Gives an open-ended job these items, from the index `first` on. Safe to repeat: those that it has are skipped.
    pub async fn append(&self, id: JobId, first: u32, items: List) -> Result<(), ApiError> {
        let end = first.saturating_add(items.len());
        if self.change(move |core| append_new_items(core, id, first, &items)).await?? {
            return Ok(());
        }
        // The core has forgotten the job, so the store must say whether this is a repeat.
        match self.with_store(move |_, store| Ok(store.member_count(id)?)).await? {
            Some(count) if end <= count => Ok(()),
            Some(_) => Err(Conflict::Over(id).into()),
            None => Err(Conflict::Unknown(id).into()),
        }
    }

    /// Lets an open-ended job end once its members have. Safe to repeat.
    pub async fn seal(&self, id: JobId) -> Result<(), ApiError> {
        self.change(move |core| core.seal(id)).await
    }

    /// The jobs that a retry of this one would open again.
    pub async fn plan_retry(&self, id: JobId) -> Result<Vec<JobId>, ApiError> {
        self.with_store(move |core, store| Ok(core.plan_retry(id, store)??)).await
    }

    /// Runs again what has not succeeded. Gives the jobs that are open again.
    pub async fn retry(&self, id: JobId, retry: Retry) -> Result<Vec<JobId>, ApiError> {
        let Retry { members, mebibytes, max_mebibytes, timeout, replacement } = retry;
        self.with_store(move |core, store| {
            if core.plan_retry(id, store)??.is_empty() {
                // A race or a halt can succeed with members that have not.
                return if members.is_some() { Err(Conflict::Succeeded(id).into()) } else { Ok(Vec::new()) };
            }
            if let Some(new) = replacement {
                store.replace(id, &new)?;
            }
            if mebibytes.is_some() || max_mebibytes.is_some() || timeout.is_some() {
                store.change_specs(id, |spec| spec.set_needs(mebibytes, max_mebibytes, timeout))?;
            }
            Ok(core.retry(id, members.as_ref(), store)??)
        })
        .await
    }

    /// Changes a named queue's rule.
    pub async fn change_queue(&self, queue: String, change: QueueChange) -> Result<(), ApiError> {
        self.with_store(move |core, store| {
            let old = core.rule(&queue);
            let rule = Rule {
                cap: change.cap.or(old.cap).filter(|cap| *cap > 0),
                backlog: change.backlog.or(old.backlog).filter(|limit| *limit > 0),
                paused: change.paused.unwrap_or(old.paused),
                weight: change.weight.unwrap_or(old.weight),
            };
            store.set_rule(&queue, rule)?;
            core.set_rule(&queue, rule);
            let Rule { cap, backlog, paused, weight } = rule;
            tracing::info!(queue, cap, backlog, paused, weight, "queue changed");
            Ok(())
        })
        .await
    }

    /// Begins to schedule.
    pub(super) fn start(&self) {
        _ = self.controls.send(Control::Start);
    }

    /// Begins to take events, but hands nothing out.
    pub(super) fn wind_down(&self) {
        _ = self.controls.send(Control::WindDown);
    }

    /// Gives running members `timeout` to finish, and then ends the service.
    pub(super) fn close(&self, timeout: Duration) {
        _ = self.controls.send(Control::Close(timeout));
    }

    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core, &mut Store) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let (reply, outcome) = oneshot::channel();
        self.call(|stored| Call::WithStore(Box::new(|core, store| _ = reply.send(work(core, store))), stored))
            .await??;
        outcome.await.map_err(|_| ApiError::stopping())?
    }

    async fn call<T>(&self, call: impl FnOnce(oneshot::Sender<T>) -> Call) -> Result<T, ApiError> {
        let (reply, replied) = oneshot::channel();
        self.calls.send(call(reply)).await.map_err(|_| ApiError::stopping())?;
        replied.await.map_err(|_| ApiError::stopping())
    }
}

/// Says whether the job is open.
fn append_new_items(core: &mut Core, id: JobId, first: u32, items: &List) -> Result<bool, ApiError> {
    let Some(count) = core.member_count(id) else { return Ok(false) };
    let Some(known) = count.checked_sub(first) else {
        let message = format!("job {id} has {count} items, so the next cannot be item {first}");
        return Err(ApiError::new(ErrorCode::Conflict, message));
    };
    if known < items.len() {
        core.append(id, items.iter().skip(known as usize).collect())?;
    } else {
        // This shows that whoever feeds the job is still there. A job that takes no more items need not know.
        _ = core.append(id, List::default());
    }
    Ok(true)
}

impl From<Conflict> for ApiError {
    fn from(conflict: Conflict) -> ApiError {
        let code = if matches!(conflict, Conflict::Unknown(_)) { ErrorCode::NotFound } else { ErrorCode::Conflict };
        ApiError::new(code, conflict.to_string())
    }
}
