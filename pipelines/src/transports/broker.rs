//! What each kind of message broker must provide.

use std::time::Duration;

use anyhow::{Context, anyhow};

use crate::calls::Message;
use crate::config::Params;

pub const DEFAULT_TOPIC: &str = "transport";
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq)]
pub struct Address {
    /// The keys that set it start with this.
    pub section: &'static str,
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn read(params: &Params, section: &'static str, usual_port: u16) -> anyhow::Result<Address> {
        let host = params.text_or(&format!("{section}.host"), "localhost")?;
        let port = params.number(&format!("{section}.port"))?.unwrap_or(usual_port);
        Ok(Address { section, host, port })
    }
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// To find out, before the pipeline starts, whether the queue can be used.
    Check,
    Send,
    /// To send messages that take the place of those that this copy holds in the same broker.
    Relay,
    Receive,
}

type Connector = dyn Fn(&str, Role) -> anyhow::Result<Box<dyn Connection>>;

/// A broker as a pipeline's file describes it.
pub struct Broker {
    pub address: Address,
    /// How long a queue may be before senders wait, unless `capacity` says otherwise.
    pub default_capacity: Option<u64>,
    pub max_message_bytes: usize,
    /// Whether a subscription fixes how many messages come at once, so that changing that takes a new connection.
    pub has_fixed_window: bool,
    pub(super) connector: Box<Connector>,
}

impl Broker {
    /// `connect` takes a topic and a role.
    pub fn new<C: Connection + 'static>(
        address: Address,
        connect: impl Fn(&str, Role) -> anyhow::Result<C> + 'static,
    ) -> Broker {
        let connector: Box<Connector> = Box::new(move |topic, role| Ok(Box::new(connect(topic, role)?)));
        Broker { address, default_capacity: None, max_message_bytes: 100 << 20, has_fixed_window: false, connector }
    }

    pub fn connect(&self, topic: &str, role: Role) -> anyhow::Result<Box<dyn Connection>> {
        anagrammer_http::tls::choose_cryptography();
        let Address { section, host, port } = &self.address;
        // The client libraries repeat their causes in their own messages, so the chain of causes is left out.
        (self.connector)(topic, role)
            .map_err(|error| anyhow!("{error}"))
            .with_context(|| format!("cannot use the broker at {host}:{port} ({section}.host, {section}.port)"))
    }
}

/// A connection to one queue. After any error it is dropped, and what it has not acknowledged goes back to the queue.
pub trait Connection {
    /// Returns once the messages are safe in the queue. Gives back those that a full queue has refused.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>>;

    /// Gives up to `window` messages. It waits for the first only.
    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>>;

    /// Acknowledges all that it has received.
    fn acknowledge(&mut self) -> anyhow::Result<()>;

    /// How many messages wait, if the broker can tell.
    fn depth(&mut self) -> anyhow::Result<Option<u64>>;

    /// For a broker that cannot: whether it sends nothing for long enough to take the queue for empty.
    fn is_quiet(&mut self, _window: usize) -> anyhow::Result<bool> {
        Ok(true)
    }
}
