//! Queues between pipelines. Each transport is one file, and one line here.

mod active_mq;
#[cfg(feature = "kafka")]
mod kafka;
pub mod memory;
mod rabbit_mq;
mod redis;
mod stomp;

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::calls::Message;
use crate::config::{Class, Params};
use crate::copy::Link;
use crate::document::Annotation;
use crate::types;

pub const TRANSPORTS: &[Class<Box<dyn Broker>>] =
    &[memory::CLASS, redis::CLASS, rabbit_mq::CLASS, active_mq::CLASS, KAFKA];
/// What every sender and receiver takes.
pub const KEYS: &[&str] = &["topic", "whitelist", "blacklist", "capacity"];

#[cfg(feature = "kafka")]
const KAFKA: Class<Box<dyn Broker>> = kafka::CLASS;
#[cfg(not(feature = "kafka"))]
const KAFKA: Class<Box<dyn Broker>> = Class {
    name: "Kafka",
    keys: &["kafka.", "timeout", "maxPollDocs", "offset"],
    build: |_| anyhow::bail!("this build has no Kafka; build with `--features kafka`, or use a package"),
};

pub const MEMORY_TIE: &str = "a memory transport does not reach across hosts; use a broker such as Redis";
const DEFAULT_TOPIC: &str = "transport";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(PartialEq)]
pub struct Address {
    /// The keys that set it start with this.
    pub section: &'static str,
    pub host: String,
    pub port: u16,
}

impl Address {
    fn read(params: &Params, section: &'static str, usual_port: u16) -> anyhow::Result<Address> {
        let host = params.text_or(&format!("{section}.host"), "localhost")?;
        let port = params.number(&format!("{section}.port"))?;
        Ok(Address { section, host, port: port.unwrap_or(usual_port) })
    }
}

pub trait Broker {
    /// `None` for the memory transport.
    fn address(&self) -> Option<&Address>;

    /// `window` is the most that one `receive` gives. It is 0 for a connection that only sends.
    fn connect(&self, topic: &str, window: usize, hub: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>>;

    /// How long the queue may be before senders wait, unless `capacity` says otherwise.
    fn capacity(&self) -> Option<u64> {
        None
    }

    fn max_message_bytes(&self) -> usize {
        100 << 20
    }
}

/// After any error it is dropped, and what it has not acknowledged goes back to the queue.
pub trait Connection {
    /// Returns once the messages are safe with the broker.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()>;

    /// The same, for messages that take the place of those that this copy holds in the same broker.
    fn relay(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        self.send(messages)
    }

    /// Waits for the first message only.
    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>>;

    /// For all that have been received.
    fn acknowledge(&mut self) -> anyhow::Result<()>;

    /// How many messages wait, if the broker can tell.
    fn depth(&mut self) -> anyhow::Result<Option<u64>>;

    /// For a broker that cannot: whether it sends nothing for long enough to take the queue for empty.
    fn is_quiet(&mut self) -> anyhow::Result<bool> {
        Ok(true)
    }

    /// False if it takes a new connection to change the window.
    fn resize(&mut self, _window: usize) -> bool {
        false
    }
}

/// A sender or a receiver.
pub struct Endpoint {
    pub broker: Box<dyn Broker>,
    pub topic: String,
    pub capacity: Option<u64>,
    whitelist: Vec<String>,
    blacklist: Vec<String>,
}

impl Endpoint {
    pub fn build(class: &Class<Box<dyn Broker>>, params: &Params) -> anyhow::Result<Endpoint> {
        let types = |key| {
            params
                .list(key)
                .iter()
                .map(|name| types::any_named(name))
                .collect::<Result<_, _>>()
                .map_err(anyhow::Error::msg)
                .context(key)
        };
        let broker = (class.build)(params)?;
        let capacity = params.number("capacity")?.or(broker.capacity()).map(|capacity: u64| capacity.max(1));
        let topic = params.text_or("topic", DEFAULT_TOPIC)?;
        ensure!(!topic.contains('\0'), "topic cannot have a NUL character");
        Ok(Endpoint { broker, topic, capacity, whitelist: types("whitelist")?, blacklist: types("blacklist")? })
    }

    pub fn connect(&self, hub: Option<Arc<Link>>, window: usize) -> anyhow::Result<Box<dyn Connection>> {
        self.connect_to(&self.topic, hub, window)
    }

    pub fn connect_to(
        &self,
        topic: &str,
        hub: Option<Arc<Link>>,
        window: usize,
    ) -> anyhow::Result<Box<dyn Connection>> {
        anagrammer_http::tls::choose_cryptography();
        // The client libraries repeat their causes in their own messages.
        self.broker.connect(topic, window, hub).map_err(|error| anyhow::anyhow!("{error}")).with_context(|| match self
            .broker
            .address()
        {
            Some(Address { section, host, port }) => {
                format!("cannot use the broker at {host}:{port} ({section}.host, {section}.port)")
            }
            None => "cannot use the memory transport".into(),
        })
    }

    pub fn is_in_memory(&self) -> bool {
        self.broker.address().is_none()
    }

    pub fn passes(&self, annotation: &Annotation) -> bool {
        let is_in = |list: &[String]| {
            list.iter().any(|wanted| types::is_a(&annotation.class, annotation.value.is_some(), wanted))
        };
        (self.whitelist.is_empty() || is_in(&self.whitelist)) && !is_in(&self.blacklist)
    }

    pub fn tie_to_this_host(&self) -> Option<String> {
        let Some(Address { section, host, port }) = self.broker.address() else {
            return Some(MEMORY_TIE.into());
        };
        let is_loopback = (host.as_str(), *port)
            .to_socket_addrs()
            .ok()?
            .all(|address| address.ip().is_loopback() || address.ip().is_unspecified());
        is_loopback.then(|| {
            format!(
                "{section}.host is {host}, a loopback address, which on another host is not your broker; \
                 give an address that all hosts reach"
            )
        })
    }
}
