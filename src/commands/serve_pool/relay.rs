//! Passes calls to the server and results to the caller, until the caller has gone.

use std::time::Duration;

use anagrammer_client::pool::{Ledger, Purpose};
use anagrammer_proto::call::Value;
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::frame::Frame;
use anagrammer_proto::job::Member;
use anagrammer_proto::pool::{CallResult, FromCaller, Members, ToCaller};
use anagrammer_scheduler::CLOSING_TIME;
use anyhow::{Context, bail};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc::UnboundedReceiver;

use super::clerk::{Clerk, Task, Watch};
use super::frames;
use super::link::{Link, LinkEvent, Upstream};
use super::question::{self, Question};

const READ_BYTES: usize = 256 << 10;
/// How long a server that is away is waited for, to be told that calls are not wanted. It also finds out by itself.
const CANCELLING_TIME: Duration = Duration::from_secs(5);
/// The number of the relay's own last question, which no caller's can have.
const CLOSING: u64 = u64::MAX;

pub struct Relay {
    socket: UnixStream,
    /// What the caller has sent of its next frame.
    received: Vec<u8>,
    /// What it has yet to take.
    unsent: Vec<u8>,
    upstream: Upstream,
    link: Link,
    ledger: Ledger,
    clerk: Clerk,
    is_detached: bool,
    calls_made: u64,
    /// The number of the caller's question to close, once it has come.
    closing: Option<u64>,
}

impl Relay {
    pub fn new(socket: UnixStream, upstream: Upstream, clerk: Clerk, is_detached: bool) -> Relay {
        Relay {
            socket,
            received: Vec::new(),
            unsent: Vec::new(),
            link: upstream.connect(),
            upstream,
            ledger: Ledger::default(),
            clerk,
            is_detached,
            calls_made: 0,
            closing: None,
        }
    }

    pub async fn run(mut self, mut watches: UnboundedReceiver<Watch>) -> anyhow::Result<()> {
        let served = self.serve(&mut watches).await;
        if let Err(error) = &served {
            self.link = Link::Closed;
            frames::write_broken(&mut self.unsent, &format!("{error:#}"))?;
            _ = self.socket.write_all(&self.unsent).await;
        }
        let closed = self.close().await;
        tokio::task::spawn_blocking(move || self.clerk.finish()).await?;
        served.and(closed)
    }

    /// Returns when the caller has gone.
    async fn serve(&mut self, watches: &mut UnboundedReceiver<Watch>) -> anyhow::Result<()> {
        loop {
            if let Some(number) = self.closing.take() {
                let closed = self.close().await;
                question::reply(number, closed.map(|()| json!(null)));
            }
            self.flush();
            self.received.reserve(READ_BYTES);
            let (mut reader, writer) = self.socket.split();
            tokio::select! {
                read = reader.read_buf(&mut self.received) => match read {
                    Ok(1..) => self.on_received()?,
                    _ => return Ok(()),
                },
                _ = writer.writable(), if !self.unsent.is_empty() => {}
                event = self.link.next() => self.on_link_event(event?).map(drop)?,
                Some(watch) = watches.recv() => self.on_watch(watch),
                error = self.upstream.failure() => return Err(error),
            }
        }
    }

    /// Sends both sides what they can take at once.
    fn flush(&mut self) {
        if let Link::Open((requests, _)) = &self.link {
            std::iter::from_fn(|| self.ledger.poll()).for_each(|request| _ = requests.send(request));
        }
        if !self.unsent.is_empty() {
            match self.socket.try_write(&self.unsent) {
                Ok(count) => _ = self.unsent.drain(..count),
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                // The caller has gone, and reading will tell so.
                Err(_) => self.unsent.clear(),
            }
        }
    }

    fn on_received(&mut self) -> anyhow::Result<()> {
        let mut received = std::mem::take(&mut self.received);
        let mut rest = received.as_slice();
        while let Some(frame) = Frame::take(&mut rest) {
            match frame.kind {
                frames::CALL => {
                    let (member, item) = frames::read_call(frame, self.calls_made)?;
                    self.calls_made += 1;
                    self.ledger.call(member, item);
                }
                frames::QUESTION => self.on_question(frame.body)?,
                other => bail!("the caller sent a frame of the unknown kind {:?}", char::from(other)),
            }
        }
        received.drain(..received.len() - rest.len());
        self.received = received;
        Ok(())
    }

    fn on_question(&mut self, json: &[u8]) -> anyhow::Result<()> {
        let (number, _): (u64, serde::de::IgnoredAny) =
            serde_json::from_slice(json).context("a question is malformed")?;
        let question = match serde_json::from_slice::<(u64, Question)>(json) {
            Ok((_, question)) => question,
            Err(error) => {
                question::reply(number, Err(error.into()));
                return Ok(());
            }
        };
        match question {
            Question::Withdraw(members) => self.ask_server(number, FromCaller::Withdraw(members)),
            Question::Running(member) => self.ask_server(number, FromCaller::Running(member)),
            Question::Seal(jobs) => self.ask_server(number, FromCaller::Seal(jobs)),
            Question::Cancel(job) => self.ask_server(number, FromCaller::Cancel(vec![job])),
            Question::Forget(member) => self.ledger.ask(FromCaller::Forget(member), Purpose::Nothing),
            Question::Close => self.closing = Some(number),
            other => self.clerk.give(Task::Answer(number, other)),
        }
        Ok(())
    }

    fn ask_server(&mut self, number: u64, request: FromCaller) {
        if matches!(self.link, Link::Closed) {
            question::reply(number, Ok(json!([])));
        } else {
            self.ledger.ask(request, Purpose::Question(number));
        }
    }

    fn on_watch(&mut self, Watch { jobs, is_owner, number, reply }: Watch) {
        jobs.into_iter().for_each(|job| self.ledger.watch(job, is_owner));
        question::reply(number, Ok(reply));
    }

    /// Says whether the relay's own last question has been answered.
    fn on_link_event(&mut self, event: LinkEvent) -> anyhow::Result<bool> {
        match event {
            LinkEvent::Opened => self.ledger.on_reconnected(),
            LinkEvent::Broken if matches!(self.upstream, Upstream::Private(_)) => {
                bail!("the pool's scheduler has stopped")
            }
            LinkEvent::Broken => self.link = self.upstream.connect(),
            LinkEvent::Message(ToCaller::Answer(members)) => return self.on_answer(members),
            LinkEvent::Message(ToCaller::Refusal(reason)) => bail!(reason),
            LinkEvent::Message(ToCaller::Results(results)) => {
                results.iter().try_for_each(|result| self.on_result(result))?
            }
            LinkEvent::Message(ToCaller::Printed(member, channel, bytes)) if self.ledger.awaits(member) => {
                frames::write_printed(&mut self.unsent, member, channel, &bytes)?;
            }
            LinkEvent::Message(ToCaller::Ended(job, ending)) if self.ledger.on_ended(job) => {
                frames::write_ended(&mut self.unsent, job, &ending)?;
            }
            LinkEvent::Message(ToCaller::Waiting(job, reason)) => {
                tracing::warn!("The calls of job {job} are waiting for {reason}.")
            }
            LinkEvent::Message(ToCaller::Printed(..) | ToCaller::Ended(..)) => {}
        }
        Ok(false)
    }

    fn on_answer(&mut self, answer: Vec<Members>) -> anyhow::Result<bool> {
        match self.ledger.on_answer(&answer) {
            Purpose::Nothing => {}
            Purpose::Question(CLOSING) => return Ok(true),
            Purpose::Question(number) => _ = question::reply(number, Ok(json!(answer))),
            Purpose::Calls => {
                for (job, members) in answer {
                    members
                        .into_iter()
                        .try_for_each(|index| frames::write_refusal(&mut self.unsent, Member::new(job, index)))?;
                }
            }
        }
        Ok(false)
    }

    fn on_result(&mut self, result: &CallResult) -> std::io::Result<()> {
        if !self.ledger.on_result(result.member) {
            return Ok(());
        }
        let report = CommandResult::from_report(&result.report);
        if let Some(Value::Blob(blob)) = &report.returned {
            self.clerk.give(Task::Hold(result.member.job, blob.clone()));
        }
        frames::write_result(&mut self.unsent, result, &report)
    }

    /// Lets the pool's jobs end, and stops the calls that are left unless it is detached. Safe to repeat.
    async fn close(&mut self) -> anyhow::Result<()> {
        let mut told = Ok(());
        if !matches!(self.link, Link::Closed) {
            let jobs = self.ledger.own_jobs();
            let cancelled = if self.is_detached { Vec::new() } else { jobs.clone() };
            self.ledger.ask(FromCaller::Seal(jobs), Purpose::Nothing);
            self.ledger.ask(FromCaller::Cancel(cancelled), Purpose::Question(CLOSING));
            let patience = if self.is_detached { Duration::MAX } else { CANCELLING_TIME };
            told = tokio::time::timeout(patience, self.await_last_answer()).await.unwrap_or(Ok(()));
            self.link = Link::Closed;
        }
        if let Upstream::Private(server) = &mut self.upstream
            && let Some(server) = server.take()
        {
            server.close(CLOSING_TIME).await?;
        }
        told
    }

    async fn await_last_answer(&mut self) -> anyhow::Result<()> {
        loop {
            self.flush();
            let event = self.link.next().await?;
            if self.on_link_event(event)? {
                return Ok(());
            }
        }
    }
}
