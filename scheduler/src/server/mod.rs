//! The durable queue: an [`Engine`] and a [`Store`] behind a REST API.
//!
//! [`Server::open`] puts the parts together. The core runs on a thread of its own (`service`), and so do writes to
//! the store (`writer`). The routes (`api`) share one [`App`], through which they call those two and read the store.

mod activity;
mod api;
mod app;
mod backlog;
mod batch;
mod dependencies;
mod error;
pub mod extension;
mod feeding;
mod fields;
mod handle;
mod hooks;
mod intake;
mod member_inputs;
mod pilots;
mod pins;
mod placement;
mod pools;
mod pruner;
mod readers;
mod reuse;
mod schedules;
mod service;
mod services;
mod sources;
mod spec;
mod table;
mod terminal;
mod tokens;
mod update;
mod uploads;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_http::endpoint::for_browser;
use anagrammer_http::tls::{Certificate, STRONG_TOKEN_BYTES, ServerTls};
use anagrammer_proto::api::ServerView;
use anagrammer_proto::time::Clock;
use anagrammer_spec::account::{current_account, current_owner};
use anagrammer_spec::kind::KindInfo;
use anagrammer_transfer::files::write_private;
use axum::Router;
use tokio::sync::{broadcast, oneshot, watch};

use self::app::App;
use self::error::ApiError;
use self::handle::Handle;
use self::pilots::Pilots;
pub use self::pools::Connection;
use self::pruner::Pruner;
use self::service::Service;
pub use self::spec::{Rehearsal, rehearse};
pub use self::table::empty_table;
use self::tokens::Tokens;
use self::writer::Writer;
use crate::core::{Event, IDLE_LIMIT, Source};
use crate::hosts::{Acceptor, Hosts};
use crate::mesos::{Framework, Links, Masters, Mesos};
use crate::pilots::{Provider, Rendezvous};
use crate::store::{Durability, StateFolder, Store};
use crate::{Engine, Keys, Listeners, Security, restore};

/// How many changes of jobs a listener may fall behind before it is told that it has missed some.
const CHANGES_KEPT: usize = 4096;
/// A private pool on this machine takes nobody else's room, so its executor and its interpreters stay warm for this long.
const PRIVATE_IDLE_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// How to start a [`Server`].
pub struct Config {
    /// The state folder. It is made if it does not exist.
    pub state: PathBuf,
    /// What clients must send. By default it is the one in the state folder, which is made at the first start.
    pub token: Option<String>,
    /// This machine's name.
    pub host: String,
    /// Where to listen, as [`Listeners::new`] describes.
    pub address: Option<String>,
    /// The port to listen on, or 0 for any.
    pub port: u16,
    /// What browsers are shown over TLS. Our own clients need none.
    pub certificate: Option<Certificate>,
    /// Whether tokens are also taken over plain HTTP from beyond loopback.
    pub trusts_network: bool,
    /// Whether it is started for this machine alone, so that its own user's jobs are `here` by default.
    pub is_for_this_machine: bool,
    /// Whether they are so too because its workers have its folders, as Slurm's nodes do.
    pub shares_folders: bool,
    /// How many bytes to keep of each stream of each attempt.
    pub output_limit: Option<u64>,
    /// How long to keep a job after it has ended. A command's own server has no limit, as it does not outlive its jobs.
    pub keep: Option<Duration>,
    /// Whether its state is never opened again, as with a private pool. Nothing is synced then.
    pub is_throwaway: bool,
    /// Where the relative paths of jobs from the API start. It is absolute.
    pub workspace: PathBuf,
    /// The built-in kinds of job.
    pub kinds: &'static [KindInfo],
    /// Called for each submitted job that is in another program's format.
    pub translate: extension::Translate,
    /// Gives the command that plans a schedule's jobs in their folder. It reads a `PlanningOrder`, and prints them.
    pub planner: fn() -> std::process::Command,
    /// Further routes, which need the token as the API's do.
    pub routes: Router<Arc<App>>,
    /// Routes that need no token: the files for the Mesos fetcher.
    pub public: Router,
    /// With this, jobs also run on Mesos.
    pub mesos: Option<MesosConfig>,
    /// The ways in which it starts workers by itself.
    pub providers: Vec<Box<dyn Provider>>,
}

impl Config {
    fn durability(&self) -> Durability {
        if self.is_throwaway {
            return Durability::Throwaway;
        }
        // What Mesos has been told outlasts a power loss here, so the store must not forget it.
        if self.keep.is_some() || self.mesos.is_some() { Durability::Synced } else { Durability::Lazy }
    }
}

/// How a server uses Mesos.
pub struct MesosConfig {
    /// Where to find the leading master.
    pub masters: Masters,
    /// What to subscribe as. The server fills in its keys and the address of its web UI.
    pub framework: Framework,
    /// Whether the framework stays registered when this process ends.
    pub is_persistent: bool,
}

impl MesosConfig {
    async fn into_source(self, app: &App, listeners: Arc<Listeners>, links: Links) -> anyhow::Result<Mesos> {
        let MesosConfig { masters, framework, is_persistent } = self;
        let web_ui = if is_persistent { Some(listeners.public_url(&app.host).await?) } else { None };
        let web_ui = web_ui.map(|url| for_browser(&url, app.browser_scheme).unwrap_or(url));
        let framework = Framework { keys: Some(app.keys), web_ui, ..framework };
        let connected = app.master.clone().unwrap_or_default();
        Ok(Mesos { masters, framework, listeners, links, is_persistent, connected })
    }
}

/// A server that is listening.
pub struct Server {
    /// Where programs on this machine reach it.
    pub url: String,
    /// What clients must send.
    pub token: String,
    /// Connects this machine's executors, in the same way as a worker's.
    pub acceptor: Acceptor,
    app: Arc<App>,
    ended: oneshot::Receiver<anyhow::Result<()>>,
    pilots: Option<Pilots>,
    listeners: Arc<Listeners>,
}

impl Server {
    /// Restores the state and starts to listen. Nothing is scheduled until a [`Self::starter`] is called.
    pub async fn open(config: Config) -> anyhow::Result<Server> {
        let is_persistent = config.keep.is_some();
        let durability = config.durability();
        let is_alone = config.mesos.is_none() && config.providers.is_empty();
        let idle_limit = if config.is_throwaway && is_alone { PRIVATE_IDLE_LIMIT } else { IDLE_LIMIT };
        let mut store = Store::open_with(StateFolder::new(config.state), durability)?;
        let folder = store.folder.clone();
        let clock = Clock::start();
        let restored = restore(&mut store, clock.now())?;
        let token = tokens::choose_own(config.token, &folder)?;
        if token.len() < STRONG_TOKEN_BYTES && (config.address.is_some() || config.mesos.is_some()) {
            tracing::warn!(
                "the token is short, and whoever can reach the port may guess it; use {STRONG_TOKEN_BYTES} random characters or more"
            );
        }
        let pilot_token = restored.keys.pilot_token(&token);
        let tokens = Tokens::load(&token, &pilot_token, &store)?;
        let (on_mesos, on_hosts): (Vec<_>, _) =
            restored.survivors.into_iter().partition(|survivor| survivor.agent.source == Source::Mesos);
        let mut engine = Engine::driving(restored.core, clock);
        engine.has_durable_executors = is_persistent;
        engine.core.set_idle_limit(idle_limit);
        let (hosts, acceptor) = Hosts::new(restored.keys);
        engine.attach(Source::Hosts, |channels| hosts.run(channels, on_hosts));

        let (service, calls) = Handle::new();
        let (reuse, notices) = reuse::Reuse::new(&folder);
        let app = Arc::new(App {
            reuse,
            service,
            folder: folder.clone(),
            durability,
            readers: readers::Readers::new(folder.clone()),
            writer: Writer::new(store),
            pins: Default::default(),
            changes: broadcast::Sender::new(CHANGES_KEPT),
            streams: Default::default(),
            watchers: Default::default(),
            idle_limit,
            tokens,
            browser_scheme: config.certificate.as_ref().map(|_| "https").or(config.trusts_network.then_some("http")),
            keys: restored.keys,
            acceptor: acceptor.clone(),
            host: config.host,
            owner: current_owner(),
            setup: placement::Setup {
                account: current_account(),
                is_for_this_machine: config.is_for_this_machine,
                shares_folders: config.shares_folders,
            },
            fleet: pilots::new_fleet(&config.providers, is_persistent),
            uploads: Default::default(),
            refreshing: Default::default(),
            output_limit: config.output_limit,
            workspace: config.workspace,
            kinds: config.kinds,
            hubs: Default::default(),
            translate: config.translate,
            planner: schedules::Planner::new(config.planner, token.clone()),
            is_persistent,
            master: config.mesos.as_ref().map(|_| watch::Sender::new(false)),
        });
        // All are opened before any can be called, or one could take the others of its group for gone.
        for id in restored.services {
            if let Err(error) = services::open(&app, id).await {
                tracing::warn!(job = id.0, cause = %error, "job cannot go on");
            }
        }

        let (links, link_routes) = Links::new(restored.keys);
        let routes = config.public.merge(api::routes(app.clone(), config.routes, link_routes));
        let tls = ServerTls::new(restored.keys.server_key(), token.clone(), config.certificate);
        let security = Security { tls: Some(tls), trusts_network: config.trusts_network };
        let listeners = Arc::new(Listeners::new(routes, security, config.address, config.port));
        let url = listeners.local_url().await?;
        app.planner.url.get_or_init(|| url.clone());
        if let Some(mesos) = config.mesos {
            let source = mesos.into_source(&app, listeners.clone(), links).await?;
            engine.attach(Source::Mesos, |channels| source.run(channels, restored.framework_id, on_mesos));
        } else {
            for survivor in on_mesos {
                let cause = "the scheduler came back without its master".into();
                engine.core.handle(Event::ExecutorLost { executor: survivor.id, cause }, engine.clock.now());
            }
        }
        let mut pilots = None;
        if !config.providers.is_empty() {
            let needs_network = config.providers.iter().any(|provider| provider.needs_network());
            let rendezvous = Rendezvous {
                // A command that is resumed has its old keys, but its old pilots cannot find it.
                name: if is_persistent { restored.keys.server_name() } else { Keys::random().server_name() },
                token: pilot_token,
                loopback: listeners.loopback().await?,
                urls: if needs_network { listeners.urls_for_any_network().await? } else { Vec::new() },
                is_persistent,
            };
            pilots = Some(Pilots::start(app.clone(), config.providers, rendezvous, clock));
        }
        if is_persistent {
            write_private(&folder.token(), format!("{token}\n").as_bytes())?;
            write_private(&folder.address(), format!("{url}\n").as_bytes())?;
        }

        start_background_tasks(&app, config.keep)?;
        tokio::spawn(reuse::keep_gates(app.clone(), notices));
        let activity = activity::Activity::new(app.changes.clone(), app.reuse.notices.clone(), app.watchers.clone());
        let service = Service::new(engine, app.writer.clone(), folder, activity, app.is_persistent);
        Ok(Server { url, token, acceptor, app, ended: service.spawn(calls)?, pilots, listeners })
    }

    /// What the server says of itself in the API.
    pub fn view(&self) -> ServerView {
        self.app.view()
    }

    /// Connects a pool's caller that is in this process.
    pub fn connect_pool(&self) -> Connection {
        pools::connect(self.app.clone())
    }

    /// For as long as these are kept, what is stored can be read, even after [`Self::close`].
    pub fn listeners(&self) -> Arc<Listeners> {
        self.listeners.clone()
    }

    /// Gives a function that starts the scheduling, and can be sent to another thread.
    pub fn starter(&self) -> impl Fn() + Send + use<> {
        let app = self.app.clone();
        move || app.service.start()
    }

    /// Subscribes to the Mesos master without starting any job, and returns once the master has accepted that.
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
        match (&mut self.ended).await {
            Ok(Err(error)) => error,
            _ => anyhow::anyhow!("the scheduler stopped"),
        }
    }

    /// Starts nothing more, gives the jobs that run `grace` to finish, and closes the store.
    pub async fn close(self, grace: Duration) -> anyhow::Result<()> {
        self.app.hubs.wind_down();
        if !self.app.is_persistent && !self.ended.is_terminated() {
            self.app.reuse.close().await;
        }
        self.app.service.close(grace);
        let closed = if self.ended.is_terminated() { Ok(Ok(())) } else { self.ended.await };
        if let Some(pilots) = self.pilots {
            pilots.close().await;
        }
        closed?
    }
}

fn start_background_tasks(app: &Arc<App>, keep: Option<Duration>) -> std::io::Result<()> {
    Pruner { writer: app.writer.clone(), folder: app.folder.clone(), pins: app.pins.clone(), keep }.spawn()?;
    if app.durability == Durability::Lazy {
        tokio::spawn(app.writer.clone().sync_forever());
    }
    tokio::spawn(services::watch_forever(app.clone()));
    tokio::spawn(api::streams::announce_forever(app.clone()));
    tokio::spawn(feeding::feed_forever(app.clone()));
    tokio::spawn(hooks::call_forever(app.clone()));
    if app.is_persistent {
        tokio::spawn(schedules::tick_forever(app.clone()));
        tokio::spawn(pools::close_forever(app.clone()));
    }
    Ok(())
}
