//! Drives the core: gives it the time and its sources' events, and carries out its actions.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::time::Clock;
use anyhow::Context;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::core::{Action, Command, Core, Counters, Event, Exit, Record, Source};

/// Long enough for an executor that is still being fetched to start and finish its task.
pub const CLOSING_TIME: Duration = Duration::from_secs(10);

/// A source's end of its connection to the engine. When `commands` closes, the source cleans up and returns.
pub struct SourceChannels {
    pub commands: UnboundedReceiver<Command>,
    pub events: UnboundedSender<Event>,
    pub clock: Clock,
}

pub struct Engine {
    pub core: Core,
    pub clock: Clock,
    /// Records that the store refused. Nothing that depends on them happens until it takes them.
    unstored: Vec<Record>,
    events: (UnboundedSender<Event>, UnboundedReceiver<Event>),
    routes: BTreeMap<Source, UnboundedSender<Command>>,
    sources: JoinSet<anyhow::Result<()>>,
}

impl Engine {
    pub fn new(counters: Counters) -> Engine {
        Engine::driving(Core::new(counters), Clock::start())
    }

    pub fn driving(core: Core, clock: Clock) -> Engine {
        Engine {
            core,
            clock,
            unstored: Vec::new(),
            events: unbounded_channel(),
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
        self.sources.spawn(run(SourceChannels { commands, events: self.events.0.clone(), clock: self.clock }));
    }

    /// Makes one round of decisions, and gives what it stored. After an error, call it again to try again.
    pub fn act<E>(&mut self, mut store: impl FnMut(&[Record]) -> Result<(), E>) -> Result<Vec<Record>, E> {
        self.core.decide(self.clock.now());
        let mut stored = Vec::new();
        loop {
            if !self.unstored.is_empty() {
                store(&self.unstored)?;
                stored.append(&mut self.unstored);
                self.core.stored();
            }
            match self.core.poll() {
                Some(Action::Store(records)) => self.unstored = records,
                Some(Action::Command(command)) => self.route(command),
                None => return Ok(stored),
            }
        }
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
            Some(event) = self.events.1.recv() => self.core.handle(event, self.clock.now()),
            Some(ended) = self.sources.join_next() => ended.context("an offer source crashed")??,
            () = self.clock.sleep_until(self.core.deadline()) => {}
        }
        self.take_waiting_events();
        Ok(())
    }

    fn take_waiting_events(&mut self) {
        while let Ok(event) = self.events.1.try_recv() {
            self.core.handle(event, self.clock.now());
        }
    }

    /// Gives running members `patience` to finish, then has each source clean up.
    pub async fn close(
        mut self,
        patience: Duration,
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
        tokio::time::timeout(patience, drain).await.unwrap_or(Ok(()))?;
        self.routes.clear();
        while let Some(ended) = self.sources.join_next().await {
            ended.context("an offer source crashed")??;
        }
        self.take_waiting_events();
        self.core.lose_local_executors(Exit::Stopped);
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
