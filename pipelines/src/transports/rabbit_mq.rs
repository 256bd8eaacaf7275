//! RabbitMQ: a durable queue, persistent messages, confirmed sends, and acknowledgements by the batch.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{FutureExt, StreamExt};
use lapin::options::*;
use lapin::uri::{AMQPAuthority, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{BasicProperties, Channel, ConnectionProperties, Consumer, ExchangeKind};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::{Address, Broker, CONNECT_TIMEOUT, Connection, DEFAULT_TOPIC, REPLY_TIMEOUT};
use crate::calls::Message;
use crate::config::Class;
use crate::copy::Link;

const PERSISTENT: u8 = 2;

/// It has a thread of its own, so that heartbeats go on while an annotator takes its time.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a thread can be started")
});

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
}

fn run<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    RUNTIME.block_on(async { timeout(limit, work).await.context("the broker does not answer")? })
}

impl Broker for RabbitMq {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    /// The broker's own limit by default, from version 4 on.
    fn max_message_bytes(&self) -> usize {
        16 << 20
    }

    fn connect(&self, topic: &str, window: usize, _: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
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
            let (channel, (exchange, key)) = (connection.create_channel().await?, &self.route);
            channel.confirm_select(Default::default()).await?;
            channel.queue_declare(topic.into(), QueueDeclareOptions::durable(), Default::default()).await?;
            let is_own = topic == self.topic;
            if is_own && (self.is_routed || window > 0) {
                let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
                channel
                    .exchange_declare(exchange.as_str().into(), ExchangeKind::Direct, durable, Default::default())
                    .await?;
                channel
                    .queue_bind(
                        topic.into(),
                        exchange.as_str().into(),
                        key.as_str().into(),
                        Default::default(),
                        Default::default(),
                    )
                    .await?;
            }
            let route = if is_own && self.is_routed { self.route.clone() } else { (String::new(), topic.into()) };
            Ok(Box::new(Line {
                connection,
                channel,
                queue: topic.into(),
                route,
                window,
                consumer: None,
                last_tag: None,
            }) as Box<dyn Connection>)
        })
    }
}

impl Connection for Line {
    /// A broker that is short of memory holds senders back, for as long as it takes.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        run(Duration::MAX, async {
            let (options, (exchange, key)) =
                (BasicPublishOptions { mandatory: true, ..Default::default() }, &self.route);
            let publish = |message| self.publish(exchange, key, options, message);
            let confirms = futures_util::future::try_join_all(messages.iter().map(publish)).await?;
            ensure!(
                confirms.into_iter().all(|confirm| confirm.is_ack() && confirm.take_message().is_none()),
                "the broker has refused a message"
            );
            Ok(())
        })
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
            let (mut next, mut messages) = (timeout(wait, consumer.next()).await.ok(), Vec::new());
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

    fn depth(&mut self) -> anyhow::Result<u64> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        run(REPLY_TIMEOUT, async {
            Ok(self
                .channel
                .queue_declare(self.queue.as_str().into(), passive, Default::default())
                .await?
                .message_count()
                .into())
        })
    }
}

impl Line {
    async fn publish(
        &self,
        exchange: &str,
        key: &str,
        options: BasicPublishOptions,
        message: &Message,
    ) -> lapin::Result<lapin::Confirmation> {
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        self.channel.basic_publish(exchange.into(), key.into(), options, &message.json, properties).await?.await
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
