//! Drives the core: gives it the time and its sources' events, and carries out its actions.
//!
//! A command that stores nothing calls [`Engine::next_records`] in a loop. A server calls [`Engine::take_events`],
//! [`Engine::decide`] and [`Engine::take_records`], and says when those records are stored.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::time::Clock;
use anyhow::Context;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::core::{Action, Command, Core, Counters, Event, Record, Source};

/// Long enough for an executor that is still being fetched to start and finish its task.
pub const CLOSING_TIME: Duration = Duration::from_secs(10);

/// A source's end of its connection to the engine. When `commands` closes, the source cleans up and returns.
pub struct SourceChannels {
    /// What the core tells the source.
    pub commands: UnboundedReceiver<Command>,
    /// What the source tells the core.
    pub events: UnboundedSender<Event>,
    /// The engine's clock.
    pub clock: Clock,
}

/// A core with its clock and its offer sources.
pub struct Engine {
    /// The state machine.
    pub core: Core,
    /// The time that the core is given.
    pub clock: Clock,
    /// Whether the executors on this machine outlive it, for the next scheduler to adopt.
    pub has_durable_executors: bool,
    /// Records whose write has failed.
    unwritten: Vec<Record>,
    event_sender: UnboundedSender<Event>,
    events: UnboundedReceiver<Event>,
    routes: BTreeMap<Source, UnboundedSender<Command>>,
    sources: JoinSet<anyhow::Result<()>>,
}

impl Engine {
    /// Drives an empty core.
    pub fn new(counters: Counters) -> Engine {
        Engine::driving(Core::new(counters), Clock::start())
    }

    /// Drives a core that has been restored by this clock.
    pub fn driving(core: Core, clock: Clock) -> Engine {
        let (event_sender, events) = unbounded_channel();
        Engine {
            core,
            clock,
            has_durable_executors: false,
            unwritten: Vec::new(),
            event_sender,
            events,
            routes: BTreeMap::new(),
            sources: JoinSet::new(),
        }
    }

    /// Attach every source before the first [`Self::act`].
    pub fn attach<F>(&mut self, source: Source, run: impl FnOnce(SourceChannels) -> F)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (route, commands) = unbounded_channel();
        self.routes.insert(source, route);
        self.sources.spawn(run(SourceChannels { commands, events: self.event_sender.clone(), clock: self.clock }));
    }

    /// Makes one round of decisions.
    pub fn decide(&mut self) {
        self.core.decide(self.clock.now());
    }

    /// Sends the commands that wait for no store, and gives the records to store next.
    ///
    /// If there are any, answer with [`Self::on_stored`] or [`Self::on_write_failed`] before calling this again.
    pub fn take_records(&mut self) -> Vec<Record> {
        if self.has_unwritten_records() {
            return std::mem::take(&mut self.unwritten);
        }
        loop {
            match self.core.poll() {
                Some(Action::Store(records)) => return records,
                Some(Action::Command(command)) => self.route(command),
                None => return Vec::new(),
            }
        }
    }

    /// The records that were last taken are stored.
    pub fn on_stored(&mut self) {
        self.core.stored();
    }

    /// These could not be written. Nothing that depends on them happens until they are.
    pub fn on_write_failed(&mut self, records: Vec<Record>) {
        self.unwritten = records;
    }

    /// Whether [`Self::take_records`] would give records whose write has failed before.
    pub fn has_unwritten_records(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Stores all records and sends all commands, and gives the records. After an error, call it again to try again.
    pub fn flush<E>(&mut self, mut store: impl FnMut(&[Record]) -> Result<(), E>) -> Result<Vec<Record>, E> {
        let mut stored = Vec::new();
        loop {
            let mut records = self.take_records();
            if records.is_empty() {
                return Ok(stored);
            }
            if let Err(error) = store(&records) {
                self.on_write_failed(records);
                return Err(error);
            }
            self.on_stored();
            stored.append(&mut records);
        }
    }

    /// [`Self::decide`] and then [`Self::flush`].
    fn act<E>(&mut self, store: impl FnMut(&[Record]) -> Result<(), E>) -> Result<Vec<Record>, E> {
        self.decide();
        self.flush(store)
    }

    /// For a workload that keeps nothing: runs until there are records. Safe to cancel.
    pub async fn next_records(&mut self) -> anyhow::Result<Vec<Record>> {
        loop {
            let records = self.act(|_| anyhow::Ok(()))?;
            if !records.is_empty() {
                return Ok(records);
            }
            self.take_events().await?;
        }
    }

    /// Waits for an event or the core's deadline, then hands over all that has come. Safe to cancel.
    pub async fn take_events(&mut self) -> anyhow::Result<()> {
        tokio::select! {
            Some(event) = self.events.recv() => self.core.handle(event, self.clock.now()),
            Some(ended) = self.sources.join_next() => ended.context("an offer source crashed")??,
            () = self.clock.sleep_until(self.core.deadline()) => {}
        }
        self.take_waiting_events();
        Ok(())
    }

    fn take_waiting_events(&mut self) {
        let events = std::iter::from_fn(|| self.events.try_recv().ok()).collect();
        self.core.handle_all(events, self.clock.now());
    }

    /// Gives running members `timeout` to finish, then has each source clean up.
    pub async fn close(
        mut self,
        timeout: Duration,
        mut store: impl FnMut(&[Record]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.core.close();
        self.act(&mut store)?;
        let drain = async {
            while self.core.lease_count() > 0 && self.sources.len() == self.routes.len() {
                self.take_events().await?;
                self.act(&mut store)?;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(timeout, drain).await.unwrap_or(Ok(()))?;
        if self.has_durable_executors {
            self.core.confirm_results();
            self.act(&mut store)?;
        }
        self.routes.clear();
        while let Some(ended) = self.sources.join_next().await {
            ended.context("an offer source crashed")??;
        }
        self.take_waiting_events();
        if !self.has_durable_executors {
            self.core.lose_local_executors();
        }
        self.act(store).map(drop)
    }

    /// A source that has stopped says why through its task, so a failed send needs no handling here.
    fn route(&self, command: Command) {
        match command.source() {
            Some(source) => _ = self.routes.get(&source).map(|route| route.send(command)),
            None => self.routes.values().for_each(|route| _ = route.send(command.clone())),
        }
    }
}
