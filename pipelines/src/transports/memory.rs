//! Queues that the hub keeps in memory. Nothing there survives a crash, so sending returns only once the receivers
//! have finished. The hub hands out folders' files in the same way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::{Address, Broker, Connection};
use crate::calls::{Call, Message};
use crate::config::Class;
use crate::copy::Link;

pub const CLASS: Class<Box<dyn Broker>> =
    Class { name: "Memory", keys: &["memory.capacity"], build: |_| Ok(Box::new(Memory)) };

struct Memory;

pub struct ThroughHub {
    pub hub: Arc<Link>,
    /// `None` for the pipeline's folders.
    pub topic: Option<String>,
    pub window: usize,
}

impl Broker for Memory {
    fn address(&self) -> Option<&Address> {
        None
    }

    fn connect(&self, topic: &str, window: usize, hub: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        Ok(Box::new(ThroughHub { hub: hub.context("there is no hub")?, topic: Some(topic.into()), window }))
    }
}

impl Connection for ThroughHub {
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let topic = self.topic.clone().unwrap_or_default();
        let mut messages = Some(messages.to_vec());
        while !self.hub.call(&Call::Offer { topic: topic.clone(), messages: messages.take() })? {
            self.hub.check_still_wanted()?;
        }
        Ok(())
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        self.hub.call(&Call::Take {
            topic: self.topic.clone(),
            most: self.window,
            wait_millis: wait.as_millis() as u64,
        })
    }

    /// Committing their output to the hub has done that.
    fn acknowledge(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn resize(&mut self, window: usize) -> bool {
        self.window = window;
        true
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        self.hub.call(&Call::Depth { topic: self.topic.clone() }).map(Some)
    }
}
