//! A copy's end of a queue that it sends to: waits for room, and connects again for as long as it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Link;
use crate::calls::Message;
use crate::transports::{Connection, Endpoint};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A queue that is full for this long is worth mentioning.
const STALL: Duration = Duration::from_secs(5);

pub struct Outlet<'a> {
    endpoint: &'a Endpoint,
    topic: String,
    capacity: Option<u64>,
    /// Whether the copy's documents come from the same broker.
    is_relay: bool,
    hub: &'a Arc<Link>,
    connection: Option<Box<dyn Connection>>,
}

impl<'a> Outlet<'a> {
    pub fn new(endpoint: &'a Endpoint, receiver: Option<&Endpoint>, hub: &'a Arc<Link>) -> Outlet<'a> {
        let capacity = endpoint.capacity.filter(|_| endpoint.broker.address().is_some());
        let is_relay = receiver.is_some_and(|receiver| receiver.broker.address() == endpoint.broker.address());
        Outlet { endpoint, topic: endpoint.topic.clone(), capacity, is_relay, hub, connection: None }
    }

    pub fn for_dead_letters(receiver: &'a Endpoint, hub: &'a Arc<Link>) -> Outlet<'a> {
        Outlet {
            topic: format!("{}.dead", receiver.topic),
            capacity: None,
            ..Outlet::new(receiver, Some(receiver), hub)
        }
    }

    fn with<T>(&mut self, mut call: impl FnMut(&mut dyn Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.hub.insist(|| {
            let mut connection = self
                .connection
                .take()
                .map_or_else(|| self.endpoint.connect_to(&self.topic, Some(self.hub.clone()), 0), Ok)?;
            call(&mut *connection).inspect(|_| self.connection = Some(connection))
        })
    }

    pub fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        self.with(|connection| connection.depth())
    }

    pub fn send(&mut self, mut messages: &[Message]) -> anyhow::Result<()> {
        while !messages.is_empty() {
            let (some, rest) = messages.split_at(self.await_room()?.min(messages.len()));
            let is_relay = self.is_relay;
            self.with(|connection| if is_relay { connection.relay(some) } else { connection.send(some) })?;
            messages = rest;
        }
        Ok(())
    }

    fn await_room(&mut self) -> anyhow::Result<usize> {
        let Some(capacity) = self.capacity else { return Ok(usize::MAX) };
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            if let room @ 1.. = capacity.saturating_sub(self.depth()?.unwrap_or(0)) {
                return Ok(room as usize);
            }
            if began.elapsed() > STALL {
                let mut report = self.hub.report.lock();
                report.depth = Some(capacity);
                report.trouble = Some(format!("the queue {} is full, and waits for a receiver", self.topic));
            }
            self.hub.check_still_wanted()?;
            std::thread::sleep(pause);
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }
}
