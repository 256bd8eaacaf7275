//! Posts a job to its webhook.
//!
//! Only a request under way takes a slot. One URL can take few of them, and further attempts have slots of their
//! own, so that dead webhooks leave room for the others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anagrammer_proto::api::JobView;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

const FIRST_ATTEMPTS_AT_ONCE: usize = 128;
const FURTHER_ATTEMPTS_AT_ONCE: usize = 32;
const AT_ONCE_FOR_A_URL: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before further attempts, in seconds.
const PAUSES: [u64; 4] = [1, 4, 16, 64];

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
        let own_slots = self.slots_for(url);
        let mut slots = (own_slots.acquire().await?, self.first_attempts.acquire().await?);
        let request = Arc::new((url.to_string(), serde_json::to_vec(&job.await)?));
        let mut pauses = PAUSES.into_iter().map(Duration::from_secs);
        loop {
            let request = request.clone();
            let attempt = move || {
                let (url, json) = &*request;
                anagrammer_transfer::post(url, json, TIMEOUT)
            };
            let Err(setback) = tokio::task::spawn_blocking(attempt).await? else { return Ok(()) };
            drop(slots);
            let Some(pause) = pauses.next().and_then(|planned| setback.pause(planned)) else {
                return Err(setback.error);
            };
            tokio::time::sleep(pause).await;
            slots = (own_slots.acquire().await?, self.further_attempts.acquire().await?);
        }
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
