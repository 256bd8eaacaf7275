//! Reuses earlier results for the members of a job that has `resume`.
//!
//! Such a job is gated: each member that comes free waits at its gate. By then all that it needs is in the store, so the
//! `gate` can have the `judge` compare what it would be given with what earlier members were, off the core's thread.
//!
//! | Part of a member's identity | Compared by |
//! |---|---|
//! | Command, script, variables, folder, owner and so on | A hash of the job's work, in `store/identity.rs` |
//! | Its item and parameters | `history` |
//! | The content of its declared inputs | `judge`, with the fingerprints that the executor has put in the result |
//! | Its inputs in S3 and on the web | `objects` and `urls` |
//! | What it waits for without reading declared files | `awaited` |
//!
//! A result with the same identity is reused if its `outputs`, `shared_outputs` and `logs` are as it left them.

mod awaited;
mod forecast;
mod gate;
mod history;
mod judge;
mod logs;
mod objects;
mod outputs;
mod shared_outputs;
mod urls;

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_transfer::fingerprints::Fingerprinter;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;

pub use self::forecast::forecast;
use self::shared_outputs::SharedOutputs;
use super::{ApiError, App};
use crate::store::{JobSpec, StateFolder};

/// How many of the store's readers may be busy with judging, which can take long.
const READERS: usize = 2;
/// How long a run's own server keeps a job that nothing has taken the place of.
const RUN_KEEP: Duration = Duration::from_secs(14 * 24 * 3600);
/// How long a server that closes waits for the gates of the jobs that have just ended.
const CLOSING_TIME: Duration = Duration::from_secs(1);

/// What the gates hear of. Each is stored by then.
pub enum Notice {
    /// The job is new, and its members share a place for their outputs.
    Sharing(JobId),
    /// These members wait at the gate.
    Gated(JobId, Range<u32>),
    Ended(JobId),
    /// A run's own server is about to close, and waits for the answer.
    Closing(oneshot::Sender<()>),
}

/// What the gates of one server share.
pub struct Reuse {
    pub notices: UnboundedSender<Notice>,
    fingerprinter: Fingerprinter,
    readers: Semaphore,
    /// On a run's own server: the earlier jobs that are of no more use.
    superseded: Mutex<Vec<JobId>>,
}

impl Reuse {
    /// The receiver is for [`keep_gates`]. It has at most one notice for each member that waits.
    pub fn new(folder: &StateFolder) -> (Reuse, UnboundedReceiver<Notice>) {
        let (notices, receiver) = unbounded_channel();
        let fingerprinter = Fingerprinter::new(Some(folder.root()));
        (Reuse { notices, fingerprinter, readers: Semaphore::new(READERS), superseded: Mutex::default() }, receiver)
    }

    /// Leaves a run's state ready for the next run.
    pub async fn close(&self) {
        let (done, closed) = oneshot::channel();
        _ = self.notices.send(Notice::Closing(done));
        _ = closed.await;
    }
}

/// Whether [`Notice::Sharing`] is due for a job.
pub fn has_shared_outputs(spec: &JobSpec) -> bool {
    SharedOutputs::are_in(spec)
}

/// Keeps a gate for each open job that has had members come to one.
pub async fn keep_gates(app: Arc<App>, mut notices: UnboundedReceiver<Notice>) {
    let mut gates = HashMap::<JobId, UnboundedSender<Range<u32>>>::new();
    let mut sharing = HashSet::new();
    let mut tasks = JoinSet::new();
    while let Some(notice) = notices.recv().await {
        while tasks.try_join_next().is_some() {}
        match notice {
            Notice::Sharing(job) => _ = sharing.insert(job),
            Notice::Gated(job, members) => {
                let gate = gates.entry(job).or_insert_with(|| {
                    let (sender, announced) = unbounded_channel();
                    tasks.spawn(gate::keep(app.clone(), job, announced));
                    sender
                });
                _ = gate.send(members);
            }
            Notice::Ended(job) => {
                gates.remove(&job);
                if sharing.remove(&job) {
                    tasks.spawn(record_shared_outputs(app.clone(), job));
                }
            }
            Notice::Closing(done) => {
                // The gates of jobs that were cut short stay open.
                let open = take(&mut gates);
                for job in take(&mut sharing) {
                    record_shared_outputs(app.clone(), job).await;
                }
                let ended = async { while tasks.len() > open.len() && tasks.join_next().await.is_some() {} };
                _ = tokio::time::timeout(CLOSING_TIME, ended).await;
                _ = remove_spent_jobs(&app).await;
                _ = done.send(());
            }
        }
    }
}

/// If this fails, a later job goes by the files that each member has listed.
async fn record_shared_outputs(app: Arc<App>, job: JobId) {
    if let Ok(Some(record)) = app.read(move |reader| SharedOutputs::record(reader, job)).await {
        _ = app.writer.write(move |store| store.note_shared_outputs(job, &record)).await;
    }
}

async fn remove_spent_jobs(app: &App) -> Result<(), ApiError> {
    let mut spent = take(&mut *app.reuse.superseded.lock());
    let remove = app.writer.write(move |store| {
        spent.extend(store.expired_jobs(RUN_KEEP, |_| false)?);
        store.remove_jobs(&spent)
    });
    remove.await
}
