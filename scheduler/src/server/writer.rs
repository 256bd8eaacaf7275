//! The store's one writing connection, for one user at a time, on a thread that may block.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::ApiError;
use crate::store::Store;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// Clones share one store. They get it in the order in which they ask.
#[derive(Clone)]
pub struct Writer(Arc<Mutex<Option<Store>>>);

impl Writer {
    pub(super) fn new(store: Store) -> Writer {
        Writer(Arc::new(Mutex::new(Some(store))))
    }

    /// Waits for the store, and runs `write` on another thread.
    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Store) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        let mut store = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || Ok(write(store.as_mut().ok_or_else(ApiError::stopping)?)?)).await?
    }

    /// For a store whose commits are not synced one by one. What fails is tried again next time.
    pub(super) async fn sync_forever(self) {
        loop {
            tokio::time::sleep(SYNC_INTERVAL).await;
            _ = self.write(|store| store.sync()).await;
        }
    }

    /// For a task whose thread may block.
    pub(super) async fn lock(&self) -> Result<MappedMutexGuard<'_, Store>, ApiError> {
        unless_closed(self.0.lock().await)
    }

    /// For a thread outside the runtime.
    pub(super) fn blocking_lock(&self) -> Result<MappedMutexGuard<'_, Store>, ApiError> {
        unless_closed(self.0.blocking_lock())
    }

    /// Takes the store away from all clones.
    pub(super) async fn take(&self) -> Result<Store, ApiError> {
        self.0.lock().await.take().ok_or_else(ApiError::stopping)
    }
}

fn unless_closed(guard: MutexGuard<'_, Option<Store>>) -> Result<MappedMutexGuard<'_, Store>, ApiError> {
    MutexGuard::try_map(guard, Option::as_mut).map_err(|_| ApiError::stopping())
}
