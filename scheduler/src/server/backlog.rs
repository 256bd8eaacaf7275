//! Refuses submissions that would put more members in a queue than may wait in it.

use std::collections::BTreeMap;

use anagrammer_proto::api::ErrorCode;

use super::ApiError;
use crate::core::Core;
use crate::store::{NewJob, Store};

/// The queues that have a limit, by name, as they are before a commit.
pub struct Backlogs(BTreeMap<String, Backlog>);

#[derive(Clone, Copy)]
struct Backlog {
    limit: u32,
    waiting: u64,
}

impl Backlogs {
    /// Looks at the queues of these jobs.
    pub fn of<'a>(core: &Core, jobs: impl Iterator<Item = &'a NewJob>) -> Backlogs {
        let mut limited = BTreeMap::new();
        for queue in jobs.map(|new| &new.spec.queue) {
            if let Some(limit) = core.rule(queue).backlog
                && !limited.contains_key(queue)
            {
                limited.insert(queue.clone(), Backlog { limit, waiting: core.queued_in(queue) });
            }
        }
        Backlogs(limited)
    }

    /// Counts the batch in, if all of it fits. Repeats add nothing, and steps belong to work that was let in before.
    pub fn add(&mut self, batch: &[NewJob], store: &Store) -> Result<(), ApiError> {
        let mut after = self.0.clone();
        for new in batch {
            let queue = &new.spec.queue;
            let Some(Backlog { limit, waiting }) = after.get_mut(queue) else { continue };
            if new.step.is_some() || store.is_repeat(new) {
                continue;
            }
            *waiting += u64::from(new.items.count());
            if *waiting > u64::from(*limit) {
                return Err(full(queue, *limit));
            }
        }
        self.0 = after;
        Ok(())
    }
}

/// The same check for members that are added to an open-ended job.
pub fn check_room(core: &Core, queue: &str, added: u64) -> Result<(), ApiError> {
    match core.rule(queue).backlog {
        Some(limit) if added > 0 && core.queued_in(queue) + added > limit.into() => Err(full(queue, limit)),
        _ => Ok(()),
    }
}

fn full(queue: &str, limit: u32) -> ApiError {
    ApiError::new(ErrorCode::QueueFull, format!("the queue {queue} is full: {limit} members may wait in it"))
}
