//! Posts a job to its webhook.
//!
//! Only a request under way takes a slot. One URL can take few of them, and further attempts have slots of their
//! own, so that dead webhooks leave room for the others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anagrammer_http::{retry, web};
use anagrammer_proto::api::JobView;
use backon::Retryable;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

const FIRST_ATTEMPTS_AT_ONCE: usize = 128;
const FURTHER_ATTEMPTS_AT_ONCE: usize = 32;
const AT_ONCE_FOR_A_URL: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Webhooks {
    first_attempts: Semaphore,
    further_attempts: Semaphore,
    by_url: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for Webhooks {
    fn default() -> Webhooks {
        Webhooks {
            first_attempts: Semaphore::new(FIRST_ATTEMPTS_AT_ONCE),
            further_attempts: Semaphore::new(FURTHER_ATTEMPTS_AT_ONCE),
            by_url: Mutex::default(),
        }
    }
}

impl Webhooks {
    /// The job is read only when its turn has come.
    pub async fn post(&self, url: &str, job: impl Future<Output = JobView>) -> anyhow::Result<()> {
        let url_slots = &*self.slots_for(url);
        let mut first_slots = Some(acquire(url_slots, &self.first_attempts).await);
        let json = &serde_json::to_vec(&job.await)?;
        let attempt = || {
            let held = first_slots.take();
            async move {
                let _slots = match held {
                    Some(slots) => slots,
                    None => acquire(url_slots, &self.further_attempts).await,
                };
                let url = url.to_string();
                let json = json.clone();
                let posted = tokio::task::spawn_blocking(move || web::post(&url, &json, TIMEOUT));
                posted.await.map_err(web::Error::permanent)?
            }
        };
        let attempts = attempt.retry(retry::webhook()).adjust(|error, planned| error.pause(planned?));
        attempts.await.map_err(|error| error.cause)
    }

    fn slots_for(&self, url: &str) -> Arc<Semaphore> {
        let mut by_url = self.by_url.lock();
        if let Some(slots) = by_url.get(url).and_then(Weak::upgrade) {
            return slots;
        }
        // The table is tidied in place of growing.
        if by_url.len() == by_url.capacity() {
            by_url.retain(|_, slots| slots.strong_count() > 0);
        }
        let slots = Arc::new(Semaphore::new(AT_ONCE_FOR_A_URL));
        by_url.insert(url.into(), Arc::downgrade(&slots));
        slots
    }
}

/// Takes a slot of each. Neither is ever closed.
async fn acquire<'a>(of_url: &'a Semaphore, shared: &'a Semaphore) -> [Option<SemaphorePermit<'a>>; 2] {
    [of_url.acquire().await.ok(), shared.acquire().await.ok()]
}
