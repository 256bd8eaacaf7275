//! RabbitMQ: a durable queue, persistent messages, confirmed sends, and acknowledgements by the batch.
//!
//! A queue or an exchange that exists is used as it is. Declaring it again would need all of its arguments.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use lapin::options::*;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::FieldTable;
use lapin::uri::{AMQPAuthority, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{BasicProperties, Channel, Consumer, ErrorKind, ExchangeKind};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::broker::{Address, Broker, CONNECT_TIMEOUT, Connection, DEFAULT_TOPIC, REPLY_TIMEOUT, Role};
use crate::calls::Message;
use crate::config::Params;

pub const KEYS: &[&str] = &[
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
];
const PERSISTENT: u8 = 2;
/// AMQP's code for closing without an error.
const SUCCESS: u16 = 200;
/// AMQP's limit for a name, less the ending of the queue for dead letters.
const MAX_NAME_BYTES: usize = 255 - ".dead".len();
/// The broker's own limit by default, from version 4 on.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// It has a thread of its own, so that heartbeats go on while an annotator takes its time.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());

struct Settings {
    uri: AMQPUri,
    /// A PKCS #12 file.
    keystore: Option<Vec<u8>>,
    keystore_password: String,
    topic: String,
    route: Route,
    /// Whether the file names the route. If not, we only listen on it, and send straight to the queue.
    is_routed: bool,
}

#[derive(Clone)]
struct Route {
    exchange: String,
    key: String,
}

struct RabbitQueue {
    connection: lapin::Connection,
    channel: Channel,
    name: String,
    route: Route,
    consumer: Option<Consumer>,
    last_tag: Option<u64>,
}

pub fn broker(params: &Params) -> anyhow::Result<Broker> {
    ensure!(
        !params.flag("rabbitmq.trustAll", false)? && params.text("rabbitmq.truststorePath")?.is_none(),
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
    let keystore = params.text("rabbitmq.keystorePath")?.map(|path| std::fs::read(params.ship(&path)));
    let topic = params.text_or("topic", DEFAULT_TOPIC)?;
    // Baleen's key is empty for every topic, so that each queue gets all the others' messages too.
    let usual_key = if topic == DEFAULT_TOPIC { "" } else { &topic };
    let settings = Settings {
        uri: AMQPUri {
            scheme: if params.flag("rabbitmq.https", false)? { AMQPScheme::AMQPS } else { AMQPScheme::AMQP },
            authority: AMQPAuthority { userinfo, host: address.host.clone(), port: address.port },
            vhost: params.text_or("rabbitmq.virtualHost", "/")?,
            query: Default::default(),
        },
        keystore: keystore.transpose().context("rabbitmq.keystorePath")?,
        keystore_password: params.text_or("rabbitmq.keystorePass", "")?,
        route: Route { exchange: params.text_or("exchange", "test")?, key: params.text_or("routingKey", usual_key)? },
        is_routed: params.text("exchange")?.or(params.text("routingKey")?).is_some(),
        topic,
    };
    let broker = Broker::new(address, move |topic, role| block_on(CONNECT_TIMEOUT, settings.connect(topic, role)));
    Ok(Broker { max_message_bytes: MAX_MESSAGE_BYTES, has_fixed_window: true, ..broker })
}

fn block_on<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = RUNTIME.as_ref().map_err(|error| anyhow!("cannot start a thread: {error}"))?;
    runtime.block_on(async { timeout(limit, work).await.context("the broker does not answer")? })
}

fn is_refusal(error: &lapin::Error, reason: AMQPSoftError) -> bool {
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(reason))
}

/// A passive declaration only asks whether the queue exists.
async fn declare_queue(channel: &Channel, name: &str, passive: bool) -> lapin::Result<lapin::Queue> {
    let options = QueueDeclareOptions { passive, ..QueueDeclareOptions::durable() };
    channel.queue_declare(name.into(), options, FieldTable::default()).await
}

/// Declares passively, and then in earnest if that finds nothing. A refusal closes its channel, so each has its own.
async fn declare_if_missing<T>(
    connection: &lapin::Connection,
    declare: impl AsyncFn(&Channel, bool) -> lapin::Result<T>,
) -> lapin::Result<()> {
    let mut channel = connection.create_channel().await?;
    match declare(&channel, true).await {
        Err(error) if is_refusal(&error, AMQPSoftError::NOTFOUND) => {
            channel = connection.create_channel().await?;
            declare(&channel, false).await?
        }
        found => found?,
    };
    channel.close(SUCCESS, "".into()).await
}

/// A stream never empties, and gives a new consumer only later messages. AMQP has no way to ask for a queue's type,
/// but the refusal of a plain declaration names an argument that differs.
async fn check_is_no_stream(connection: &lapin::Connection, queue: &str) -> anyhow::Result<()> {
    let declared = declare_queue(&connection.create_channel().await?, queue, false).await;
    let refusal = declared.err().map(|error| error.to_string()).unwrap_or_default();
    let is_stream = ["value 'stream'", "arg 'x-max-age'", "arg 'x-stream-"].iter().any(|sign| refusal.contains(sign));
    ensure!(!is_stream, "{queue} is a stream; use a classic or a quorum queue");
    Ok(())
}

impl Settings {
    async fn connect(&self, topic: &str, role: Role) -> anyhow::Result<RabbitQueue> {
        let password = self.keystore_password.clone();
        let identity = self.keystore.clone().map(|der| OwnedIdentity::PKCS12 { der, password });
        let tls = OwnedTLSConfig { identity, cert_chain: None };
        let runtime = lapin::runtime::default_runtime()?;
        let connection =
            lapin::Connection::connect_uri_with_config(self.uri.clone(), Default::default(), tls, runtime).await?;
        declare_if_missing(&connection, async |channel, passive| declare_queue(channel, topic, passive).await).await?;
        if role == Role::Check {
            check_is_no_stream(&connection, topic).await?;
        }
        // The queue for dead letters has no route.
        let is_routed = self.is_routed && topic == self.topic;
        if is_routed || role == Role::Receive {
            self.bind(&connection).await?;
        }
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let route = if is_routed { self.route.clone() } else { Route { exchange: String::new(), key: topic.into() } };
        Ok(RabbitQueue { connection, channel, name: topic.into(), route, consumer: None, last_tag: None })
    }

    async fn bind(&self, connection: &lapin::Connection) -> lapin::Result<()> {
        let Route { exchange, key } = &self.route;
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
            Ok(()) => channel.close(SUCCESS, "".into()).await,
            // A user who may only use the queue works with the bindings that it has.
            Err(error) if is_refusal(&error, AMQPSoftError::ACCESSREFUSED) => Ok(()),
            refused => refused,
        }
    }
}

impl RabbitQueue {
    /// Gives the message back if the queue refuses it.
    async fn publish(&self, message: &Message) -> anyhow::Result<Option<Message>> {
        let [exchange, key] = [&self.route.exchange, &self.route.key].map(|name| name.as_str().into());
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        let confirmation = self.channel.basic_publish(exchange, key, options, &message.json, properties).await?.await?;
        let is_taken = confirmation.is_ack();
        let is_returned = confirmation.take_message().is_some();
        ensure!(!is_returned, "the broker has no queue for the routing key \"{}\"", self.route.key);
        Ok((!is_taken).then(|| message.clone()))
    }

    /// The broker sends two windows ahead, so that the next batch comes in while one is worked on.
    async fn subscribe(&self, window: usize) -> lapin::Result<Consumer> {
        self.channel.basic_qos(2 * window as u16, Default::default()).await?;
        self.channel.basic_consume(self.name.as_str().into(), "".into(), Default::default(), Default::default()).await
    }
}

impl Connection for RabbitQueue {
    /// A broker that is short of memory holds senders back, for as long as it takes. A queue at its `x-max-length`
    /// may refuse part of a batch.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>> {
        let refused = block_on(Duration::MAX, try_join_all(messages.iter().map(|message| self.publish(message))))?;
        Ok(refused.into_iter().flatten().collect())
    }

    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        block_on(REPLY_TIMEOUT, async {
            let consumer = match &mut self.consumer {
                Some(consumer) => consumer,
                None => self.consumer.insert(self.subscribe(window).await?),
            };
            let mut next = timeout(wait, consumer.next()).await.ok();
            let mut messages = Vec::new();
            while let Some(delivery) = next {
                let delivery = delivery.context("the broker has ended the subscription")??;
                self.last_tag = Some(delivery.delivery_tag);
                messages.push(Message::new(delivery.data));
                next = if messages.len() < window { consumer.next().now_or_never() } else { None };
            }
            Ok(messages)
        })
    }

    fn acknowledge(&mut self) -> anyhow::Result<()> {
        let Some(tag) = self.last_tag.take() else { return Ok(()) };
        block_on(REPLY_TIMEOUT, async { Ok(self.channel.basic_ack(tag, BasicAckOptions { multiple: true }).await?) })
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        let queue = block_on(REPLY_TIMEOUT, async { Ok(declare_queue(&self.channel, &self.name, true).await?) })?;
        Ok(Some(queue.message_count().into()))
    }
}

/// Closing in order makes sure that the last acknowledgement has arrived.
impl Drop for RabbitQueue {
    fn drop(&mut self) {
        _ = block_on(Duration::from_secs(1), async {
            self.channel.close(SUCCESS, "".into()).await?;
            Ok(self.connection.close(SUCCESS, "".into()).await?)
        });
    }
}
