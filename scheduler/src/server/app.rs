//! What the API's routes share.

use std::path::PathBuf;

use anagrammer_proto::api::JobView;
use anagrammer_proto::job::JobId;
use anagrammer_spec::kind::KindInfo;
use tokio::sync::{broadcast, watch};

use super::ApiError;
use super::api::streams::Streams;
use super::extension::Translate;
use super::handle::Handle;
use super::holds::Holds;
use super::placement::Setup;
use super::readers::Readers;
use super::service::Change;
use super::services::{self, Hubs};
use super::writer::Writer;
use crate::Keys;
use crate::hosts::Acceptor;
use crate::store::{self, Reader, StateFolder};

pub struct App {
    pub service: Handle,
    pub folder: StateFolder,
    pub readers: Readers,
    pub writer: Writer,
    pub holds: Holds,
    pub changes: broadcast::Sender<Change>,
    pub streams: Streams,
    pub token: blake3::Hash,
    pub keys: Keys,
    pub acceptor: Acceptor,
    pub host: String,
    pub setup: Setup,
    /// Held while a job's files are read again.
    pub refreshing: tokio::sync::Mutex<()>,
    pub output_limit: Option<u64>,
    pub workspace: PathBuf,
    pub kinds: &'static [KindInfo],
    pub translate: Translate,
    pub(super) hubs: Hubs,
    /// Whether jobs are kept to be looked at later.
    pub is_persistent: bool,
    /// With a master, whether we are subscribed to it.
    pub master: Option<watch::Sender<bool>>,
}

impl App {
    pub fn master_status(&self) -> Option<String> {
        self.master.as_ref().map(|connected| if *connected.borrow() { "connected" } else { "disconnected" }.into())
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.readers.read(read).await
    }

    pub async fn find(&self, reference: String) -> Result<JobId, ApiError> {
        self.read(move |reader| reader.find(&reference)).await
    }

    pub async fn job(&self, id: JobId) -> Result<JobView, ApiError> {
        let view = self.read(move |reader| reader.job(id)).await?;
        self.explain_one(view).await
    }

    pub(super) async fn explain_one(&self, view: JobView) -> Result<JobView, ApiError> {
        Ok(self.explain(vec![view]).await?.remove(0))
    }

    /// Adds what only the core and the services' hubs know.
    pub async fn explain(&self, mut views: Vec<JobView>) -> Result<Vec<JobView>, ApiError> {
        views.iter_mut().for_each(|view| services::add_status(self, view));
        if views.iter().all(|view| view.state.is_over()) {
            return Ok(views);
        }
        self.service
            .ask(|core| {
                for view in &mut views {
                    (view.waiting, view.set_aside) =
                        (core.waiting(view.id).map(|why| format!("waiting for {why}")), core.hosts_set_aside(view.id));
                }
                views
            })
            .await
    }
}
