//! The durable queue: a [`Store`] and an engine on a thread of their own, behind a REST API.

mod activity;
mod api;
mod app;
mod backlog;
mod batch;
mod error;
pub mod extension;
mod fields;
mod handle;
mod holds;
mod hooks;
mod intake;
mod placement;
mod pruner;
mod readers;
mod service;
mod services;
mod sources;
mod spec;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::time::Clock;
use anagrammer_spec::account::current_account;
use anagrammer_spec::kind::KindInfo;
use anagrammer_transfer::files::write_private;
use axum::Router;
use tokio::sync::{broadcast, oneshot, watch};

use self::app::App;
use self::error::ApiError;
use self::handle::Handle;
use self::pruner::Pruner;
use self::service::Service;
use self::writer::Writer;
use crate::core::{Event, Source};
use crate::hosts::{Acceptor, Hosts};
use crate::mesos::{Framework, Links, Masters, Mesos};
use crate::store::{StateFolder, Store};
use crate::{Engine, Listeners, restore};

pub struct Config {
    pub state: PathBuf,
    /// By default the one in the state folder, which is made at the first start.
    pub token: Option<String>,
    pub host: String,
    pub address: Option<String>,
    pub port: u16,
    /// Whether it is started for this machine alone, so that its own user's jobs are `here` by default.
    pub is_for_this_machine: bool,
    /// How many bytes to keep of each stream of each attempt.
    pub output_limit: Option<u64>,
    /// How long to keep a job after it has ended.
    pub keep: Option<Duration>,
    /// Where the relative paths of jobs from the API start. It is absolute.
    pub workspace: PathBuf,
    pub kinds: &'static [KindInfo],
    /// Called for each submitted job that is in another program's format.
    pub translate: extension::Translate,
    /// Further routes, which need the token as the API's do.
    pub routes: Router<Arc<App>>,
    /// Routes that need no token: the files for the Mesos fetcher.
    pub public: Router,
    pub mesos: Option<MesosConfig>,
}

pub struct MesosConfig {
    pub masters: Masters,
    pub framework: Framework,
    pub is_persistent: bool,
}

pub struct Server {
    pub url: String,
    pub token: String,
    /// For this machine's executors to come in by, as a worker's do.
    pub acceptor: Acceptor,
    app: Arc<App>,
    ended: oneshot::Receiver<anyhow::Result<()>>,
    _listeners: Arc<Listeners>,
}

impl Server {
    /// Resumes the state and starts to listen. Nothing is scheduled until a [`Self::starter`] is called.
    pub async fn open(config: Config) -> anyhow::Result<Server> {
        let mut store = Store::open(StateFolder::new(config.state))?;
        let folder = store.folder.clone();
        let clock = Clock::start();
        let recovered = restore(&mut store, clock.now())?;
        let stored_token = std::fs::read_to_string(folder.token())
            .map(|token| token.trim_start_matches('\u{feff}').trim().to_string());
        let token = config.token.or(stored_token.ok()).filter(|token| !token.is_empty());
        let token = token.unwrap_or_else(|| blake3::Hash::from_bytes(rand::random()).to_string());

        let mut engine = Engine::driving(recovered.core, clock);
        let (on_mesos, on_hosts): (Vec<_>, _) =
            recovered.survivors.into_iter().partition(|s| s.agent.source == Source::Mesos);

        let ((hosts, acceptor), (handle, calls)) = (Hosts::new(recovered.keys), Handle::new());
        engine.attach(Source::Hosts, |port| hosts.run(port, on_hosts));
        let app = Arc::new(App {
            service: handle,
            folder: folder.clone(),
            readers: readers::Readers::new(folder.clone()),
            writer: Writer::new(store),
            holds: Default::default(),
            changes: broadcast::Sender::new(4096),
            streams: Default::default(),
            token: blake3::hash(token.as_bytes()),
            keys: recovered.keys,
            acceptor: acceptor.clone(),
            host: config.host,
            setup: placement::Setup { account: current_account(), is_for_this_machine: config.is_for_this_machine },
            refreshing: Default::default(),
            output_limit: config.output_limit,
            workspace: config.workspace,
            kinds: config.kinds,
            hubs: Default::default(),
            translate: config.translate,
            is_persistent: config.keep.is_some(),
            master: config.mesos.as_ref().map(|_| watch::Sender::new(false)),
        });
        // All of them before any is heard from, or one could take its group for idle.
        for id in recovered.services {
            if let Err(error) = services::open(&app, id).await {
                tracing::warn!(job = %id, cause = %error, "job cannot go on");
            }
        }
        let (links, link_routes) = Links::new(recovered.keys);
        let listeners = Arc::new(Listeners::new(
            config.public.merge(link_routes).merge(api::routes(app.clone(), config.routes)),
            config.address,
            config.port,
        ));
        let url = listeners.local_url().await?;
        match config.mesos {
            Some(MesosConfig { masters, framework, is_persistent }) => {
                let web_ui = if is_persistent { Some(listeners.public_url(&app.host).await?) } else { None };
                let framework = Framework { keys: Some(recovered.keys), web_ui, ..framework };
                let mesos = Mesos {
                    masters,
                    framework,
                    listeners: listeners.clone(),
                    links,
                    is_persistent,
                    connected: app.master.clone().unwrap_or_default(),
                };
                engine.attach(Source::Mesos, |port| mesos.run(port, recovered.framework_id, on_mesos));
            }
            None => on_mesos.iter().for_each(|survivor| {
                let lost = Event::ExecutorLost {
                    executor: survivor.id,
                    cause: "the scheduler came back without its master".into(),
                };
                engine.core.handle(lost, engine.clock.now());
            }),
        }
        write_private(&folder.token(), format!("{token}\n").as_bytes())?;
        write_private(&folder.address(), format!("{url}\n").as_bytes())?;
        Pruner { writer: app.writer.clone(), folder: folder.clone(), holds: app.holds.clone(), keep: config.keep }
            .spawn()?;
        let ended =
            Service::new(engine, app.writer.clone(), folder, app.changes.clone(), app.is_persistent).spawn(calls)?;
        tokio::spawn(services::watch_forever(app.clone()));
        tokio::spawn(api::streams::announce_forever(app.clone()));
        tokio::spawn(hooks::call_forever(app.clone()));
        Ok(Server { url, token, acceptor, app, ended, _listeners: listeners })
    }

    pub fn starter(&self) -> impl Fn() + Send + use<> {
        let app = self.app.clone();
        move || app.service.start()
    }

    /// Starts without handing anything out, and returns once the master has taken the subscription.
    pub async fn await_master(&mut self) -> anyhow::Result<()> {
        let Some(mut connected) = self.app.master.as_ref().map(watch::Sender::subscribe) else { return Ok(()) };
        self.app.service.wind_down();
        tokio::select! {
            _ = connected.wait_for(|connected| *connected) => Ok(()),
            error = self.failure() => Err(error),
        }
    }

    /// Returns only if the server fails. Safe to cancel.
    pub async fn failure(&mut self) -> anyhow::Error {
        (&mut self.ended).await.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!("the scheduler stopped"))
    }

    /// Starts nothing more, and gives what runs `patience` to finish.
    pub async fn close(self, patience: Duration) -> anyhow::Result<()> {
        self.app.hubs.wind_down();
        self.app.service.close(patience);
        if self.ended.is_terminated() { Ok(()) } else { self.ended.await? }
    }
}
