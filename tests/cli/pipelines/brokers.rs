//! Brokers as others have set them up.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::json;

use crate::support::{Broker, Folder, await_that, free_port};

const COUNTING: &str = "annotators: [regex.Email]\nconsumers: [EntityCount]";

/// Sends 100 documents with nobody listening, and then receives them.
fn send_and_then_receive(transport: &str, keys: &str) {
    let folder = Folder::new();
    folder.write_documents(0..100);
    folder.write_pipelines(transport, keys, COUNTING);
    folder.run("pipeline reader.yml --until-idle").exits(0, "100 documents");
    folder.run("pipeline processor.yml --until-idle").exits(0, "100 documents");
    assert_eq!(folder.distinct(), 100, "{keys}");
}

/// Gives a port that leads to this one, for STOMP frames in which `from` has become `to`.
fn rewriting_proxy(port: u16, from: &'static str, to: &'static str) -> u16 {
    let relay = move |source: TcpStream, mut target: TcpStream| {
        let mut frames = BufReader::new(source).split(0).map_while(Result::ok);
        _ = frames.try_for_each(|frame| {
            target.write_all((String::from_utf8_lossy(&frame).replace(from, to) + "\0").as_bytes())
        });
        _ = target.shutdown(Shutdown::Both);
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let broker = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (source, target) in [(&client, &broker), (&broker, &client)] {
                let [source, target] = [source, target].map(|end| end.try_clone().unwrap());
                std::thread::spawn(move || relay(source, target));
            }
        }
    });
    own_port
}

#[test]
#[ignore = "long"]
fn rabbitmq_queues_are_used_as_they_are_and_its_stomp_cannot_browse() {
    let queue = |name: &str, durable: bool, arguments| json!({"name": name, "vhost": "/", "durable": durable, "auto_delete": false, "arguments": arguments});
    let may = |user: &str, vhost: &str, configure: &str| json!({"user": user, "vhost": vhost, "configure": configure, "write": ".*", "read": ".*"});
    // STOMP names the virtual host after the broker's host.
    let definitions = json!({
        "vhosts": [{"name": "/"}, {"name": "127.0.0.1"}],
        "users": [{"name": "guest", "password": "guest", "tags": ""}, {"name": "modest", "password": "guest", "tags": ""}],
        "permissions": [may("guest", "/", ".*"), may("guest", "127.0.0.1", ".*"), may("modest", "/", "")],
        "exchanges": [{"name": "news", "vhost": "/", "type": "topic", "durable": true, "auto_delete": false, "arguments": {}}],
        "queues": [
            queue("quorum", true, json!({"x-queue-type": "quorum"})),
            queue("log", true, json!({"x-queue-type": "stream"})),
            queue("odd", false, json!({"x-message-ttl": 600_000, "x-max-priority": 3})),
            queue("short", true, json!({"x-max-length": 3, "x-overflow": "reject-publish"})),
        ],
    });
    let stomp = free_port();
    let settings = format!("load_definitions = definitions.json\nstomp.listeners.tcp.1 = 127.0.0.1:{stomp}\n");
    let files =
        [("definitions.json", &*definitions.to_string()), ("more.conf", &settings), ("plugins", "[rabbitmq_stomp].")];
    let broker = Broker::start_with("RabbitMQ", &files);
    send_and_then_receive("RabbitMQ", &format!("{}topic: quorum\nrabbitmq.user: modest", broker.keys()));
    send_and_then_receive("RabbitMQ", &format!("{}topic: odd\nexchange: news", broker.keys()));

    let folder = Folder::new();
    folder.write_documents(0..40);
    folder.write_pipelines("RabbitMQ", &format!("{}topic: short", broker.keys()), COUNTING);
    let mut sender = folder.start("pipeline reader.yml --until-idle");
    sender.await_line("the queue short refuses messages");
    let _receiver = folder.start("pipeline processor.yml");
    sender.finish().ok();
    await_that("all are counted", || folder.distinct() == 40);
    assert_eq!(folder.counted().len(), 40);

    folder.write_pipelines("RabbitMQ", &format!("{}topic: {}", broker.keys(), "x".repeat(300)), COUNTING);
    folder.run("pipeline config.yml").exits(2, "topic can have 250 bytes at most");

    folder.write_pipelines("RabbitMQ", &format!("{}topic: log", broker.keys()), COUNTING);
    folder.run("pipeline config.yml --until-idle").exits(1, "log is a stream");

    let keys = format!("activemq: {{host: 127.0.0.1, port: {stomp}, user: guest, pass: guest}}");
    send_and_then_receive("ActiveMQ", &keys);
    folder.write_pipelines("ActiveMQ", &format!("{keys}\ncapacity: 5"), COUNTING);
    folder.run("pipeline config.yml").exits(1, "capacity: this broker does not tell");
}

#[test]
fn a_broker_that_only_claims_to_be_activemq_keeps_its_messages() {
    let broker = Broker::start("ActiveMQ");
    let port = rewriting_proxy(broker.ports[0], "browser:true\n", "");
    let folder = Folder::new();
    folder.write_documents(0..100);
    folder.write_pipelines("ActiveMQ", &format!("activemq: {{host: 127.0.0.1, port: {port}}}"), COUNTING);
    folder.run("pipeline reader.yml --until-idle").ok();
    folder.write_pipelines("ActiveMQ", &broker.keys(), COUNTING);
    folder.run("pipeline processor.yml --until-idle").exits(0, "100 documents");
}

#[test]
fn a_redis_at_its_memory_limit_is_drained() {
    let broker = Broker::start("Redis");
    let folder = Folder::new();
    let redis = |command: &str| folder.sh(&format!("redis-cli -p {} {command}", broker.ports[0]));
    folder.write_documents(0..50);
    folder.write_pipelines(
        "Redis",
        &broker.keys(),
        "consumers: [EntityCount, {class: RedisTransportSender, topic: next}]",
    );
    folder.run("pipeline reader.yml --until-idle").ok();
    redis("lpush transport nonsense");
    // What a receiver that has died leaves behind.
    redis("rpoplpush transport transport:held:0");
    redis("sadd transport:holders transport:held:0");
    redis("config set maxmemory 1");
    folder.run("pipeline processor.yml --until-idle").exits(1, "50 documents\n0 skipped, 1 dead-lettered");
    assert_eq!(folder.distinct(), 50);
    assert_eq!(
        ["transport", "next", "transport.dead"].map(|key| redis(&format!("llen {key}"))),
        ["0\n", "50\n", "1\n"]
    );

    let mut sender = folder.start("pipeline reader.yml --until-idle");
    sender.await_line("Redis has reached its maxmemory");
    redis("config set maxmemory 0");
    sender.finish().ok();
    assert_eq!(redis("llen transport"), "50\n");
}

#[cfg(feature = "kafka")]
#[test]
fn kafka_reads_and_writes_every_compression() {
    let broker = Broker::start("Kafka");
    let folder = Folder::new();
    folder.write("message", json!({"text": "a@example.org ".repeat(100)}).to_string());
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        folder.sh(&format!("kcat -P -b 127.0.0.1:{} -t transport -z {codec} message", broker.ports[0]));
    }
    folder.write_documents(0..1);
    folder.write_pipelines("Kafka", &format!("{}kafka.properties.compression.type: zstd", broker.keys()), COUNTING);
    folder.run("pipeline config.yml --until-idle").exits(0, "receiver: 5 documents");
}
