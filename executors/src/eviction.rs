//! Tells a worker that it must go, before it takes what that does to its members for their results.
//!
//! Slurm ends a job with CONT and then TERM, each to all of the job's processes, in no set order. So a member may die of
//! TERM, or catch it and exit with 0, before the worker has its own. But the worker has had CONT by then. After either
//! signal it holds all reports back for a moment, and drops them if the eviction follows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anagrammer_proto::host::Eviction;
use anagrammer_unix::signals::{self, SIGCONT, SIGTERM};
use tokio::sync::watch;

/// How long after CONT a TERM is still expected.
const WARNING_TIME: Duration = Duration::from_secs(1);

/// A notice of eviction, which may never come. Clones share it.
#[derive(Clone, Default)]
pub struct Notice {
    eviction: watch::Sender<Option<Eviction>>,
    /// Set in the signal's handler, so that no thread's delay lets a report slip through.
    is_warned: Arc<AtomicBool>,
}

impl Notice {
    /// One that TERM gives.
    pub fn on_term() -> std::io::Result<Notice> {
        let notice = Notice::default();
        signals::flag(&[SIGCONT, SIGTERM], &notice.is_warned)?;
        let mut caught = signals::catch(&[SIGTERM])?;
        let shared = notice.clone();
        std::thread::Builder::new().spawn(move || caught.forever().for_each(|_| shared.give(Eviction::Terminated)))?;
        Ok(notice)
    }

    /// Evicts the worker. Only the first call counts.
    pub fn give(&self, eviction: Eviction) {
        self.eviction.send_modify(|given| _ = given.get_or_insert(eviction));
    }

    /// Waits for the eviction. Safe to cancel.
    pub async fn given(&self) -> Eviction {
        let given = self.eviction.subscribe().wait_for(Option::is_some).await.map(|given| *given);
        given.ok().flatten().unwrap_or(Eviction::Terminated)
    }

    /// Whether what an executor has just said may be the eviction's doing.
    pub(crate) async fn taints_reports(&self) -> bool {
        if self.is_warned.swap(false, Ordering::SeqCst) {
            _ = tokio::time::timeout(WARNING_TIME, self.given()).await;
        }
        self.eviction.borrow().is_some()
    }
}
