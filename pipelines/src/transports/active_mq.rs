//! ActiveMQ, over STOMP: persistent text messages, sent in transactions and acknowledged by the batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::stomp::{Frame, Stomp, escaped};
use super::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT};
use crate::calls::Message;
use crate::config::Class;
use crate::copy::Link;

/// STOMP cannot ask for a queue's length, so we browse it. The broker shows at most this many by default.
const BROWSED: u64 = 400;

pub const CLASS: Class<Box<dyn Broker>> = Class {
    name: "ActiveMQ",
    keys: &[
        "activemq.protocol",
        "activemq.host",
        "activemq.port",
        "activemq.brokerargs",
        "activemq.user",
        "activemq.pass",
    ],
    build: |params| {
        let uses_tls = match params.text_or("activemq.protocol", "tcp")?.to_lowercase().as_str() {
            "tcp" | "stomp" => false,
            "ssl" | "stomp+ssl" => true,
            other => bail!("activemq.protocol must be tcp or ssl, not \"{other}\""),
        };
        ensure!(
            params.text("activemq.brokerargs")?.is_none(),
            "activemq.brokerargs are for OpenWire, and mean nothing over STOMP"
        );
        let login = [params.text_or("activemq.user", "")?, params.text_or("activemq.pass", "")?];
        ensure!(!login.concat().contains(['\r', '\n', '\0']), "activemq.user and activemq.pass must each be one line");
        ensure!(
            params.number("capacity")?.is_none_or(|most: u64| most <= BROWSED),
            "capacity can be {BROWSED} at most, as STOMP shows no more of a queue"
        );
        Ok(Box::new(ActiveMq { address: Address::read(params, "activemq", 61613)?, uses_tls, login }))
    },
};

struct ActiveMq {
    address: Address,
    uses_tls: bool,
    login: [String; 2],
}

struct Line {
    stomp: Stomp,
    queue: String,
    window: usize,
    is_subscribed: bool,
    /// Messages that came while we waited for something else.
    early: VecDeque<Frame>,
    last_received: Option<String>,
    browses: u64,
}

impl Broker for ActiveMq {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    fn connect(&self, topic: &str, window: usize, _: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        let mut stomp = Stomp::open(&self.address, self.uses_tls)?;
        let login = [("login", self.login[0].as_str()), ("passcode", &self.login[1])]
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        stomp.queue(
            "CONNECT",
            &Vec::from_iter([("accept-version", "1.2"), ("host", self.address.host.as_str())].into_iter().chain(login)),
            b"",
        );
        stomp.flush()?;
        let has_spoken =
            stomp.await_frame(CONNECT_TIMEOUT).context("it does not answer in STOMP; is this its OpenWire port?")?;
        ensure!(
            has_spoken && stomp.read(CONNECT_TIMEOUT)?.is_some_and(|frame| frame.command == "CONNECTED"),
            "it does not answer in STOMP"
        );
        let queue = format!("/queue/{}", escaped(topic));
        Ok(Box::new(Line {
            stomp,
            queue,
            window,
            is_subscribed: false,
            early: VecDeque::new(),
            last_received: None,
            browses: 0,
        }))
    }
}

impl Line {
    /// The next frame that is not one of the queue's messages for us.
    fn reply(&mut self, wait: Duration) -> anyhow::Result<Frame> {
        self.stomp.flush()?;
        loop {
            match self.stomp.read(wait)?.context("the broker does not answer")? {
                frame if frame.header("subscription") == Some("work") => self.early.push_back(frame),
                frame => return Ok(frame),
            }
        }
    }

    fn await_receipt(&mut self, wait: Duration) -> anyhow::Result<()> {
        while self.reply(wait)?.command != "RECEIPT" {}
        Ok(())
    }
}

impl Connection for Line {
    /// The broker syncs its disk once for a transaction, and otherwise once for each message. When it is full it
    /// holds senders back, for as long as it takes.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        self.stomp.queue("BEGIN", &[("transaction", "batch")], b"");
        for message in messages {
            self.stomp.queue(
                "SEND",
                &[("destination", &self.queue), ("persistent", "true"), ("transaction", "batch")],
                &message.json,
            );
        }
        self.stomp.queue("COMMIT", &[("transaction", "batch"), ("receipt", "sent")], b"");
        self.await_receipt(Duration::from_secs(24 * 3600))
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        if !std::mem::replace(&mut self.is_subscribed, true) {
            let ahead = (2 * self.window).to_string();
            self.stomp.queue(
                "SUBSCRIBE",
                &[("id", "work"), ("destination", &self.queue), ("ack", "client"), ("activemq.prefetchSize", &ahead)],
                b"",
            );
            self.stomp.flush()?;
        }
        let mut messages = Vec::new();
        while messages.len() < self.window {
            let wait = if messages.is_empty() { wait } else { Duration::ZERO };
            let Some(frame) = self.early.pop_front().map_or_else(|| self.stomp.read(wait), |frame| Ok(Some(frame)))?
            else {
                break;
            };
            if frame.header("subscription") == Some("work") {
                self.last_received = frame.header("ack").map(String::from);
                messages.push(Message::new(frame.body));
            }
        }
        Ok(messages)
    }

    /// One acknowledgement stands for all before it. In a transaction they cost one sync together.
    fn acknowledge(&mut self) -> anyhow::Result<()> {
        let Some(id) = self.last_received.take() else { return Ok(()) };
        self.stomp.queue("BEGIN", &[("transaction", "done")], b"");
        self.stomp.queue("ACK", &[("id", &id), ("transaction", "done")], b"");
        self.stomp.queue("COMMIT", &[("transaction", "done"), ("receipt", "done")], b"");
        self.await_receipt(REPLY_TIMEOUT)
    }

    fn depth(&mut self) -> anyhow::Result<u64> {
        self.browses += 1;
        let (id, mut count) = (self.browses.to_string(), 0);
        self.stomp.queue("SUBSCRIBE", &[("id", &id), ("destination", &self.queue), ("browser", "true")], b"");
        while count < BROWSED {
            match self.reply(REPLY_TIMEOUT)? {
                frame if frame.header("subscription") != Some(&id) => {}
                frame if frame.header("browser") == Some("end") => break,
                _ => count += 1,
            }
        }
        self.stomp.queue("UNSUBSCRIBE", &[("id", &id)], b"");
        self.stomp.flush()?;
        Ok(count)
    }
}
