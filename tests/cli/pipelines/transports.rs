//! What must hold on every transport.

use serde_json::Value;

use crate::support::{Broker, Folder, Running, await_that, free_port};

const COUNTING: &str = "annotators: [regex.Email]\nconsumers: [EntityCount]";
const MANY: usize = 10_000;

macro_rules! on_transports {
    ($($module:ident: $name:literal),*) => {$(
        #[test]
        fn $module() {
            // One broker serves all the checks, as starting one takes longer than they do.
            let mut broker = ($name != "Memory").then(|| Broker::start($name));
            let keys = |topic| broker.as_ref().map(Broker::keys).unwrap_or_default() + &format!("topic: {topic}");
            documents_arrive_once_and_whole($name, &keys("whole"));
            a_failing_document_is_set_aside($name, &keys("failing"));
            a_killed_receiver_loses_nothing($name, &keys("killed"));
            // The mock keeps nothing on disk, and comes back on another port.
            broker.as_mut().filter(|_| $name != "Kafka").map(a_restarted_broker_loses_nothing);
        }
    )*};
}

on_transports!(memory: "Memory", redis: "Redis", rabbitmq: "RabbitMQ", activemq: "ActiveMQ");
#[cfg(feature = "kafka")]
on_transports!(kafka: "Kafka");

fn documents_arrive_once_and_whole(transport: &str, keys: &str) {
    let folder = Folder::new();
    folder.write_documents(1..700);
    folder.write_settled("files/é 😀.txt", format!("😀 \"é\"\n{} é@example.org", "x".repeat(300_000)));
    folder.write_pipelines(transport, keys, "annotators: [regex.Email]\nconsumers: [print.Entities, EntityCount]");
    let ran = folder.run("pipeline config.yml --until-idle").exits(0, "receiver: 700 documents");
    assert_eq!((folder.counted().len(), folder.distinct()), (700, 700));
    assert!(ran.out.contains("Value: user699@example.org\n") && ran.out.contains("Span: 300008 -> 300021\n"));
}

fn a_failing_document_is_set_aside(transport: &str, keys: &str) {
    let folder = Folder::new();
    folder.write_documents(0..20);
    folder.write_pipelines(
        transport,
        keys,
        "annotators: [{class: Program, command: [sed, -u, /user7@/Q3]}]\nconsumers: [EntityCount]",
    );
    folder.run("pipeline config.yml --until-idle").exits(1, "0 skipped, 1 dead-lettered");
    assert_eq!(folder.distinct(), 19);
    let letter = if transport == "Memory" {
        folder.read("receiver.dead.jsonl")
    } else {
        folder.write_pipelines(transport, &format!("{keys}.dead"), "consumers: [json.Documents]");
        folder.run("pipeline processor.yml --until-idle").exits(0, "1 document");
        folder.sh("cat jsonOutput/*")
    };
    let letter: Value = serde_json::from_str(&letter).unwrap();
    assert!(
        letter["text"].to_string().contains("user7@")
            && letter["deadLetter"]["error"].to_string().contains("exit status: 3"),
        "{letter}"
    );
}

/// Its receivers stop at one document until the file `go` exists, and note their process.
fn start_many(transport: &str, keys: &str) -> (Folder, Running) {
    let folder = Folder::new();
    folder.write_documents(0..MANY);
    folder.write("gate.py", "import os, sys, time\nfor line in sys.stdin:\n    if 'user4000@' in line:\n        print(os.getppid(), file=open('stuck', 'w'), flush=True)\n        while not os.path.exists('go'): time.sleep(0.01)\n    print(line, end='')\n");
    folder.write_pipelines(
        transport,
        keys,
        "annotators: [{class: Program, command: [python3, gate.py]}]\nconsumers: [EntityCount]",
    );
    let running = folder.start("pipeline config.yml --until-idle");
    folder.await_file("stuck");
    (folder, running)
}

fn a_killed_receiver_loses_nothing(transport: &str, keys: &str) {
    let (folder, running) = start_many(transport, keys);
    folder.sh("kill -9 $(cat stuck)");
    folder.await_death("stuck");
    folder.write("go", "");
    running.finish().ok();
    assert_eq!(folder.distinct(), MANY);
}

fn a_restarted_broker_loses_nothing(broker: &mut Broker) {
    let (folder, running) = start_many(broker.name, &broker.keys());
    broker.restart();
    folder.write("go", "");
    running.finish().ok();
    assert_eq!(folder.distinct(), MANY);
}

#[test]
fn a_baleen_can_sit_at_either_end() {
    let folder = Folder::new();
    let broker = Broker::start("Redis");
    let theirs = r#"{"text":"😀 a@example.org \ud83d","da":{"sourceUri":"s","timestamp":1,"odd":[]},"big":123456789012345678901234567890,
        "annotations":[{"class":"org.x.Thing","begin":0,"end":2,"internalId":41,"_referent":40,"ratio":1.10},{"class":"uk.gov.dstl.baleen.types.common.Person"}]}"#;
    folder.write("theirs", theirs);
    let redis = |command: &str| folder.sh(&format!("redis-cli -p {} {command}", broker.ports[0]));
    redis("-x lpush transport <theirs");
    redis("lpush transport nonsense");
    let stages = "collectionreader: {class: RedisTransportReceiver, blacklist: Entity}\nannotators: [regex.Email]\nconsumers: [{class: RedisTransportSender, topic: next}]";
    folder.write("relay.yml", broker.keys() + stages);
    folder.run("pipeline relay.yml --until-idle").exits(1, "1 dead-lettered");
    let ours = redis("rpop next");
    assert!(
        ["123456789012345678901234567890", r#""_referent":40,"ratio":1.10"#, r#""odd":[]"#]
            .iter()
            .all(|kept| ours.contains(kept))
            && !ours.contains("Person"),
        "{ours}"
    );
    let email = &serde_json::from_str::<Value>(&ours.replace(r"\ud83d", "")).unwrap()["annotations"][1];
    assert!(
        email["begin"] == 3 && email["end"] == 16 && email["internalId"] == 42 && email["subType"] == "email",
        "{email}"
    );
    assert!(redis("rpop transport.dead").contains("nonsense"));
}

#[test]
fn a_sender_waits_while_the_queue_is_full() {
    let folder = Folder::new();
    let broker = Broker::start("Redis");
    folder.write_documents(0..500);
    folder.write_pipelines("Redis", &broker.keys(), COUNTING);
    let mut sender = folder.start("pipeline reader.yml --until-idle");
    sender.await_line("the queue transport is full");
    assert_eq!(folder.sh(&format!("redis-cli -p {} llen transport", broker.ports[0])), "100\n");
    let _receiver = folder.start("pipeline processor.yml");
    sender.finish().ok();
    await_that("all are counted", || folder.distinct() == 500);
}

/// A proxy adds the TLS, so this tests our side of it.
#[test]
fn logins_and_tls_work_and_wrong_ones_are_named() {
    let folder = Folder::new();
    folder.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE");
    folder.write_documents(0..5);
    for (name, secure) in [
        ("Redis", "tls: true, pass: '007'"),
        ("RabbitMQ", "https: true, user: guest, pass: guest"),
        ("ActiveMQ", "protocol: ssl"),
    ] {
        let broker = Broker::start(name);
        let port = free_port();
        let listen = format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,verify=0,cert=cert.pem,key=key.pem");
        let mut proxy = Running::start(
            std::process::Command::new("socat")
                .args(["-d", "-d", "-lf", "/dev/stderr", &listen, &format!("TCP:127.0.0.1:{}", broker.ports[0])])
                .current_dir(folder.path("")),
        );
        proxy.await_line("listening");
        let run = |keys: String| {
            folder.write_pipelines(name, &format!("{}: {{{keys}}}", name.to_lowercase()), COUNTING);
            Running::start(
                folder.command("pipeline config.yml --until-idle").env("SSL_CERT_FILE", folder.path("cert.pem")),
            )
            .finish()
        };
        match name {
            "Redis" => {
                folder.sh(&format!("redis-cli -p {} config set requirepass 007", broker.ports[0]));
                run(format!("port: {}, pass: 7", broker.ports[0])).exits(1, "WRONGPASS")
            }
            "RabbitMQ" => run(format!("port: {}, pass: wrong", broker.ports[0])).exits(1, "ACCESS"),
            _ => run(format!("port: {}", broker.ports[1])).exits(1, "OpenWire"),
        };
        run(format!("port: {port}, {}", secure.replace('\'', ""))).exits(0, "receiver: 5 documents");
        folder.run("pipeline config.yml --until-idle").exits(1, "ertificate");
    }
}
