//! Kafka, through librdkafka: sends that all replicas confirm, and offsets committed by the batch.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};
use sha2::{Digest, Sha256};

use super::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT};
use crate::calls::Message;
use crate::config::Class;
use crate::copy::Link;
use crate::document::Document;

pub const CLASS: Class<Box<dyn Broker>> = Class {
    name: "Kafka",
    keys: &[
        "kafka.host",
        "kafka.port",
        "kafka.consumerGroupId",
        "kafka.properties.",
        "timeout",
        "maxPollDocs",
        "offset",
    ],
    build: |params| {
        let address = Address::read(params, "kafka", 9092)?;
        let mut config = ClientConfig::new();
        let ours = [
            ("bootstrap.servers", format!("{}:{}", address.host, address.port)),
            ("group.id", params.text_or("kafka.consumerGroupId", "1")?),
            ("auto.offset.reset", params.text_or("offset", "earliest")?),
        ];
        let fixed = [
            ("enable.auto.commit", "false"),
            ("enable.idempotence", "true"),
            ("linger.ms", "1"),
            ("allow.auto.create.topics", "true"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "8192"),
            ("topic.metadata.refresh.interval.ms", "10000"),
            ("socket.nagle.disable", "true"),
        ];
        config.extend(
            ours.map(|(key, value)| (key.into(), value))
                .into_iter()
                .chain(fixed.map(|(key, value)| (key.into(), value.into()))),
        );
        config.extend(params.under("kafka.properties."));
        config.create_native_config().context("kafka.properties")?;
        Ok(Box::new(Kafka {
            address,
            config,
            most: params.number("maxPollDocs")?.unwrap_or(usize::MAX).max(1),
            starts_late: params.text_or("offset", "")? == "latest",
        }))
    },
};

struct Kafka {
    address: Address,
    config: ClientConfig,
    most: usize,
    starts_late: bool,
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct Deliveries(Mutex<Option<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().get_or_insert(error.clone());
        }
    }
}

struct Line {
    topic: String,
    window: usize,
    most: usize,
    starts_late: bool,
    /// A sender has one too, which never joins the group, to ask how far that has come.
    consumer: BaseConsumer,
    producer: Option<BaseProducer<Deliveries>>,
    is_subscribed: bool,
}

impl Broker for Kafka {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    /// The limit covers the key and the headers too.
    fn max_message_bytes(&self) -> usize {
        self.config
            .get("message.max.bytes")
            .and_then(|most| most.parse().ok())
            .unwrap_or(1_000_000usize)
            .saturating_sub(200)
    }

    fn connect(&self, topic: &str, window: usize, _: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        let consumer: BaseConsumer = self.config.create()?;
        consumer.fetch_metadata(Some(topic), CONNECT_TIMEOUT)?;
        let producer = (window == 0).then(|| self.config.create_with_context(Deliveries::default())).transpose()?;
        Ok(Box::new(Line {
            topic: topic.into(),
            window: window.min(self.most),
            most: self.most,
            starts_late: self.starts_late,
            consumer,
            producer,
            is_subscribed: false,
        }))
    }
}

impl Connection for Line {
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let producer = self.producer.as_ref().context("this connection only receives")?;
        for Message { json, .. } in messages {
            let text = Document::parse(json).map(|document| document.text).unwrap_or_default();
            let key = String::from_iter(
                Sha256::digest(text)
                    .iter()
                    .flat_map(|byte| [byte >> 4, byte & 15])
                    .filter_map(|digit| char::from_digit(digit.into(), 16)),
            );
            producer.send(BaseRecord::to(&self.topic).key(&key).payload(json)).map_err(|(error, _)| error)?;
        }
        let deadline = std::time::Instant::now() + REPLY_TIMEOUT;
        while producer.in_flight_count() > 0 {
            anyhow::ensure!(std::time::Instant::now() < deadline, "the broker does not answer");
            producer.poll(Duration::from_millis(1));
        }
        producer.context().0.lock().take().map_or(Ok(()), |error| Err(anyhow!(error)))
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        if !std::mem::replace(&mut self.is_subscribed, true) {
            self.consumer.subscribe(&[&self.topic])?;
        }
        let mut messages = Vec::new();
        while messages.len() < self.window {
            match self.consumer.poll(if messages.is_empty() { wait } else { Duration::ZERO }) {
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::UnknownTopicOrPartition))) | None => break,
                Some(message) => messages.push(Message::new(message?.payload().unwrap_or_default().into())),
            }
        }
        Ok(messages)
    }

    /// If the partitions have gone to another meanwhile, that one gets the batch again.
    fn acknowledge(&mut self) -> anyhow::Result<()> {
        use RDKafkaErrorCode::{AssignmentLost, IllegalGeneration, NoOffset, RebalanceInProgress, UnknownMemberId};
        match self.consumer.commit_consumer_state(CommitMode::Sync) {
            Err(KafkaError::ConsumerCommit(
                AssignmentLost | IllegalGeneration | NoOffset | RebalanceInProgress | UnknownMemberId,
            )) => Ok(()),
            other => Ok(other?),
        }
    }

    /// How far the group's committed offsets are behind.
    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        let metadata = self.consumer.fetch_metadata(Some(&self.topic), REPLY_TIMEOUT)?;
        let mut partitions = TopicPartitionList::new();
        metadata
            .topics()
            .iter()
            .flat_map(|topic| topic.partitions())
            .for_each(|partition| _ = partitions.add_partition(&self.topic, partition.id()));
        if partitions.count() == 0 {
            return Ok(Some(0));
        }
        let committed = self.consumer.committed_offsets(partitions, REPLY_TIMEOUT)?;
        let lags = committed.elements().into_iter().map(|partition| {
            let (first, end) = self.consumer.fetch_watermarks(&self.topic, partition.partition(), REPLY_TIMEOUT)?;
            let done = match partition.offset() {
                Offset::Offset(done) => done,
                _ if self.starts_late => end,
                _ => first,
            };
            Ok((end - done.max(first)).max(0) as u64)
        });
        lags.sum::<anyhow::Result<u64>>().map(Some)
    }

    /// Joining a group again takes seconds, so a new window must not need a new connection.
    fn resize(&mut self, window: usize) -> bool {
        self.window = window.min(self.most);
        true
    }
}
