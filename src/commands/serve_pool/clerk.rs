//! Answers the questions that take requests to the API or work on files, in order and on a thread of its own.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anagrammer_client::pool::Values;
use anagrammer_client::{Client, JobId, JobRequest};
use anagrammer_proto::call::{Value as CallValue, inline_bytes};
use anagrammer_transfer::files::hash_of;
use anagrammer_unix::os_text;
use anyhow::{Context, bail};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::question::{self, Question};
use crate::failure::Failure;
use crate::target::Target;

pub enum Task {
    Answer(u64, Question),
    /// The caller is being sent the hash of a result of this job.
    Hold(JobId, String),
}

/// What the clerk leaves to the relay: to watch these jobs, and then to give this reply.
pub struct Watch {
    pub jobs: Vec<JobId>,
    pub is_owner: bool,
    pub number: u64,
    pub reply: Value,
}

pub struct Clerk {
    tasks: mpsc::Sender<Task>,
    thread: JoinHandle<()>,
}

struct Desk<'a> {
    client: &'a Client,
    target: Target,
    /// For the files that the caller writes and fetches.
    folder: PathBuf,
    values: Values<'a>,
    to_relay: UnboundedSender<Watch>,
}

impl Clerk {
    /// It greets the caller first.
    pub fn start(
        client: Arc<Client>,
        target: Target,
        folder: PathBuf,
    ) -> std::io::Result<(Clerk, UnboundedReceiver<Watch>)> {
        let (tasks, inbox) = mpsc::channel();
        let (to_relay, watches) = unbounded_channel();
        let work = move || {
            let mut desk = Desk { client: &client, target, folder, values: Values::new(&client), to_relay };
            question::reply(question::GREETING, desk.greeting());
            inbox.into_iter().for_each(|task| desk.take(task));
            if desk.target.submit {
                desk.values.release_all();
            }
        };
        Ok((Clerk { tasks, thread: thread::Builder::new().spawn(work)? }, watches))
    }

    pub fn give(&self, task: Task) {
        _ = self.tasks.send(task);
    }

    /// Blocks until it has done all, and has released what the caller held.
    pub fn finish(self) {
        drop(self.tasks);
        _ = self.thread.join();
    }
}

impl Desk<'_> {
    fn greeting(&self) -> anyhow::Result<Value> {
        let has_master = self.client.server()?.master.is_some();
        let cpus: f64 = self.client.agents()?.iter().map(|agent| agent.cpus).sum();
        // A private server's own machine may have yet to join.
        let cpus = if self.target.is_this_machine() { self.target.capacity()?.amounts()[0] } else { cpus };
        Ok(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "folder": os_text::encode(&self.folder),
            "inline_bytes": inline_bytes(has_master),
            "cpus": cpus,
            "here": self.client.placement(&JobRequest::default())?.here,
        }))
    }

    fn take(&mut self, task: Task) {
        let (number, question) = match task {
            Task::Hold(job, blob) => return self.values.hold(job, &blob),
            Task::Answer(_, Question::Release(blob)) => return self.values.release(&blob),
            Task::Answer(number, question) => (number, question),
        };
        match self.answer(number, question) {
            Ok(None) => {}
            Ok(Some(value)) => _ = question::reply(number, Ok(value)),
            Err(error) => _ = question::reply(number, Err(error)),
        }
    }

    /// `None` if the relay is to reply.
    fn answer(&mut self, number: u64, question: Question) -> anyhow::Result<Option<Value>> {
        let watch = match question {
            Question::Keep { job, file } => return Ok(Some(self.keep(job, os_text::path(&file))?.into())),
            Question::Fetch(blob) => {
                let target = self.folder.join(format!("fetched-{number}"));
                let file = self.values.fetch(&blob, &target)?;
                return Ok(Some(json!([os_text::encode(&file), file == target])));
            }
            Question::Open { job, start } => {
                let id = self.open(*job, &start)?;
                Watch { jobs: vec![id], is_owner: true, number, reply: json!(id) }
            }
            Question::Collect(name) => {
                let jobs = self.client.detached_pool(&name)?;
                Watch { jobs: jobs.iter().map(|job| job.id).collect(), is_owner: false, number, reply: json!(jobs) }
            }
            _ => bail!("that is not the clerk's to answer"),
        };
        _ = self.to_relay.send(watch);
        Ok(None)
    }

    fn keep(&mut self, job: JobId, file: PathBuf) -> anyhow::Result<String> {
        let blob = hash_of(&file)?;
        let kept = self.values.keep(job, &file, &blob);
        fs::remove_file(file)?;
        Ok(kept.map(|()| blob)?)
    }

    /// The files of `start` are the caller's to remove.
    fn open(&mut self, mut job: JobRequest, start: &[String]) -> anyhow::Result<JobId> {
        if let Err(Failure::Input(error) | Failure::Run(error)) = self.target.check_fits(&job, 1) {
            return Err(error);
        }
        let files = Vec::from_iter(start.iter().map(|file| os_text::path(file)));
        let blobs = files.iter().map(|file| hash_of(file)).collect::<Result<Vec<_>, _>>()?;
        job.calls.get_or_insert_default().start.extend(blobs.iter().cloned().map(CallValue::Blob));
        job.open_ended = true;
        // So that it is safe to ask again.
        job.key = Some(format!("calls-{:032x}", rand::random::<u128>()));
        let id = self.client.retrying(|| self.client.submit(vec![job.clone()]))?.pop().context("no job was made")?;
        for (file, blob) in files.iter().zip(&blobs) {
            self.values.keep(id, file, blob)?;
        }
        Ok(id)
    }
}
