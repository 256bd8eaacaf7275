//! Kafka, through librdkafka: sends that all replicas confirm, and offsets committed by the batch.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};
use sha2::{Digest, Sha256};

use super::broker::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT, Role};
use crate::calls::Message;
use crate::config::Params;
use crate::document::Document;

pub const KEYS: &[&str] =
    &["kafka.host", "kafka.port", "kafka.consumerGroupId", "kafka.properties.", "timeout", "maxPollDocs", "offset"];
/// librdkafka's settings, unless `kafka.properties` has others.
const PROPERTIES: [(&str, &str); 11] = [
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
/// The limit on a message covers its key and its headers too.
const ENVELOPE_BYTES: usize = 200;

struct KafkaTopic {
    name: String,
    max_window: usize,
    /// Whether a new consumer group starts at the end of the topic.
    starts_late: bool,
    /// A sender has one too, which never joins the group, to ask how far that has come.
    consumer: BaseConsumer,
    producer: Option<BaseProducer<FirstFailure>>,
    is_subscribed: bool,
}

pub fn broker(params: &Params) -> anyhow::Result<Broker> {
    let address = Address::read(params, "kafka", 9092)?;
    let offset = params.text_or("offset", "earliest")?;
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", format!("{}:{}", address.host, address.port));
    config.set("group.id", params.text_or("kafka.consumerGroupId", "1")?);
    config.set("auto.offset.reset", &offset);
    config.extend(PROPERTIES.map(|(key, value)| (key.into(), value.into())));
    config.extend(params.under("kafka.properties."));
    config.create_native_config().context("kafka.properties")?;
    let limit: usize = config.get("message.max.bytes").and_then(|most| most.parse().ok()).unwrap_or(1_000_000);
    let max_window = params.number("maxPollDocs")?.unwrap_or(usize::MAX).max(1);
    let broker = Broker::new(address, move |topic, role| {
        let consumer: BaseConsumer = config.create()?;
        consumer.fetch_metadata(Some(topic), CONNECT_TIMEOUT)?;
        let producer =
            (role != Role::Receive).then(|| config.create_with_context(FirstFailure::default())).transpose()?;
        let starts_late = offset == "latest";
        Ok(KafkaTopic { name: topic.into(), max_window, starts_late, consumer, producer, is_subscribed: false })
    });
    Ok(Broker { max_message_bytes: limit.saturating_sub(ENVELOPE_BYTES), ..broker })
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct FirstFailure {
    error: Mutex<Option<KafkaError>>,
}

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, _)) = result {
            self.error.lock().get_or_insert(error.clone());
        }
    }
}

impl Connection for KafkaTopic {
    /// As in Baleen, a record's key is the SHA-256 of the document's text, in hexadecimal.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>> {
        let producer = self.producer.as_ref().context("this connection only receives")?;
        for Message { json, .. } in messages {
            let text = Document::parse(json).map(|document| document.text).unwrap_or_default();
            let key = String::from_iter(Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")));
            producer.send(BaseRecord::to(&self.name).key(&key).payload(json)).map_err(|(error, _)| error)?;
        }
        let deadline = Instant::now() + REPLY_TIMEOUT;
        while producer.in_flight_count() > 0 {
            ensure!(Instant::now() < deadline, "the broker does not answer");
            producer.poll(Duration::from_millis(1));
        }
        producer.context().error.lock().take().map_or(Ok(Vec::new()), |error| Err(error.into()))
    }

    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        if !std::mem::replace(&mut self.is_subscribed, true) {
            self.consumer.subscribe(&[&self.name])?;
        }
        let mut messages = Vec::new();
        while messages.len() < window.min(self.max_window) {
            match self.consumer.poll(if messages.is_empty() { wait } else { Duration::ZERO }) {
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::UnknownTopicOrPartition))) | None => break,
                Some(message) => messages.push(Message::new(message?.payload().unwrap_or_default().into())),
            }
        }
        Ok(messages)
    }

    /// If the partitions have gone to another copy meanwhile, that one gets the batch again.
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
        let metadata = self.consumer.fetch_metadata(Some(&self.name), REPLY_TIMEOUT)?;
        let mut partitions = TopicPartitionList::new();
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
            partitions.add_partition(&self.name, partition.id());
        }
        if partitions.count() == 0 {
            return Ok(Some(0));
        }
        let mut lag = 0;
        for partition in self.consumer.committed_offsets(partitions, REPLY_TIMEOUT)?.elements() {
            let (first, end) = self.consumer.fetch_watermarks(&self.name, partition.partition(), REPLY_TIMEOUT)?;
            let done = match partition.offset() {
                Offset::Offset(done) => done,
                _ if self.starts_late => end,
                _ => first,
            };
            lag += (end - done.max(first)).max(0) as u64;
        }
        Ok(Some(lag))
    }
}
