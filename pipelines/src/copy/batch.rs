//! Puts a batch of messages through the annotators and consumers. Nothing is sent or written here.

use anagrammer_proto::time::Time;
use anagrammer_spec::kind::Unavailable;
use anagrammer_unix::say;
use anyhow::{Context, ensure};
use serde_json::json;

use super::link::Link;
use crate::annotators::Annotator;
use crate::calls::{Call, Finished, Message, Output, Ticket, key_of};
use crate::consumers::{Consumer, Destination, file_stem};
use crate::document::Document;
use crate::transports::Endpoint;

/// A document is given up after so many failures, or when so many copies have died on it.
const ATTEMPTS: u32 = 3;

pub struct Stages<'a> {
    pub link: &'a Link,
    /// The pipeline's name.
    pub name: &'a str,
    pub receiver: Option<&'a Endpoint>,
    pub annotators: &'a mut [(&'static str, Box<dyn Annotator>)],
    pub consumers: &'a [Consumer],
    pub senders: &'a [Endpoint],
    /// Whether stdout is the hub's.
    pub hub_prints: bool,
    /// How many more documents to announce to the hub, so that it can tell which one kills its copy.
    pub to_announce: u32,
}

#[derive(Default)]
pub struct Batch {
    pub finished: Vec<Finished>,
    pub printed: String,
    /// For each sender.
    pub outgoing: Vec<Vec<Message>>,
    /// Those for the receiver's broker. The others are outputs, for the hub to keep.
    pub dead_letters: Vec<Message>,
    pub failures: u64,
}

impl Stages<'_> {
    pub fn process(&mut self, messages: &[Message]) -> anyhow::Result<Batch> {
        let mut batch = Batch { outgoing: vec![Vec::new(); self.senders.len()], ..Batch::default() };
        for message in messages {
            let crashes = self.announce(Some(message))?;
            let outputs = match self.attempt_often(message, crashes, &mut batch) {
                Ok(outputs) => outputs,
                Err(error) if error.is::<Unavailable>() || self.link.check_not_stopped().is_err() => return Err(error),
                Err(error) => self.give_up(message, &format!("{error:#}"), &mut batch)?,
            };
            batch.finished.push(Finished { ticket: message.ticket, outputs });
        }
        self.announce(None)?;
        self.to_announce = self.to_announce.saturating_sub(messages.len() as u32);
        Ok(batch)
    }

    /// Gives how many copies have died on the message.
    fn announce(&self, message: Option<&Message>) -> anyhow::Result<u32> {
        if self.to_announce == 0 {
            return Ok(0);
        }
        self.link.call_until_answered(&Call::Begin(message.map(|message| key_of(&[&message.json]))))
    }

    fn attempt_often(&mut self, message: &Message, crashes: u32, batch: &mut Batch) -> anyhow::Result<Vec<Output>> {
        ensure!(crashes < ATTEMPTS, "{crashes} copies have died on it");
        for _ in 1..ATTEMPTS {
            if let Ok(outputs) = self.attempt(message, batch) {
                return Ok(outputs);
            }
            // Being stopped ends an annotator's program too, which is not the document's fault.
            self.link.check_not_stopped()?;
        }
        self.attempt(message, batch)
    }

    /// Adds to the batch only if all goes well.
    fn attempt(&mut self, message: &Message, batch: &mut Batch) -> anyhow::Result<Vec<Output>> {
        let mut document = Document::parse(&message.json)?;
        document.annotations.retain(|annotation| self.receiver.is_none_or(|receiver| receiver.passes(annotation)));
        for (name, annotator) in self.annotators.iter_mut() {
            annotator.annotate(&mut document).context(*name)?;
        }
        let mut outgoing = Vec::new();
        for (at, sender) in self.senders.iter().enumerate() {
            let json = document.to_json(|annotation| sender.passes(annotation));
            let most = sender.max_message_bytes();
            ensure!(json.len() <= most, "it has {} bytes, and the queue {} takes {most}", json.len(), sender.topic);
            let key = key_of(&[&message.ticket.key.to_le_bytes(), &at.to_le_bytes(), self.name.as_bytes()]);
            outgoing.push(Message { json, ticket: Ticket { key, ..message.ticket } });
        }
        batch.outgoing.iter_mut().zip(outgoing).for_each(|(queue, message)| queue.push(message));
        let mut outputs = Vec::new();
        for (at, Consumer { destination, render }) in self.consumers.iter().enumerate() {
            let text = render(&document);
            match destination {
                _ if text.is_empty() => {}
                Destination::Stdout if !self.hub_prints => batch.printed += &text,
                Destination::Files { .. } => {
                    outputs.push(Output { consumer: Some(at), name: file_stem(&document), text })
                }
                _ => outputs.push(Output { consumer: Some(at), name: String::new(), text }),
            }
        }
        Ok(outputs)
    }

    /// A dead letter is the document with one more field, so it can be sent again as it is.
    fn give_up(&self, message: &Message, error: &str, batch: &mut Batch) -> anyhow::Result<Vec<Output>> {
        let parsed = Document::parse(&message.json);
        let cause = format!("{}: {error}", parsed.as_ref().map_or("a message", |document| &document.source));
        say!("Gave up on {cause}.");
        // A message that is no document becomes the text of one.
        let wrapped = |_| Document::parse(&Document::json_of(&String::from_utf8_lossy(&message.json), ""));
        let mut document = parsed.or_else(wrapped)?;
        let note = json!({"error": error, "pipeline": self.name, "attempts": ATTEMPTS, "time": Time::now().rfc3339()});
        document.set("deadLetter", &note);
        let json = document.to_json(|_| true);
        batch.failures += 1;
        let broker = self.receiver.and_then(|receiver| receiver.broker.as_ref());
        if broker.is_some_and(|broker| json.len() <= broker.max_message_bytes) {
            batch.dead_letters.push(Message::new(json));
            return Ok(Vec::new());
        }
        let text = String::from_utf8_lossy(&json).replace(['\r', '\n'], " ") + "\n";
        Ok(vec![Output { consumer: None, name: cause, text }])
    }
}
