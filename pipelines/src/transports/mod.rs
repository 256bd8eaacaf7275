//! Queues between pipelines. Each broker has one file, and one entry in [`TRANSPORTS`].

mod active_mq;
mod broker;
#[cfg(feature = "kafka")]
mod kafka;
mod rabbit_mq;
mod redis;
mod stomp;

use std::net::ToSocketAddrs;

use anyhow::{Context, anyhow, ensure};

use self::broker::{Address, DEFAULT_TOPIC};
pub use self::broker::{Broker, Connection, Role};
use crate::config::{Class, Params};
use crate::document::Annotation;
use crate::types;

/// The memory transport builds no broker, as the hub keeps its queues.
pub const TRANSPORTS: &[Class<Option<Broker>>] = &[
    Class { name: "Memory", keys: &["memory.capacity"], build: |_| Ok(None) },
    Class { name: "Redis", keys: redis::KEYS, build: |params| redis::broker(params).map(Some) },
    Class { name: "RabbitMQ", keys: rabbit_mq::KEYS, build: |params| rabbit_mq::broker(params).map(Some) },
    Class { name: "ActiveMQ", keys: active_mq::KEYS, build: |params| active_mq::broker(params).map(Some) },
    #[cfg(feature = "kafka")]
    Class { name: "Kafka", keys: kafka::KEYS, build: |params| kafka::broker(params).map(Some) },
    #[cfg(not(feature = "kafka"))]
    Class {
        name: "Kafka",
        keys: &["kafka.", "timeout", "maxPollDocs", "offset"],
        build: |_| anyhow::bail!("this build has no Kafka; build with `--features kafka`, or use a package"),
    },
];
/// The parameters that every sender and receiver takes.
pub const KEYS: &[&str] = &["topic", "whitelist", "blacklist", "capacity"];
pub const MEMORY_TIE: &str = "a memory transport does not reach across hosts; use a broker such as Redis";
const MAX_MEMORY_MESSAGE_BYTES: usize = 100 << 20;

/// A sender or a receiver, as a pipeline's file describes it.
pub struct Endpoint {
    /// `None` for a memory queue.
    pub broker: Option<Broker>,
    pub topic: String,
    /// A sender waits while the broker's queue has this many messages.
    pub capacity: Option<u64>,
    whitelist: Vec<String>,
    blacklist: Vec<String>,
}

impl Endpoint {
    pub fn new(broker: Option<Broker>, params: &Params) -> anyhow::Result<Endpoint> {
        let types = |key| -> anyhow::Result<Vec<String>> {
            let named = |name: &String| types::any_named(name).map_err(|problem| anyhow!(problem)).context(key);
            params.list(key).iter().map(named).collect()
        };
        let given: Option<u64> = params.number("capacity")?;
        let capacity = broker.as_ref().and_then(|broker| given.or(broker.default_capacity)).map(|most| most.max(1));
        let topic = params.text_or("topic", DEFAULT_TOPIC)?;
        ensure!(!topic.contains('\0'), "topic cannot have a NUL character");
        Ok(Endpoint { broker, topic, capacity, whitelist: types("whitelist")?, blacklist: types("blacklist")? })
    }

    pub fn is_in_memory(&self) -> bool {
        self.broker.is_none()
    }

    fn address(&self) -> Option<&Address> {
        self.broker.as_ref().map(|broker| &broker.address)
    }

    pub fn has_same_broker(&self, other: &Endpoint) -> bool {
        self.address() == other.address()
    }

    pub fn max_message_bytes(&self) -> usize {
        self.broker.as_ref().map_or(MAX_MEMORY_MESSAGE_BYTES, |broker| broker.max_message_bytes)
    }

    /// Whether its whitelist and its blacklist let this annotation through.
    pub fn passes(&self, annotation: &Annotation) -> bool {
        let is_in = |list: &[String]| {
            list.iter().any(|wanted| types::is_a(&annotation.class, annotation.value.is_some(), wanted))
        };
        (self.whitelist.is_empty() || is_in(&self.whitelist)) && !is_in(&self.blacklist)
    }

    /// Why no other host than the submitter's can reach this queue, if that is so.
    pub fn tie_to_this_host(&self) -> Option<String> {
        let Some(Address { section, host, port }) = self.address() else { return Some(MEMORY_TIE.into()) };
        let mut found = (host.as_str(), *port).to_socket_addrs().ok()?;
        found.all(|address| address.ip().is_loopback() || address.ip().is_unspecified()).then(|| {
            format!(
                "{section}.host is {host}, a loopback address, which on another host is not your broker; \
                 give an address that all hosts reach"
            )
        })
    }
}
