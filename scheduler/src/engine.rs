//! Drives the core: gives it the time and its sources' events, and carries out its actions.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::time::Clock;
use anyhow::Context;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::core::{Action, Command, Core, Event, Record, Source};

/// Long enough for an executor that is still being fetched to start and finish its task.
const CLOSING_TIME: Duration = Duration::from_secs(10);

/// A source's end of its connection to the engine. When `commands` closes, the source cleans up and returns.
pub struct Port {
    pub commands: UnboundedReceiver<Command>,
    pub events: UnboundedSender<Event>,
    pub clock: Clock,
}

pub struct Engine {
    pub core: Core,
    clock: Clock,
    events: (UnboundedSender<Event>, UnboundedReceiver<Event>),
    routes: BTreeMap<Source, UnboundedSender<Command>>,
    sources: JoinSet<anyhow::Result<()>>,
}

impl Default for Engine {
    fn default() -> Engine {
        Engine {
            core: Core::new(1),
            clock: Clock::start(),
            events: unbounded_channel(),
            routes: BTreeMap::new(),
            sources: JoinSet::new(),
        }
    }
}

impl Engine {
    pub fn attach<F>(&mut self, source: Source, run: impl FnOnce(Port) -> F)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (route, commands) = unbounded_channel();
        self.routes.insert(source, route);
        self.sources.spawn(run(Port { commands, events: self.events.0.clone(), clock: self.clock }));
    }

    /// Runs until there are records, and returns them once they count as stored. Safe to cancel.
    pub async fn next_records(&mut self) -> anyhow::Result<Vec<Record>> {
        loop {
            let records = self.act();
            if !records.is_empty() {
                return Ok(records);
            }
            self.take_events().await?;
        }
    }

    /// Lets running members finish and leases end, then has each source clean up. Returns the last records.
    pub async fn close(mut self) -> anyhow::Result<Vec<Record>> {
        self.core.close();
        let mut records = self.act();
        let drain = async {
            while self.core.lease_count() > 0 && !self.sources.is_empty() {
                self.take_events().await?;
                records.extend(self.act());
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(CLOSING_TIME, drain).await.unwrap_or(Ok(()))?;
        self.routes.clear();
        self.sources.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
        Ok(records)
    }

    fn act(&mut self) -> Vec<Record> {
        self.core.decide(self.clock.now());
        let mut stored = Vec::new();
        while let Some(action) = self.core.poll() {
            match action {
                Action::Store(records) => {
                    stored.extend(records);
                    self.core.stored();
                }
                Action::Command(command) => self.route(command),
            }
        }
        stored
    }

    /// A source that has stopped says why through its task, so a failed send needs no handling here.
    fn route(&self, command: Command) {
        match command.source() {
            Some(source) => _ = self.routes.get(&source).map(|route| route.send(command)),
            None => self.routes.values().for_each(|route| _ = route.send(command.clone())),
        }
    }

    async fn take_events(&mut self) -> anyhow::Result<()> {
        tokio::select! {
            Some(event) = self.events.1.recv() => self.core.handle(event, self.clock.now()),
            Some(ended) = self.sources.join_next() => ended.context("an offer source crashed")??,
            () = self.clock.sleep_until(self.core.deadline()) => {}
        }
        while let Ok(event) = self.events.1.try_recv() {
            self.core.handle(event, self.clock.now());
        }
        Ok(())
    }
}
