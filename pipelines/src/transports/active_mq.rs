//! ActiveMQ, over STOMP: persistent text messages, sent in transactions and acknowledged by the batch.
//!
//! Only ActiveMQ Classic can browse a queue. Other brokers, Artemis among them, take a browser for a consumer. So we
//! browse only where a trial has shown it to work, and no subscription of ours acknowledges by itself.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::broker::{Address, Broker, CONNECT_TIMEOUT, Connection, REPLY_TIMEOUT};
use super::stomp::{Frame, Stomp, escaped};
use crate::calls::Message;
use crate::config::Params;

pub const KEYS: &[&str] =
    &["activemq.protocol", "activemq.host", "activemq.port", "activemq.brokerargs", "activemq.user", "activemq.pass"];
/// STOMP cannot ask for a queue's length, so we browse it. The broker shows at most this many by default.
const BROWSED: u64 = 400;
/// Where we cannot browse, a queue is empty once it has sent nothing for this long.
const QUIET: Duration = Duration::from_secs(1);
/// Artemis counts what it sends ahead in bytes.
const USUAL_MESSAGE_BYTES: usize = 2048;

struct Settings {
    address: Address,
    uses_tls: bool,
    user: String,
    password: String,
    /// What the trial has shown, once there has been one.
    can_browse: Cell<Option<bool>>,
}

struct StompQueue {
    stomp: Stomp,
    destination: String,
    is_classic: bool,
    can_browse: bool,
    is_subscribed: bool,
    /// Messages that came while we waited for something else.
    early: VecDeque<Frame>,
    last_received: Option<String>,
    /// How often it has browsed. Each time needs an id of its own.
    browses: u64,
}

pub fn broker(params: &Params) -> anyhow::Result<Broker> {
    let uses_tls = match params.text_or("activemq.protocol", "tcp")?.to_lowercase().as_str() {
        "tcp" | "stomp" => false,
        "ssl" | "stomp+ssl" => true,
        other => bail!("activemq.protocol must be tcp or ssl, not \"{other}\""),
    };
    let has_arguments = params.text("activemq.brokerargs")?.is_some();
    ensure!(!has_arguments, "activemq.brokerargs are for OpenWire, and mean nothing over STOMP");
    let user = params.text_or("activemq.user", "")?;
    let password = params.text_or("activemq.pass", "")?;
    let breaks_frame = format!("{user}{password}").contains(['\r', '\n', '\0']);
    ensure!(!breaks_frame, "activemq.user and activemq.pass must each be one line");
    let capacity: u64 = params.number("capacity")?.unwrap_or(0);
    ensure!(capacity <= BROWSED, "capacity can be {BROWSED} at most, as STOMP shows no more of a queue");
    let address = Address::read(params, "activemq", 61613)?;
    let settings = Settings { address: address.clone(), uses_tls, user, password, can_browse: Cell::new(None) };
    Ok(Broker { has_fixed_window: true, ..Broker::new(address, move |topic, _| settings.connect(topic)) })
}

impl Settings {
    fn connect(&self, topic: &str) -> anyhow::Result<StompQueue> {
        let (stomp, greeting) = self.log_in()?;
        let destination = format!("/queue/{}", escaped(topic));
        let is_classic = greeting.header("server").is_some_and(|name| name.starts_with("ActiveMQ/"));
        let can_browse = match self.can_browse.get() {
            Some(known) => known,
            None => is_classic && self.try_browsing(&destination)?,
        };
        self.can_browse.set(Some(can_browse));
        Ok(StompQueue {
            stomp,
            destination,
            is_classic,
            can_browse,
            is_subscribed: false,
            early: VecDeque::new(),
            last_received: None,
            browses: 0,
        })
    }

    /// Gives the connection, and the broker's greeting.
    fn log_in(&self) -> anyhow::Result<(Stomp, Frame)> {
        let mut stomp = Stomp::open(&self.address, self.uses_tls)?;
        let mut headers = vec![("accept-version", "1.2"), ("host", &self.address.host)];
        headers.extend([("login", &*self.user), ("passcode", &self.password)]);
        headers.retain(|(_, value)| !value.is_empty());
        stomp.queue("CONNECT", &headers, b"");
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

impl StompQueue {
    /// Each broker has its own header for how much it sends ahead, and ignores the others.
    fn subscribe(&mut self, window: usize) -> anyhow::Result<()> {
        if std::mem::replace(&mut self.is_subscribed, true) {
            return Ok(());
        }
        let ahead = (2 * window).to_string();
        let bytes_ahead = (2 * window * USUAL_MESSAGE_BYTES).to_string();
        let headers = [
            ("id", "work"),
            ("destination", &self.destination),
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

impl Connection for StompQueue {
    /// The broker syncs its disk once for a transaction, and otherwise once for each message. When it is full it
    /// holds senders back, for as long as it takes.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>> {
        self.stomp.queue("BEGIN", &[("transaction", "batch")], b"");
        let mut headers =
            vec![("destination", self.destination.as_str()), ("persistent", "true"), ("transaction", "batch")];
        // Without this, Artemis makes a topic, which drops what nobody listens for.
        headers.extend((!self.is_classic).then_some(("destination-type", "ANYCAST")));
        for message in messages {
            self.stomp.queue("SEND", &headers, &message.json);
        }
        self.stomp.queue("COMMIT", &[("transaction", "batch"), ("receipt", "sent")], b"");
        self.await_receipt(Duration::from_secs(24 * 3600))?;
        Ok(Vec::new())
    }

    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        self.subscribe(window)?;
        let mut messages = Vec::new();
        while messages.len() < window {
            let wait = if messages.is_empty() { wait } else { Duration::ZERO };
            let next = if self.early.is_empty() { self.stomp.read(wait)? } else { self.early.pop_front() };
            let Some(frame) = next else { break };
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
        self.stomp.queue("SUBSCRIBE", &browser(&id, &self.destination), b"");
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

    fn is_quiet(&mut self, window: usize) -> anyhow::Result<bool> {
        self.subscribe(window)?;
        // Once this is confirmed the broker has seen the subscription, however busy it is.
        self.stomp.queue("BEGIN", &[("transaction", "look")], b"");
        self.stomp.queue("ABORT", &[("transaction", "look"), ("receipt", "look")], b"");
        self.await_receipt(REPLY_TIMEOUT)?;
        Ok(self.early.is_empty() && !self.stomp.await_frame(QUIET)?)
    }
}
