//! ActiveMQ, over STOMP: persistent text messages, sent in transactions and acknowledged by the batch.
//!
//! Only ActiveMQ Classic can browse a queue. Other brokers, Artemis among them, take a browser for a consumer. So we
//! browse only where a trial has shown it to work, and no subscription of ours acknowledges by itself.

use std::cell::OnceCell;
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
/// Where we cannot browse, a queue is empty once it has sent nothing for this long.
const QUIET: Duration = Duration::from_secs(1);
/// Artemis counts what it sends ahead in bytes.
const USUAL_MESSAGE_BYTES: usize = 2048;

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
        Ok(Box::new(ActiveMq {
            address: Address::read(params, "activemq", 61613)?,
            uses_tls,
            login,
            can_browse: OnceCell::new(),
        }))
    },
};

struct ActiveMq {
    address: Address,
    uses_tls: bool,
    login: [String; 2],
    can_browse: OnceCell<bool>,
}

struct Line {
    stomp: Stomp,
    queue: String,
    window: usize,
    is_classic: bool,
    can_browse: bool,
    is_subscribed: bool,
    /// Messages that came while we waited for something else.
    early: VecDeque<Frame>,
    last_received: Option<String>,
    browses: u64,
}

impl ActiveMq {
    /// Gives the connection, and the broker's greeting.
    fn log_in(&self) -> anyhow::Result<(Stomp, Frame)> {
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
        let greeting = if has_spoken { stomp.read(CONNECT_TIMEOUT)? } else { None };
        let greeting = greeting.filter(|frame| frame.command == "CONNECTED").context("it does not answer in STOMP")?;
        Ok((stomp, greeting))
    }

    /// Browses for no message at all. The connection is its own, so whatever a broker sends anyway goes back.
    fn try_browsing(&self, queue: &str) -> anyhow::Result<bool> {
        let (mut stomp, _) = self.log_in()?;
        stomp.queue("SUBSCRIBE", &[&browser("trial", queue)[..], &[("selector", "1 = 0")]].concat(), b"");
        stomp.flush()?;
        // A user who may only send is refused.
        let reply = stomp.read(CONNECT_TIMEOUT).ok().flatten();
        Ok(reply.is_some_and(|frame| frame.header("browser") == Some("end")))
    }
}

fn browser<'a>(id: &'a str, queue: &'a str) -> [(&'static str, &'a str); 4] {
    [("id", id), ("destination", queue), ("browser", "true"), ("ack", "client")]
}

impl Broker for ActiveMq {
    fn address(&self) -> Option<&Address> {
        Some(&self.address)
    }

    fn connect(&self, topic: &str, window: usize, _: Option<Arc<Link>>) -> anyhow::Result<Box<dyn Connection>> {
        let (stomp, greeting) = self.log_in()?;
        let queue = format!("/queue/{}", escaped(topic));
        let is_classic = greeting.header("server").is_some_and(|name| name.starts_with("ActiveMQ/"));
        let can_browse = match self.can_browse.get() {
            Some(known) => *known,
            None => is_classic && self.try_browsing(&queue)?,
        };
        _ = self.can_browse.set(can_browse);
        Ok(Box::new(Line {
            stomp,
            queue,
            window,
            is_classic,
            can_browse,
            is_subscribed: false,
            early: VecDeque::new(),
            last_received: None,
            browses: 0,
        }))
    }
}

impl Line {
    /// Each broker has its own header for how much it sends ahead, and ignores the others.
    fn subscribe(&mut self) -> anyhow::Result<()> {
        if std::mem::replace(&mut self.is_subscribed, true) {
            return Ok(());
        }
        let ahead = (2 * self.window).to_string();
        let bytes_ahead = (2 * self.window * USUAL_MESSAGE_BYTES).to_string();
        let headers = [
            ("id", "work"),
            ("destination", &self.queue),
            ("ack", "client"),
            ("subscription-type", "ANYCAST"),
            ("activemq.prefetchSize", &ahead),
            ("prefetch-count", &ahead),
            ("consumer-window-size", &bytes_ahead),
        ];
        self.stomp.queue("SUBSCRIBE", &headers, b"");
        Ok(self.stomp.flush()?)
    }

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
        let mut headers = vec![("destination", self.queue.as_str()), ("persistent", "true"), ("transaction", "batch")];
        // Without this, Artemis makes a topic, which drops what nobody listens for.
        headers.extend((!self.is_classic).then_some(("destination-type", "ANYCAST")));
        for message in messages {
            self.stomp.queue("SEND", &headers, &message.json);
        }
        self.stomp.queue("COMMIT", &[("transaction", "batch"), ("receipt", "sent")], b"");
        self.await_receipt(Duration::from_secs(24 * 3600))
    }

    fn receive(&mut self, wait: Duration) -> anyhow::Result<Vec<Message>> {
        self.subscribe()?;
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

    /// One acknowledgement stands for all before it. In a transaction they cost Classic one sync together.
    fn acknowledge(&mut self) -> anyhow::Result<()> {
        let Some(id) = self.last_received.take() else { return Ok(()) };
        if self.is_classic {
            self.stomp.queue("BEGIN", &[("transaction", "done")], b"");
            self.stomp.queue("ACK", &[("id", &id), ("transaction", "done")], b"");
            self.stomp.queue("COMMIT", &[("transaction", "done"), ("receipt", "done")], b"");
        } else {
            self.stomp.queue("ACK", &[("id", &id), ("receipt", "done")], b"");
        }
        self.await_receipt(REPLY_TIMEOUT)
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        if !self.can_browse {
            self.stomp.beat()?;
            return Ok(None);
        }
        self.browses += 1;
        let id = self.browses.to_string();
        let mut count = 0;
        self.stomp.queue("SUBSCRIBE", &browser(&id, &self.queue), b"");
        while count < BROWSED {
            match self.reply(REPLY_TIMEOUT)? {
                frame if frame.header("subscription") != Some(&id) => {}
                frame if frame.header("browser") == Some("end") => break,
                _ => count += 1,
            }
        }
        self.stomp.queue("UNSUBSCRIBE", &[("id", &id)], b"");
        self.stomp.flush()?;
        Ok(Some(count))
    }

    fn is_quiet(&mut self) -> anyhow::Result<bool> {
        self.subscribe()?;
        // Once this is confirmed the broker has seen the subscription, however busy it is.
        self.stomp.queue("BEGIN", &[("transaction", "look")], b"");
        self.stomp.queue("ABORT", &[("transaction", "look"), ("receipt", "look")], b"");
        self.await_receipt(REPLY_TIMEOUT)?;
        Ok(self.early.is_empty() && !self.stomp.await_frame(QUIET)?)
    }
}
