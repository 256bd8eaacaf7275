//! RabbitMQ: a durable queue, persistent messages, confirmed sends, and acknowledgements by the batch.
//!
//! A queue or an exchange that exists is used as it is. Declaring it again would need all of its arguments.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::{FutureExt, StreamExt};
use lapin::options::*;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::uri::{AMQPAuthority, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{BasicProperties, Channel, ConnectionProperties, Consumer, ErrorKind, ExchangeKind};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::{Address, Broker, CONNECT_TIMEOUT, Connection, DEFAULT_TOPIC, REPLY_TIMEOUT};
use crate::calls::Message;
use crate::config::Class;
use crate::copy::Link;

const PERSISTENT: u8 = 2;
/// AMQP's limit for a name, less the ending of the queue for dead letters.
const MAX_NAME_BYTES: usize = 255 - ".dead".len();
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(50);

/// It has a thread of its own, so that heartbeats go on while an annotator takes its time.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub const CLASS: Class<Box<dyn Broker>> = Class {
    name: "RabbitMQ",
    keys: &[
        "rabbitmq.host",
        "rabbitmq.port",
        "rabbitmq.virtualHost",
        "rabbitmq.user",
        "rabbitmq.pass",
        "rabbitmq.https",
        "rabbitmq.trustAll",
        "rabbitmq.keystorePath",
        "rabbitmq.keystorePass",
        "rabbitmq.truststorePath",
        "rabbitmq.truststorePass",
        "exchange",
        "routingKey",
    ],
    build: |params| {
        let uses_javas_trust =
            params.flag("rabbitmq.trustAll", false)? || params.text("rabbitmq.truststorePath")?.is_some();
        ensure!(
            !uses_javas_trust,
            "rabbitmq.trustAll and rabbitmq.truststorePath are not supported; name the authority's PEM file in SSL_CERT_FILE"
        );
        for key in ["topic", "exchange", "routingKey", "rabbitmq.virtualHost"] {
            ensure!(params.text_or(key, "")?.len() <= MAX_NAME_BYTES, "{key} can have {MAX_NAME_BYTES} bytes at most");
        }
        let address = Address::read(params, "rabbitmq", 5672)?;
        let userinfo = AMQPUserInfo {
            username: params.text_or("rabbitmq.user", "guest")?,
            password: params.text_or("rabbitmq.pass", "guest")?,
        };
        let uri = AMQPUri {
            scheme: if params.flag("rabbitmq.https", false)? { AMQPScheme::AMQPS } else { AMQPScheme::AMQP },
            authority: AMQPAuthority { userinfo, host: address.host.clone(), port: address.port },
            vhost: params.text_or("rabbitmq.virtualHost", "/")?,
            query: Default::default(),
        };
        let keystore = params
            .text("rabbitmq.keystorePath")?
            .map(|path| std::fs::read(params.travelling(&path)).context("rabbitmq.keystorePath"))
            .transpose()?;
        let identity = keystore.zip(Some(params.text_or("rabbitmq.keystorePass", "")?));
        let topic = params.text_or("topic", DEFAULT_TOPIC)?;
        // Baleen's key is empty for every topic, so that each queue gets all the others' messages too.
        let is_routed = params.text("exchange")?.or(params.text("routingKey")?).is_some();
        let route = (
            params.text_or("exchange", "test")?,
            params.text_or("routingKey", if topic == DEFAULT_TOPIC { "" } else { &topic })?,
        );
        Ok(Box::new(RabbitMq { address, uri, identity, topic, route, is_routed }))
    },
};

struct RabbitMq {
    address: Address,
    uri: AMQPUri,
    /// A PKCS #12 file and its password.
    identity: Option<(Vec<u8>, String)>,
    topic: String,
    /// An exchange and a routing key.
    route: (String, String),
    /// Unless a route is chosen, we only listen on it, and send straight to the queue.
    is_routed: bool,
}

struct Line {
    connection: lapin::Connection,
    channel: Channel,
    queue: String,
    route: (String, String),
    window: usize,
    consumer: Option<Consumer>,
    last_tag: Option<u64>,
    hub: Option<Arc<Link>>,
}

fn run<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a thread: {error}"))?;
    runtime.block_on(async { timeout(limit, work).await.context("the broker does not answer")? })
}

fn is_refusal(error: &lapin::Error, reason: AMQPSoftError) -> bool {
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(reason))
}

/// Asks whether it exists, and makes it only if not. A refusal closes its channel, so each step has its own.
async fn declare_if_missing(
    connection: &lapin::Connection,
    declare: impl AsyncFn(&Channel, bool) -> lapin::Result<()>,
) -> lapin::Result<()> {
    let mut channel = connection.create_channel().await?;
    match declare(&channel, true).await {
        Err(error) if is_refusal(&error, AMQPSoftError::NOTFOUND) => {
            channel = connection.create_channel().await?;
            declare(&channel, false).await?
        }
        found => found?,
    }
    channel.close(200, "".into()).await
}

/// A stream never empties, and gives a new consumer only later messages. AMQP has no way to ask for a queue's type,
/// but the refusal of a plain declaration names an argument that differs.
async fn check_is_no_stream(connection: &lapin::Connection, queue: &str) -> anyhow::Result<()> {
    let channel = connection.create_channel().await?;
    let declared = channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), Default::default()).await;
    let refusal = declared.err().map(|error| error.to_string()).unwrap_or_default();
    let is_stream = ["value 'stream'", "arg 'x-max-age'", "arg 'x-stream-"].iter().any(|sign| refusal.contains(sign));
    ensure!(!is_stream, "{queue} is a stream; use a classic or a quorum queue");
    Ok(())
}

impl RabbitMq {
    async fn bind(&self, connection: &lapin::Connection) -> lapin::Result<()> {
        let (exchange, key) = &self.route;
        let declare = async |channel: &Channel, passive| {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            channel.exchange_declare(exchange.as_str().into(), ExchangeKind::Direct, options, Default::default()).await
        };
        match declare_if_missing(connection, declare).await {
            // Nobody has asked for this exchange.
            Err(error) if !self.is_routed && is_refusal(&error, AMQPSoftError::ACCESSREFUSED) => return Ok(()),
            declared => declared?,
        }
        let channel = connection.create_channel().await?;
        let [queue, exchange, key] = [&self.topic, exchange, key].map(|name| name.as_str().into());
        match channel.queue_bind(queue, exchange, key, Default::default(), Default::default()).await {
            Ok(()) => channel.close(200, "".into()).await,
            // A user who may only use the queue works with the bindings that it has.
            Err(error) if is_refusal(&error, AMQPSoftError::ACCESSREFUSED) => Ok(()),
            refused => refused,
        }
    }
}

impl Broker for RabbitMq {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    /// The broker's own limit by default, from version 4 on.
    fn max_message_bytes(&self) -> usize {
        16 << 20
    }

    fn connect(&self, topic: &str, window: usize, hub: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        run(CONNECT_TIMEOUT, async {
            let identity =
                self.identity.clone().map(|(der, password)| lapin::tcp::OwnedIdentity::PKCS12 { der, password });
            let tls = lapin::tcp::OwnedTLSConfig { identity, cert_chain: None };
            let connection = lapin::Connection::connect_uri_with_config(
                self.uri.clone(),
                ConnectionProperties::default(),
                tls,
                lapin::runtime::default_runtime()?,
            )
            .await?;
            let declare = async |channel: &Channel, passive| {
                let options = QueueDeclareOptions { passive, ..QueueDeclareOptions::durable() };
                channel.queue_declare(topic.into(), options, Default::default()).await.map(drop)
            };
            declare_if_missing(&connection, declare).await?;
            // Once is enough, and the check before the start is the only connection without a hub.
            if hub.is_none() {
                check_is_no_stream(&connection, topic).await?;
            }
            let is_own = topic == self.topic;
            if is_own && (self.is_routed || window > 0) {
                self.bind(&connection).await?;
            }
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await?;
            let route = if is_own && self.is_routed { self.route.clone() } else { (String::new(), topic.into()) };
            Ok(Box::new(Line {
                connection,
                channel,
                queue: topic.into(),
                route,
                window,
                consumer: None,
                last_tag: None,
                hub,
            }) as Box<dyn Connection>)
        })
    }
}

impl Connection for Line {
    /// A broker that is short of memory holds senders back, for as long as it takes. A queue at its `x-max-length`
    /// may refuse part of a batch, and only that part is sent again.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let mut unsent = Vec::from_iter(messages);
        loop {
            let publishing = futures_util::future::try_join_all(unsent.iter().map(|message| self.publish(message)));
            let mut accepted = run(Duration::MAX, publishing)?.into_iter();
            let before = unsent.len();
            unsent.retain(|_| accepted.next() != Some(true));
            if unsent.is_empty() {
                return Ok(());
            }
            let hub = self.hub.as_ref().context("the broker has refused a message")?;
            if unsent.len() == before {
                hub.complain(format!("the queue {} refuses messages; is it full?", self.queue));
            }
            hub.check_still_wanted()?;
            std::thread::sleep(FULL_QUEUE_PAUSE);
        }
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        run(REPLY_TIMEOUT, async {
            let consumer = match &mut self.consumer {
                Some(consumer) => consumer,
                None => {
                    // The next batch comes in while this one is worked on.
                    self.channel.basic_qos(2 * self.window as u16, Default::default()).await?;
                    self.consumer.insert(
                        self.channel
                            .basic_consume(
                                self.queue.as_str().into(),
                                "".into(),
                                Default::default(),
                                Default::default(),
                            )
                            .await?,
                    )
                }
            };
            let mut next = timeout(wait, consumer.next()).await.ok();
            let mut messages = Vec::new();
            while let Some(delivery) = next {
                let delivery = delivery.context("the broker has ended the subscription")??;
                self.last_tag = Some(delivery.delivery_tag);
                messages.push(Message::new(delivery.data));
                next = if messages.len() < self.window { consumer.next().now_or_never() } else { None };
            }
            Ok(messages)
        })
    }

    fn acknowledge(&mut self) -> anyhow::Result<()> {
        let Some(tag) = self.last_tag.take() else { return Ok(()) };
        run(REPLY_TIMEOUT, async { Ok(self.channel.basic_ack(tag, BasicAckOptions { multiple: true }).await?) })
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        run(REPLY_TIMEOUT, async {
            let queue = self.channel.queue_declare(self.queue.as_str().into(), passive, Default::default()).await?;
            Ok(Some(queue.message_count().into()))
        })
    }
}

impl Line {
    /// Says whether the queue has taken it.
    async fn publish(&self, message: &Message) -> anyhow::Result<bool> {
        let (exchange, key) = &self.route;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        let sent = self.channel.basic_publish(
            exchange.as_str().into(),
            key.as_str().into(),
            options,
            &message.json,
            properties,
        );
        let confirmation = sent.await?.await?;
        let is_taken = confirmation.is_ack();
        ensure!(confirmation.take_message().is_none(), "the broker has no queue for the routing key \"{key}\"");
        Ok(is_taken)
    }
}

/// Closing in order makes sure that the last acknowledgement has arrived.
impl Drop for Line {
    fn drop(&mut self) {
        _ = run(Duration::from_secs(1), async {
            self.channel.close(200, "".into()).await?;
            Ok(self.connection.close(200, "".into()).await?)
        });
    }
}
