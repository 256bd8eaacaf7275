//! A copy's end of a queue, in a broker or in the hub. It connects again for as long as it takes.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::calls::{Call, Message};
use crate::transports::{Broker, Connection, Endpoint, Role};

/// Between looks at a queue that is at its capacity.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Before messages that a queue has refused are sent again.
const REFUSAL_PAUSE: Duration = Duration::from_millis(50);
/// A queue that is full for this long is worth mentioning.
const STALL: Duration = Duration::from_secs(5);

pub struct Queue<'a> {
    link: &'a Link,
    /// `None` if the hub keeps the queue.
    broker: Option<&'a Broker>,
    /// `None` for the pipeline's folders.
    topic: Option<String>,
    role: Role,
    capacity: Option<u64>,
    connection: Option<Box<dyn Connection + 'a>>,
}

impl<'a> Queue<'a> {
    /// Without an endpoint, it is the queue of the pipeline's files.
    pub fn new(link: &'a Link, endpoint: Option<&'a Endpoint>, role: Role) -> Queue<'a> {
        Queue {
            link,
            broker: endpoint.and_then(|endpoint| endpoint.broker.as_ref()),
            topic: endpoint.map(|endpoint| endpoint.topic.clone()),
            role,
            capacity: endpoint.and_then(|endpoint| endpoint.capacity),
            connection: None,
        }
    }

    pub fn of_dead_letters(link: &'a Link, receiver: &'a Endpoint) -> Queue<'a> {
        let topic = Some(format!("{}.dead", receiver.topic));
        Queue { topic, capacity: None, ..Queue::new(link, Some(receiver), Role::Relay) }
    }

    pub fn is_in_hub(&self) -> bool {
        self.broker.is_none()
    }

    /// Connects if need be, and makes the call once.
    pub fn attempt<T>(&mut self, call: impl FnOnce(&mut dyn Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let mut connection = match (self.connection.take(), self.broker.zip(self.topic.as_ref())) {
            (Some(connection), _) => connection,
            (None, Some((broker, topic))) => broker.connect(topic, self.role)?,
            (None, None) => Box::new(HubQueue { link: self.link, topic: self.topic.clone() }),
        };
        *self.link.broker_asked.lock() = self.broker.map(|_| Instant::now());
        let answer = call(&mut *connection);
        *self.link.broker_asked.lock() = None;
        let answer = answer?;
        self.connection = Some(connection);
        Ok(answer)
    }

    /// Makes the call until it works, or the copy is told to stop.
    pub fn retry<T>(&mut self, mut call: impl FnMut(&mut dyn Connection) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.link.retry(|| self.attempt(&mut call))
    }

    pub fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        self.retry(|connection| connection.depth())
    }

    /// To be called between batches, when the window has changed.
    pub fn adopt_new_window(&mut self) {
        if self.broker.is_some_and(|broker| broker.has_fixed_window) {
            self.connection = None;
        }
    }

    /// Returns once the queue has all the messages.
    pub fn send(&mut self, mut messages: &[Message]) -> anyhow::Result<()> {
        while !messages.is_empty() {
            let (some, rest) = messages.split_at(self.await_room()?.min(messages.len()));
            self.send_until_taken(some)?;
            messages = rest;
        }
        Ok(())
    }

    fn send_until_taken(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let link = self.link;
        let topic = self.topic.clone().unwrap_or_default();
        let mut unsent = Cow::Borrowed(messages);
        self.retry(|connection| {
            loop {
                let refused = connection.send(&unsent)?;
                if refused.is_empty() {
                    return Ok(());
                }
                if refused.len() == unsent.len() {
                    link.report_trouble(format!("the queue {topic} refuses messages; is it full?"));
                }
                unsent = Cow::Owned(refused);
                link.check_still_wanted()?;
                std::thread::sleep(REFUSAL_PAUSE);
            }
        })
    }

    /// Gives how many messages may be sent now, which is at least one.
    fn await_room(&mut self) -> anyhow::Result<usize> {
        let Some(capacity) = self.capacity else { return Ok(usize::MAX) };
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let room = capacity.saturating_sub(self.depth()?.unwrap_or(0));
            if room > 0 {
                return Ok(room as usize);
            }
            if began.elapsed() > STALL {
                let topic = self.topic.as_deref().unwrap_or_default();
                let mut report = self.link.report.lock();
                report.depth = Some(capacity);
                report.trouble = Some(format!("the queue {topic} is full, and waits for a receiver"));
            }
            self.link.check_still_wanted()?;
            std::thread::sleep(pause);
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }
}

/// A memory queue, or without a topic the pipeline's files.
struct HubQueue<'a> {
    link: &'a Link,
    topic: Option<String>,
}

impl Connection for HubQueue<'_> {
    /// Nothing in memory survives a crash, so this returns only once the receivers have finished the messages.
    fn send(&mut self, messages: &[Message]) -> anyhow::Result<Vec<Message>> {
        let topic = self.topic.clone().unwrap_or_default();
        let mut messages = Some(messages.to_vec());
        while !self.link.call(&Call::Offer { topic: topic.clone(), messages: messages.take() })? {
            self.link.check_still_wanted()?;
        }
        Ok(Vec::new())
    }

    fn receive(&mut self, window: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        self.link.call(&Call::Take { topic: self.topic.clone(), limit: window, wait_millis: wait.as_millis() as u64 })
    }

    /// Committing their output to the hub has done that.
    fn acknowledge(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn depth(&mut self) -> anyhow::Result<Option<u64>> {
        self.link.call(&Call::Depth { topic: self.topic.clone() }).map(Some)
    }
}
