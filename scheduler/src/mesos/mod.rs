//! A Mesos cluster as an offer source, over the v1 scheduler API.
//!
//! [`Session`] makes the decisions. This file does its input and output.

mod connection;
mod launch;
mod links;
mod masters;
mod pool;
mod session;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_http::mesos as http;
use anagrammer_proto::mesos::AgentId;
use anagrammer_proto::mesos::scheduler::{Call, Event};
use anagrammer_proto::time::Clock;
use anyhow::bail;
use tokio::sync::watch;

use self::connection::Connection;
pub use self::launch::{Download, Location, Program, publish};
use self::links::LinkEvent;
pub use self::links::Links;
pub use self::masters::Masters;
pub use self::session::{Framework, Output, Session};
use crate::core::{Command, ExecutorId, Survivor};
use crate::{Listeners, SourceChannels};

/// A mistyped address should not keep anyone waiting.
const FIRST_CONTACT: Duration = Duration::from_secs(6);
/// How long a command that is done waits for the answer to a subscription.
const LAST_CONTACT: Duration = Duration::from_secs(2);

/// Every Mesos agent is given this attribute, so a constraint on it keeps a job off other hosts.
pub const MESOS_ATTRIBUTE: (&str, &str) = ("anagrammer.mesos", "true");

/// All that is needed to run as a framework.
pub struct Mesos {
    /// Where to subscribe.
    pub masters: Masters,
    /// What to subscribe as.
    pub framework: Framework,
    /// Where agents fetch the executors, and where those call back.
    pub listeners: Arc<Listeners>,
    /// The executors' own connections.
    pub links: Links,
    /// Whether the framework outlives this process. If so it never gives up on the master, and is not torn down.
    pub is_persistent: bool,
    /// Is kept set to whether we are subscribed.
    pub connected: watch::Sender<bool>,
}

impl Mesos {
    /// Stays subscribed until the channels close. `framework_id` and `survivors` are what an earlier run stored.
    pub async fn run(
        self,
        channels: SourceChannels,
        framework_id: Option<String>,
        survivors: Vec<Survivor>,
    ) -> anyhow::Result<()> {
        let Mesos { masters, framework, listeners, links, is_persistent, connected } = self;
        let later_patience = if is_persistent { Duration::MAX } else { framework.failover_timeout };
        let mut patience = if is_persistent { later_patience } else { FIRST_CONTACT };
        let mut driver = Driver {
            session: Session::new(framework),
            listeners,
            links,
            is_persistent,
            unroutable: HashSet::new(),
            clock: channels.clock,
            channels,
        };
        if let Some(id) = framework_id {
            driver.session.resume(id);
        }
        for survivor in survivors {
            driver.find_route(&AgentId { value: survivor.agent.name.to_string() }, &survivor.agent_info.address).await;
            driver.session.adopt(&survivor, driver.clock.now());
        }
        loop {
            let subscribe = driver.session.subscribe();
            let opening = Connection::open(&masters, &subscribe, patience);
            let Some((connection, first_event)) = driver.await_subscription(opening).await? else { return Ok(()) };
            if let Some(subscribed) = &first_event.subscribed {
                tracing::info!(master = %masters, framework = subscribed.framework_id.value, "connected to the master");
                connected.send_replace(true);
            }
            let Some(cause) = driver.run_subscribed(connection, first_event).await? else { return Ok(()) };
            tracing::warn!(cause, "lost the master; trying again");
            connected.send_replace(false);
            driver.session.disconnected();
            patience = later_patience;
        }
    }
}

/// Does the session's input and output.
struct Driver {
    session: Session,
    listeners: Arc<Listeners>,
    links: Links,
    is_persistent: bool,
    /// The addresses that the user has been told about.
    unroutable: HashSet<String>,
    channels: SourceChannels,
    clock: Clock,
}

impl Driver {
    /// Gives `None` if the channels close first, and there is nothing to tear down.
    async fn await_subscription(
        &mut self,
        opening: impl Future<Output = anyhow::Result<(Connection, Event)>>,
    ) -> anyhow::Result<Option<(Connection, Event)>> {
        let mut opening = std::pin::pin!(opening);
        tokio::select! {
            opened = &mut opening => return opened.map(Some),
            () = self.run_without_master() => {}
        }
        if self.is_persistent {
            return Ok(None);
        }
        // The master may have made the framework already. Only its answer lets us remove that again.
        let opened = tokio::time::timeout(LAST_CONTACT, opening).await;
        Ok(opened.ok().and_then(Result::ok))
    }

    /// Keeps the core and the executors' own connections going, without the master. Returns when the channels close.
    async fn run_without_master(&mut self) {
        loop {
            self.forward_outputs();
            tokio::select! {
                command = self.channels.commands.recv() => match command {
                    Some(command) => self.take_commands(command),
                    None => return,
                },
                Some((executor, event)) = self.links.next() => self.on_link_event(executor, event),
            }
        }
    }

    fn on_link_event(&mut self, executor: ExecutorId, event: LinkEvent) {
        // Cut off, a forgotten executor speaks through the master, and is then told to shut down.
        if !self.session.knows(executor) {
            self.links.close(executor);
            return self.session.set_linked(executor, false);
        }
        match event {
            LinkEvent::Linked(is_linked) => self.session.set_linked(executor, is_linked),
            LinkEvent::Reports(reports) => self.session.on_direct_reports(executor, reports),
        }
    }

    /// Hands over what does not need the master.
    fn forward_outputs(&mut self) {
        while let Some(output) = self.session.poll_without_master() {
            match output {
                Output::Event(event) => _ = self.channels.events.send(event),
                Output::Direct(executor, orders) => self.links.send(executor, orders),
                _ => unreachable!("the session keeps the others"),
            }
        }
    }

    /// Calls go one at a time, so that they arrive in order. A slow master holds up nothing else.
    async fn call(&mut self, connection: &Connection, call: &Call) -> anyhow::Result<Result<(), http::Error>> {
        let mut calling = std::pin::pin!(connection.call(call));
        tokio::select! {
            called = &mut calling => called,
            () = self.run_without_master() => calling.await,
        }
    }

    async fn tear_down(&mut self, connection: &Connection) -> anyhow::Result<()> {
        if connection.call(&self.session.teardown()).await?.is_ok() {
            self.session.removed();
            self.forward_outputs();
        }
        Ok(())
    }

    /// Returns why the connection was lost, or `None` when the channels have closed.
    async fn run_subscribed(
        &mut self,
        mut connection: Connection,
        subscribed: Event,
    ) -> anyhow::Result<Option<String>> {
        self.session.event(subscribed, self.clock.now());
        loop {
            self.forward_outputs();
            match self.session.poll(self.clock.now()) {
                Some(Output::Call(call)) => match self.call(&connection, &call).await? {
                    Ok(()) => continue,
                    Err(error) => return Ok(Some(error.to_string())),
                },
                Some(Output::Reconnect(cause)) => return Ok(Some(cause)),
                Some(Output::Fatal(message)) => bail!("the master has dismissed this scheduler: {message}"),
                Some(Output::Event(_) | Output::Direct(..)) | None => {}
            }
            tokio::select! {
                event = connection.next_event() => match event {
                    Ok(event) => self.on_event(event).await,
                    Err(error) => return Ok(Some(error.to_string())),
                },
                command = self.channels.commands.recv() => match command {
                    Some(command) => self.take_commands(command),
                    None if self.is_persistent => return Ok(None),
                    None => return self.tear_down(&connection).await.map(|()| None),
                },
                Some((executor, event)) = self.links.next() => self.on_link_event(executor, event),
                () = self.clock.sleep_until(self.session.deadline()) => self.session.tick(self.clock.now()),
            }
        }
    }

    /// All that have come, so that declines can go as one call.
    fn take_commands(&mut self, first: Command) {
        for command in std::iter::once(first).chain(std::iter::from_fn(|| self.channels.commands.try_recv().ok())) {
            self.session.command(command, self.clock.now());
        }
    }

    async fn on_event(&mut self, event: Event) {
        for offer in event.offers.iter().flat_map(|offers| &offers.offers) {
            self.find_route(&offer.agent_id, &session::agent_info(offer).address).await;
        }
        self.session.event(event, self.clock.now());
    }

    /// One agent that cannot reach us must not stop the work on the others.
    async fn find_route(&mut self, agent: &AgentId, address: &str) {
        if !self.session.has_route(agent) {
            match self.listeners.url_for(address).await {
                Ok(url) => self.session.set_route(agent, url),
                Err(error) if self.unroutable.insert(address.into()) => {
                    tracing::warn!(host = address, cause = format!("{error:#}"), "declining an agent's offers");
                }
                Err(_) => {}
            }
        }
    }
}
