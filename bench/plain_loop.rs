//! What a pipeline is measured against: one thread sends a folder's files and another finds the addresses in them,
//! each with one round trip to the broker for each message, and with no acknowledgements, as in Baleen.
//!
//! usage: plain_loop redis|rabbitmq|activemq PORT FOLDER

#![allow(clippy::restriction, reason = "a benchmark may panic")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::Result;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use serde_json::{Value, json};

const QUEUE: &str = "plain";

trait Queue {
    fn send(&mut self, message: &str) -> Result<()>;
    fn receive(&mut self) -> Result<Vec<u8>>;
}

impl Queue for redis::Connection {
    fn send(&mut self, message: &str) -> Result<()> {
        Ok(redis::cmd("LPUSH").arg(QUEUE).arg(message).exec(self)?)
    }

    fn receive(&mut self) -> Result<Vec<u8>> {
        Ok(redis::cmd("BRPOP").arg(QUEUE).arg(0).query::<(String, Vec<u8>)>(self)?.1)
    }
}

struct Rabbit {
    channel: lapin::Channel,
    _connection: lapin::Connection,
    runtime: tokio::runtime::Runtime,
}

impl Queue for Rabbit {
    fn send(&mut self, message: &str) -> Result<()> {
        let publish = self.channel.basic_publish(
            "".into(),
            QUEUE.into(),
            Default::default(),
            message.as_bytes(),
            Default::default(),
        );
        Ok(self.runtime.block_on(publish).map(drop)?)
    }

    fn receive(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(got) =
                self.runtime.block_on(self.channel.basic_get(QUEUE.into(), BasicGetOptions { no_ack: true }))?
            {
                return Ok(got.delivery.data);
            }
        }
    }
}

struct Stomp(BufReader<TcpStream>, bool);

impl Stomp {
    fn exchange(&mut self, frame: &str) -> Result<Vec<u8>> {
        self.0.get_mut().write_all(frame.as_bytes())?;
        let mut reply = Vec::new();
        self.0.read_until(0, &mut reply)?;
        let body = reply.windows(2).position(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
        Ok(reply[body..reply.len() - 1].to_vec())
    }
}

impl Queue for Stomp {
    /// JMS waits for the broker to store each message.
    fn send(&mut self, message: &str) -> Result<()> {
        self.exchange(&format!("SEND\ndestination:/queue/{QUEUE}\npersistent:true\nreceipt:1\n\n{message}\0")).map(drop)
    }

    fn receive(&mut self) -> Result<Vec<u8>> {
        let subscribe = format!("SUBSCRIBE\nid:1\ndestination:/queue/{QUEUE}\n\n\0");
        let is_subscribed = std::mem::replace(&mut self.1, true);
        self.exchange(if is_subscribed { "" } else { &subscribe })
    }
}

fn connect(broker: &str, port: &str) -> Result<Box<dyn Queue>> {
    Ok(match broker {
        "redis" => Box::new(redis::Client::open(format!("redis://127.0.0.1:{port}"))?.get_connection()?),
        "rabbitmq" => {
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            let connection = runtime
                .block_on(lapin::Connection::connect(&format!("amqp://127.0.0.1:{port}"), Default::default()))?;
            let channel = runtime.block_on(connection.create_channel())?;
            runtime.block_on(channel.queue_declare(
                QUEUE.into(),
                QueueDeclareOptions::durable(),
                Default::default(),
            ))?;
            Box::new(Rabbit { channel, _connection: connection, runtime })
        }
        _ => {
            let mut stomp = Stomp(BufReader::new(TcpStream::connect(format!("127.0.0.1:{port}"))?), false);
            stomp.0.get_ref().set_nodelay(true)?;
            stomp.exchange("CONNECT\naccept-version:1.2\nhost:localhost\n\n\0")?;
            Box::new(stomp)
        }
    })
}

fn main() -> Result<()> {
    let [_, broker, port, folder] = &Vec::from_iter(std::env::args())[..] else {
        anyhow::bail!("see the top of plain_loop.rs")
    };
    let files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let address = regex::Regex::new(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}")?;
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut queue = connect(broker, port)?;
            let document = |file| {
                Ok::<_, anyhow::Error>(
                    json!({"text": std::fs::read_to_string(file)?, "da": {"sourceUri": file}, "annotations": []}),
                )
            };
            files.iter().try_for_each(|file| queue.send(&document(file)?.to_string()))
        });
        let mut queue = connect(broker, port)?;
        let mut out = std::io::BufWriter::new(std::io::stdout());
        for _ in &files {
            let document: Value = serde_json::from_slice(&queue.receive()?)?;
            address
                .find_iter(document["text"].as_str().unwrap_or_default())
                .try_for_each(|found| writeln!(out, "{}", found.as_str()))?;
        }
        sender.join().expect("sending does not panic")
    })
}
