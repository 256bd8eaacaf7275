//! A small pool of read-only connections to the database. Each costs descriptors and a page cache.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::ApiError;
use crate::store::{self, Reader, StateFolder};

const CONNECTIONS: usize = 4;

/// Opens its connections as they are needed.
pub struct Readers {
    folder: StateFolder,
    idle: Arc<Mutex<Vec<Reader>>>,
    permits: Arc<Semaphore>,
}

impl Readers {
    pub fn new(folder: StateFolder) -> Readers {
        Readers { folder, idle: Arc::default(), permits: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// Waits for a connection, and runs `read` on one snapshot of the database. Safe to cancel.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| ApiError::stopping())?;
        let idle = self.idle.clone();
        let folder = self.folder.clone();
        let work = move || {
            let _permit = permit;
            let spare = idle.lock().pop();
            let reader = spare.map_or_else(|| Reader::open(&folder), Ok)?;
            let outcome = reader.snapshot(read);
            idle.lock().push(reader);
            outcome
        };
        Ok(tokio::task::spawn_blocking(work).await??)
    }
}
