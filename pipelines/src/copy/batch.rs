//! Puts a batch of messages through the annotators and consumers. Nothing leaves the process here.

use anagrammer_proto::time::Time;
use anagrammer_spec::kind::Unavailable;
use anagrammer_unix::say;
use anyhow::{Context, anyhow, ensure};
use serde_json::json;

use super::Link;
use crate::annotators::Annotator;
use crate::calls::{Call, Finished, Message, Output, Ticket, key_of};
use crate::consumers::{Consumer, Destination, file_stem};
use crate::document::Document;
use crate::transports::Endpoint;

const ATTEMPTS: u32 = 3;

pub struct Stages<'a> {
    pub name: &'a str,
    pub receiver: Option<&'a Endpoint>,
    pub annotators: Vec<(&'static str, Box<dyn Annotator>)>,
    pub consumers: &'a [Box<dyn Consumer>],
    pub senders: &'a [Endpoint],
    /// Whether stdout is the hub's.
    pub hub_prints: bool,
    /// After a crash, the hub is told of this many more documents one by one.
    pub wariness: u32,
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
    pub fn process(&mut self, messages: &[Message], hub: &Link) -> anyhow::Result<Batch> {
        let mut batch = Batch { outgoing: vec![Vec::new(); self.senders.len()], ..Batch::default() };
        for message in messages {
            let victims: u32 = if self.wariness > 0 {
                hub.insist(|| hub.call(&Call::Begin(Some(key_of(&[&message.json])))))?
            } else {
                0
            };
            let outcome = if victims < ATTEMPTS {
                self.attempt_often(message, &mut batch, hub)
            } else {
                Err(anyhow!("{victims} copies have died on it"))
            };
            let outputs = match outcome {
                Ok(outputs) => outputs,
                Err(error) if error.is::<Unavailable>() || hub.check_not_stopped().is_err() => return Err(error),
                Err(error) => self.give_up(message, &format!("{error:#}"), &mut batch)?,
            };
            batch.finished.push(Finished { ticket: message.ticket, outputs });
        }
        if self.wariness > 0 {
            hub.insist(|| hub.call::<u32>(&Call::Begin(None)))?;
            self.wariness = self.wariness.saturating_sub(messages.len() as u32);
        }
        Ok(batch)
    }

    fn attempt_often(&mut self, message: &Message, batch: &mut Batch, hub: &Link) -> anyhow::Result<Vec<Output>> {
        // Being stopped ends an annotator's program too, which is not the document's fault.
        (1..ATTEMPTS).fold(self.attempt(message, batch), |outcome, _| {
            outcome.or_else(|_| hub.check_not_stopped().and_then(|()| self.attempt(message, batch)))
        })
    }

    /// Adds to the batch only if all goes well.
    fn attempt(&mut self, message: &Message, batch: &mut Batch) -> anyhow::Result<Vec<Output>> {
        let mut document = Document::parse(&message.json)?;
        document.annotations.retain(|annotation| self.receiver.is_none_or(|receiver| receiver.passes(annotation)));
        self.annotators
            .iter_mut()
            .try_for_each(|(name, annotator)| annotator.annotate(&mut document).context(*name))?;
        let outgoing = self.senders.iter().enumerate().map(|(at, sender)| {
            let json = document.to_json(|annotation| sender.passes(annotation));
            let most = sender.broker.max_message_bytes();
            ensure!(json.len() <= most, "it has {} bytes, and the queue {} takes {most}", json.len(), sender.topic);
            let key = key_of(&[&message.ticket.key.to_le_bytes(), &at.to_le_bytes(), self.name.as_bytes()]);
            Ok(Message { json, ticket: Ticket { key, ..message.ticket } })
        });
        let outgoing = outgoing.collect::<anyhow::Result<Vec<_>>>()?;
        batch.outgoing.iter_mut().zip(outgoing).for_each(|(queue, message)| queue.push(message));
        let mut outputs = Vec::new();
        for (at, consumer) in self.consumers.iter().enumerate() {
            match (consumer.destination(), consumer.render(&document)) {
                (_, text) if text.is_empty() => {}
                (Destination::Stdout, text) if !self.hub_prints => batch.printed += &text,
                (Destination::Files(..), text) => {
                    outputs.push(Output { consumer: Some(at), name: file_stem(&document), text })
                }
                (_, text) => outputs.push(Output { consumer: Some(at), name: String::new(), text }),
            }
        }
        Ok(outputs)
    }

    /// A dead letter is the document with one more field, so it can be sent again as it is.
    fn give_up(&self, message: &Message, error: &str, batch: &mut Batch) -> anyhow::Result<Vec<Output>> {
        let note = json!({"error": error, "pipeline": self.name, "attempts": ATTEMPTS, "time": Time::now().rfc3339()});
        let parsed = Document::parse(&message.json);
        let source = parsed.as_ref().map_or("a message".into(), |document| document.source.clone());
        let wrapped = |_| Document::parse(&Document::json_of(&String::from_utf8_lossy(&message.json), ""));
        let mut document = parsed.or_else(wrapped)?;
        let cause = format!("{source}: {error}");
        say!("Gave up on {cause}.");
        document.set("deadLetter", &note);
        let json = document.to_json(|_| true);
        batch.failures += 1;
        if self.receiver.is_some_and(|receiver| {
            receiver.broker.address().is_some() && json.len() <= receiver.broker.max_message_bytes()
        }) {
            batch.dead_letters.push(Message::new(json));
            return Ok(Vec::new());
        }
        Ok(vec![Output {
            consumer: None,
            name: cause,
            text: String::from_utf8_lossy(&json).replace(['\r', '\n'], " ") + "\n",
        }])
    }
}
