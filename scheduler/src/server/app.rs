//! What the API's routes share.

use std::path::PathBuf;
use std::time::Duration;

use anagrammer_proto::api::{JobView, ServerView};
use anagrammer_proto::job::JobId;
use anagrammer_spec::kind::KindInfo;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use super::ApiError;
use super::api::streams::Streams;
use super::extension::Translate;
use super::handle::Handle;
use super::pins::Pins;
use super::placement::Setup;
use super::pools::Watchers;
use super::readers::Readers;
use super::reuse::Reuse;
use super::schedules::Planner;
use super::service::Change;
use super::services::{self, Hubs};
use super::tokens::Tokens;
use super::uploads::Uploads;
use super::writer::Writer;
use crate::Keys;
use crate::hosts::Acceptor;
use crate::pilots::Fleet;
use crate::store::{self, Durability, Reader, StateFolder};

/// The parts of a running server that its routes and background tasks use.
pub struct App {
    /// Makes calls on the core's thread.
    pub(super) service: Handle,
    pub(super) folder: StateFolder,
    pub(super) durability: Durability,
    pub(super) readers: Readers,
    pub(super) writer: Writer,
    pub(super) pins: Pins,
    pub(super) reuse: Reuse,
    /// Names each job that has changed, once the change is on disk.
    pub(super) changes: broadcast::Sender<Change>,
    pub(super) streams: Streams,
    /// The callers that wait for their pools' results.
    pub(super) watchers: Watchers,
    pub(super) tokens: Tokens,
    /// How browsers reach the server from beyond loopback, if they can.
    pub(super) browser_scheme: Option<&'static str>,
    /// Makes and checks the executors' tokens.
    pub(super) keys: Keys,
    /// Takes in workers' connections.
    pub(super) acceptor: Acceptor,
    /// Decides which workers to start.
    pub(super) fleet: Mutex<Fleet>,
    /// This machine's name.
    pub(super) host: String,
    /// The server's own user, as an owner of jobs.
    pub(super) owner: String,
    /// What decides, beside the request, whether a job is `here` or `fresh`.
    pub(super) setup: Setup,
    pub(super) uploads: Uploads,
    /// Held while a job's files are read again.
    pub(super) refreshing: tokio::sync::Mutex<()>,
    pub(super) output_limit: Option<u64>,
    /// How long executors and interpreters stay without work.
    pub(super) idle_limit: Duration,
    /// Where the relative paths of jobs from the API start.
    pub workspace: PathBuf,
    pub(super) kinds: &'static [KindInfo],
    pub(super) translate: Translate,
    pub(super) planner: Planner,
    /// The hubs of the open service jobs.
    pub(super) hubs: Hubs,
    /// Whether jobs are kept to be looked at later.
    pub(super) is_persistent: bool,
    /// With a master, whether we are subscribed to it.
    pub(super) master: Option<watch::Sender<bool>>,
}

impl App {
    pub(super) fn view(&self) -> ServerView {
        ServerView {
            version: env!("CARGO_PKG_VERSION").into(),
            host: self.host.clone(),
            alone: self.setup.is_for_this_machine,
            master: self.master_status(),
            browser_scheme: self.browser_scheme.map(Into::into),
            read_only: false,
        }
    }

    pub(super) fn master_status(&self) -> Option<String> {
        self.master.as_ref().map(|connected| if *connected.borrow() { "connected" } else { "disconnected" }.into())
    }

    /// Runs `read` on one snapshot of the store, off the calling thread.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, store::Error> + Send + 'static,
    ) -> Result<T, ApiError> {
        self.readers.read(read).await
    }

    /// The job that an id, a name or `last` means.
    pub async fn find(&self, reference: String) -> Result<JobId, ApiError> {
        self.read(move |reader| reader.find(&reference)).await
    }

    /// A job as the API shows it.
    pub async fn job(&self, id: JobId) -> Result<JobView, ApiError> {
        let view = self.read(move |reader| reader.job(id)).await?;
        self.with_live_status(view).await
    }

    pub(super) async fn with_live_status(&self, view: JobView) -> Result<JobView, ApiError> {
        Ok(self.add_live_status(vec![view]).await?.remove(0))
    }

    /// Adds what is not stored: why a job waits, which hosts it avoids, and the figures of a service.
    pub(super) async fn add_live_status(&self, mut views: Vec<JobView>) -> Result<Vec<JobView>, ApiError> {
        views.iter_mut().for_each(|view| services::add_status(self, view));
        if views.iter().all(|view| view.state.is_over()) {
            return Ok(views);
        }
        let has_pilots = !self.fleet.lock().scalers.is_empty();
        let ask = self.service.ask(move |core| {
            for view in &mut views {
                view.waiting = core.waiting(view.id).map(|why| format!("waiting for {why}"));
                view.set_aside = core.hosts_set_aside(view.id);
                view.mem_grown = core.grown_memory(view.id);
            }
            let needs = Vec::from_iter(views.iter().map(|view| has_pilots.then(|| core.need_of(view.id))?));
            (views, needs)
        });
        let (mut views, needs) = ask.await?;
        for (view, need) in views.iter_mut().zip(needs) {
            let Some(need) = need else { continue };
            let reason = view.waiting.take().filter(|_| need.has_host).unwrap_or("waiting for a worker".into());
            let status = self.fleet.lock().status(&need);
            view.waiting = Some(status.map_or(reason.clone(), |status| format!("{reason}; {status}")));
        }
        Ok(views)
    }
}
