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

use self::connection::Connection;
pub use self::launch::{Download, Location, Program, publish};
pub use self::links::Links;
use self::links::News;
pub use self::masters::Masters;
pub use self::session::{Framework, Output, Session};
use crate::core::{Command, ExecutorId, Survivor};
use crate::{Listeners, SourceChannels};

/// A mistyped address should not keep anyone waiting.
const FIRST_CONTACT: Duration = Duration::from_secs(6);

/// Every Mesos agent is given this attribute, so a constraint on it keeps a job off other hosts.
pub const MESOS_ATTRIBUTE: (&str, &str) = ("anagrammer.mesos", "true");

pub struct Mesos {
    pub masters: Masters,
    pub framework: Framework,
    pub listeners: Arc<Listeners>,
    pub links: Links,
    /// Whether the framework outlives this process. If so it never gives up on the master, and is not torn down.
    pub is_persistent: bool,
    /// Hears of each change in the connection.
    pub notify: Notify,
}

pub type Notify = Arc<dyn Fn(Status) + Send + Sync>;

pub enum Status {
    Connected { again: bool },
    Disconnected(String),
    Unreachable(String),
    AgentUnusable(String),
}

impl Status {
    /// What to tell the user, if anything.
    pub fn notice(&self) -> Option<String> {
        match self {
            Status::Connected { again } => again.then(|| "Connected to the master again.".into()),
            Status::AgentUnusable(cause) => Some(format!("Declining an agent's offers: {cause}.")),
            Status::Unreachable(cause) => Some(format!("Cannot reach a master at {cause}. Still trying.")),
            Status::Disconnected(cause) => Some(format!("Lost the master ({cause}). Trying again.")),
        }
    }
}

impl Mesos {
    /// `framework_id` and `survivors` are what an earlier run stored, if anything.
    pub async fn run(
        self,
        port: SourceChannels,
        framework_id: Option<String>,
        survivors: Vec<Survivor>,
    ) -> anyhow::Result<()> {
        let Mesos { masters, framework, listeners, links, is_persistent, notify } = self;
        let later_patience = if is_persistent { Duration::MAX } else { framework.failover_timeout };
        let mut patience = if is_persistent { later_patience } else { FIRST_CONTACT };
        let mut driver = Driver {
            session: Session::new(framework),
            listeners,
            links,
            is_persistent,
            notify: notify.clone(),
            unroutable: HashSet::new(),
            clock: port.clock,
            port,
        };
        framework_id.into_iter().for_each(|id| driver.session.resume(id));
        for survivor in survivors {
            driver.find_route(&AgentId { value: survivor.agent.name.to_string() }, &survivor.agent_info.address).await;
            driver.session.adopt(&survivor, driver.clock.now());
        }
        for again in std::iter::once(false).chain(std::iter::repeat(true)) {
            let subscribe = driver.session.subscribe();
            let opening = Connection::open(&masters, &subscribe, patience, |cause| notify(Status::Unreachable(cause)));
            let (connection, subscribed) = tokio::select! {
                connected = opening => connected?,
                () = driver.bide() => break,
            };
            if subscribed.subscribed.is_some() {
                notify(Status::Connected { again });
            }
            let Some(cause) = driver.converse(connection, subscribed).await? else { break };
            notify(Status::Disconnected(cause));
            driver.session.disconnected();
            patience = later_patience;
        }
        Ok(())
    }
}

struct Driver {
    session: Session,
    listeners: Arc<Listeners>,
    links: Links,
    is_persistent: bool,
    notify: Notify,
    /// The addresses that the user has been told about.
    unroutable: HashSet<String>,
    port: SourceChannels,
    clock: Clock,
}

impl Driver {
    /// Keeps the core and the executors' own connections going, without the master. Returns when the port closes.
    async fn bide(&mut self) {
        loop {
            self.pass_on();
            tokio::select! {
                command = self.port.commands.recv() => match command {
                    Some(command) => self.take_commands(command),
                    None => return,
                },
                Some((executor, news)) = self.links.next() => self.hear_link(executor, news),
            }
        }
    }

    fn hear_link(&mut self, executor: ExecutorId, news: News) {
        // Cut off, a forgotten executor speaks through the master, and is then told to shut down.
        if !self.session.knows(executor) {
            self.links.close(executor);
            return self.session.set_linked(executor, false);
        }
        match news {
            News::Linked(is_linked) => self.session.set_linked(executor, is_linked),
            News::Reports(reports) => self.session.hear(executor, reports),
        }
    }

    /// Hands over what does not need the master.
    fn pass_on(&mut self) {
        while let Some(output) = self.session.poll_meanwhile() {
            match output {
                Output::Event(event) => _ = self.port.events.send(event),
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
            () = self.bide() => calling.await,
        }
    }

    async fn tear_down(&mut self, connection: &Connection) -> anyhow::Result<()> {
        if connection.call(&self.session.teardown()).await?.is_ok() {
            self.session.removed();
            self.pass_on();
        }
        Ok(())
    }

    /// Returns why the connection was lost, or `None` when the port has closed.
    async fn converse(&mut self, mut connection: Connection, subscribed: Event) -> anyhow::Result<Option<String>> {
        self.session.event(subscribed, self.clock.now());
        loop {
            self.pass_on();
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
                    Ok(event) => self.hear(event).await,
                    Err(error) => return Ok(Some(error.to_string())),
                },
                command = self.port.commands.recv() => match command {
                    Some(command) => self.take_commands(command),
                    None if self.is_persistent => return Ok(None),
                    None => return self.tear_down(&connection).await.map(|()| None),
                },
                Some((executor, news)) = self.links.next() => self.hear_link(executor, news),
                () = self.clock.sleep_until(self.session.deadline()) => self.session.tick(self.clock.now()),
            }
        }
    }

    /// All that have come, so that declines can go as one call.
    fn take_commands(&mut self, first: Command) {
        for command in std::iter::once(first).chain(std::iter::from_fn(|| self.port.commands.try_recv().ok())) {
            self.session.command(command, self.clock.now());
        }
    }

    async fn hear(&mut self, event: Event) {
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
                    (self.notify)(Status::AgentUnusable(format!("{error:#}")))
                }
                Err(_) => {}
            }
        }
    }
}
