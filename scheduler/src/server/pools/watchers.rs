//! Who wants to hear of which job of calls. Results go to them from the core's records, without a read of the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::core::{Attempt, Record};

/// What a caller's connection has to pass on.
pub enum News {
    /// The caller has begun to watch a job, and lacks the stored results from this member on.
    Watched(Member),
    /// These have been stored.
    Attempts(Vec<Attempt>),
    Ended(JobId, State),
}

struct Watcher {
    news: UnboundedSender<News>,
    is_owner: bool,
}

/// Clones share one table.
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<BTreeMap<JobId, Vec<Watcher>>>>);

impl Watchers {
    /// `news` hears of the job until that ends, starting with [`News::Watched`].
    pub fn add(&self, from: Member, is_owner: bool, news: UnboundedSender<News>) {
        let mut by_job = self.0.lock();
        _ = news.send(News::Watched(from));
        by_job.entry(from.job).or_default().push(Watcher { news, is_owner });
    }

    /// Forgets those whose connections have closed.
    pub fn sweep(&self) {
        self.0.lock().retain(|_, watchers| {
            watchers.retain(|watcher| !watcher.news.is_closed());
            !watchers.is_empty()
        });
    }

    pub fn has_owner(&self, job: JobId) -> bool {
        self.0.lock().get(&job).is_some_and(|watchers| watchers.iter().any(|watcher| watcher.is_owner))
    }

    /// Passes the records on in their order, so that a call's result comes after those that it needed.
    pub fn on_stored(&self, records: &[Record]) {
        let mut by_job = self.0.lock();
        if by_job.is_empty() {
            return;
        }
        let mut batches: Vec<(UnboundedSender<News>, Vec<Attempt>)> = Vec::new();
        let mut endings = Vec::new();
        for record in records {
            match record {
                Record::Attempted(attempt) => {
                    for Watcher { news, .. } in by_job.get(&attempt.member.job).into_iter().flatten() {
                        match batches.iter_mut().find(|(known, _)| known.same_channel(news)) {
                            Some((_, batch)) => batch.push(attempt.clone()),
                            None => batches.push((news.clone(), vec![attempt.clone()])),
                        }
                    }
                }
                Record::Ended(job, state) => endings.push((*job, *state)),
                _ => {}
            }
        }
        for (news, batch) in batches {
            _ = news.send(News::Attempts(batch));
        }
        for (job, state) in endings {
            for watcher in by_job.remove(&job).unwrap_or_default() {
                _ = watcher.news.send(News::Ended(job, state));
            }
        }
    }
}
