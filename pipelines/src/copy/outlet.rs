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
    hub: &'a Arc<Link>,
    connection: Option<Box<dyn Connection>>,
}

impl<'a> Outlet<'a> {
    pub fn new(endpoint: &'a Endpoint, hub: &'a Arc<Link>) -> Outlet<'a> {
        let capacity = endpoint.capacity.filter(|_| endpoint.broker.address().is_some());
        Outlet { endpoint, topic: endpoint.topic.clone(), capacity, hub, connection: None }
    }

    pub fn for_dead_letters(receiver: &'a Endpoint, hub: &'a Arc<Link>) -> Outlet<'a> {
        Outlet { topic: format!("{}.dead", receiver.topic), capacity: None, ..Outlet::new(receiver, hub) }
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

    pub fn depth(&mut self) -> anyhow::Result<u64> {
        self.with(|connection| connection.depth())
    }

    pub fn send(&mut self, mut messages: &[Message]) -> anyhow::Result<()> {
        while !messages.is_empty() {
            let (some, rest) = messages.split_at(self.await_room()?.min(messages.len()));
            self.with(|connection| connection.send(some))?;
            messages = rest;
        }
        Ok(())
    }

    fn await_room(&mut self) -> anyhow::Result<usize> {
        let Some(capacity) = self.capacity else { return Ok(usize::MAX) };
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            if let room @ 1.. = capacity.saturating_sub(self.depth()?) {
                return Ok(room as usize);
            }
            if began.elapsed() > STALL {
                let mut report = self.hub.report.lock();
                (report.depth, report.trouble) =
                    (Some(capacity), Some(format!("the queue {} is full, and waits for a receiver", self.topic)));
            }
            self.hub.check_still_wanted()?;
            std::thread::sleep(pause);
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }
}
