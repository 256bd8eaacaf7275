//! Gives an open-ended job its items as they come from a [`Feed`].

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io};

use anagrammer_proto::api::{ErrorCode, JobRequest, JobView, MoreItems, Text};
use anagrammer_proto::job::JobId;
use anagrammer_spec::items::Layout;
use anagrammer_spec::placeholders::Placeholders;

use crate::feed::{lay_out, read_whole_feed};
use crate::{Client, Entry, Error, Feed};

/// A list that has ended within this time of its first item is submitted whole, and so is checked before anything runs.
const FIRST_GATHERING: Duration = Duration::from_millis(25);
/// Later items wait this long for others, to share a request and a commit.
const GATHERING: Duration = Duration::from_millis(5);
const MAX_BATCH_ITEMS: usize = 10_000;
const MAX_BATCH_BYTES: usize = 8 << 20;
const BLOCKS_IN_MEMORY: usize = 2;
/// The source is read no further while this many batches wait at the server.
const BATCHES_AHEAD: usize = 4;
/// How often to look whether there is room again, or reason to stop.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// A server cancels a job whose client has gone, so a quiet one says this often that it is still there.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// Reads a [`Feed`] on a thread of its own, and hands what it gives to a job.
pub struct Feeder {
    entries: Receiver<anyhow::Result<Entry>>,
    /// The items that the server does not have yet, and how many it has.
    batch: Vec<Text>,
    sent: u32,
    /// The size of the latest entry, with its stdin.
    entry_bytes: usize,
    /// How the feed has ended, once it has.
    ending: Option<anyhow::Result<()>>,
}

/// The job that a [`Feeder`] feeds.
pub struct FedJob<'a> {
    /// The job's server.
    pub client: &'a Client,
    /// The job.
    pub id: JobId,
    /// Where that server looks for the members' stdin, if it is this process's own. Otherwise they are uploaded.
    pub stdin_folder: Option<PathBuf>,
    /// Whether to read on however many members wait, as the caller will not stay to see them run.
    pub reads_all: bool,
    /// Says when to give up. The job is then left as it is.
    pub is_stopped: &'a (dyn Fn() -> bool + Sync),
}

impl Feeder {
    /// Reads as much of the feed as the job needs before it can be submitted. If that is all of it, it becomes the job's
    /// list, and no feeder is needed. Otherwise the job is made open-ended.
    ///
    /// With `may_stream`, lines that do not follow the first at once are left for later. Blocks always are.
    pub fn prepare(feed: Option<Feed>, job: &mut JobRequest, may_stream: bool) -> anyhow::Result<Option<Feeder>> {
        let Some(feed) = feed else { return Ok(None) };
        if job.pipe {
            job.open_ended = true;
            return Feeder::start(feed, BLOCKS_IN_MEMORY).map(Some);
        }
        // Members' own files are looked for at submission.
        let placeholders = Placeholders::of_request(job);
        let has_own_files = job.inputs.iter().any(|input| placeholders.are_in(input));
        if !may_stream || has_own_files || !job.after_each.is_empty() {
            read_whole_feed(feed, job)?;
            return Ok(None);
        }
        let mut first = Feeder::start(feed, MAX_BATCH_ITEMS)?;
        first.gather(Duration::MAX, FIRST_GATHERING, |_, _| Ok(()))?;
        if let Some(ending) = first.ending {
            job.items = Some(first.batch);
            return ending.map(|()| None);
        }
        job.open_ended = true;
        // The server lays out only the items that come with the request.
        let layout = Layout::take_from(&mut job.clone()).map_err(anyhow::Error::msg)?;
        if layout.keeps_lines() {
            return Ok(Some(first));
        }
        // A batch waits for its lines, which the thread that sends must not.
        let lines = first.batch.into_iter().map(|Text(line)| Ok(line.into())).chain(first.entries);
        Feeder::start(lay_out(Box::new(lines), layout), MAX_BATCH_ITEMS).map(Some)
    }

    /// Starts the thread, which reads up to `ahead` entries. Nobody waits for it, as it may be stuck in a read for ever.
    fn start(feed: Feed, ahead: usize) -> anyhow::Result<Feeder> {
        let (sender, entries) = mpsc::sync_channel(ahead);
        std::thread::Builder::new().name("feed".into()).spawn(move || {
            for entry in feed {
                let has_failed = entry.is_err();
                if sender.send(entry).is_err() || has_failed {
                    return;
                }
            }
        })?;
        Ok(Feeder { entries, batch: Vec::new(), sent: 0, entry_bytes: 0, ending: None })
    }

    /// Gives the job all of the feed, unless it is stopped first.
    ///
    /// If the feed fails, the members that came before still run. The job is then cancelled, as its list is not whole.
    pub fn feed(mut self, job: &FedJob) -> Result<(), Error> {
        let fed = self.send_all(job);
        if fed.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::Conflict)) {
            // It has halted, been won or been cancelled, which its state will say.
            return Ok(());
        }
        if fed.is_err() {
            job.await_that(|view| job.reads_all || view.counts.queued + view.counts.running == 0)?;
            job.client.cancel(&job.id.to_string())?;
        }
        fed
    }

    fn send_all(&mut self, job: &FedJob) -> Result<(), Error> {
        let mut last_request = Instant::now();
        loop {
            let wait = if self.batch.is_empty() { CHECK_INTERVAL } else { Duration::ZERO };
            self.gather(wait, GATHERING, |index, stdin| job.keep_stdin(index, stdin))?;
            // The signal that stops this command may be what has ended the feed, so that end must not count.
            if (job.is_stopped)() {
                return Ok(());
            }
            if self.batch.is_empty() && self.ending.is_none() && last_request.elapsed() < HEARTBEAT_INTERVAL {
                continue;
            }
            let queued = self.send_batch(job)?;
            last_request = Instant::now();
            if let Some(ending) = self.ending.take() {
                return ending.map_err(Error::invalid);
            }
            let batch_items = (MAX_BATCH_BYTES / self.entry_bytes.max(1)).clamp(1, MAX_BATCH_ITEMS);
            let most_queued = (batch_items * BATCHES_AHEAD) as u32;
            if queued >= most_queued && !job.reads_all {
                job.await_that(|view| view.counts.queued < most_queued)?;
            }
        }
    }

    /// Waits for an entry for up to `wait`, and adds it to the batch with those that follow within `gathering`.
    fn gather(
        &mut self,
        mut wait: Duration,
        gathering: Duration,
        keep_stdin: impl Fn(u32, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut deadline = None;
        let mut bytes = 0;
        while self.ending.is_none() && self.batch.len() < MAX_BATCH_ITEMS && bytes < MAX_BATCH_BYTES {
            match self.entries.recv_timeout(wait) {
                Ok(Ok(Entry { item, stdin })) => {
                    if let Some(stdin) = &stdin {
                        keep_stdin(self.sent + self.batch.len() as u32, stdin)?;
                    }
                    self.entry_bytes = item.len() + stdin.map_or(0, |stdin| stdin.len());
                    bytes += self.entry_bytes;
                    self.batch.push(Text(item));
                }
                Ok(Err(error)) => self.ending = Some(Err(error)),
                Err(RecvTimeoutError::Disconnected) => self.ending = Some(Ok(())),
                Err(RecvTimeoutError::Timeout) => break,
            }
            let now = Instant::now();
            let Some(left) = deadline.get_or_insert(now + gathering).checked_duration_since(now) else { break };
            wait = left;
        }
        Ok(())
    }

    /// Sends the batch, in parts if its queue has a backlog limit. Gives how many of the job's members now wait.
    fn send_batch(&mut self, job: &FedJob) -> Result<u32, Error> {
        let mut count = self.batch.len();
        while !(job.is_stopped)() {
            let last = count == self.batch.len() && matches!(self.ending, Some(Ok(())));
            let more = MoreItems { first: self.sent, items: self.batch[..count].to_vec(), last };
            match job.client.append(job.id, &more) {
                Err(error) if error.code() == Some(ErrorCode::QueueFull) => {
                    count = count.div_ceil(2);
                    job.client.await_job(job.id, CHECK_INTERVAL)?;
                }
                view => {
                    let queued = view?.counts.queued;
                    self.sent += count as u32;
                    self.batch.drain(..count);
                    if self.batch.is_empty() {
                        return Ok(queued);
                    }
                    count = self.batch.len().min(count * 2);
                }
            }
        }
        Ok(0)
    }
}

impl FedJob<'_> {
    fn keep_stdin(&self, index: u32, stdin: &[u8]) -> Result<(), Error> {
        let Some(folder) = &self.stdin_folder else {
            let path = format!("/jobs/{}/stdin/{index}", self.id);
            return self.client.retrying(|| Ok(self.client.rest().request("PUT", &path, stdin).map(drop)?));
        };
        // It needs no sync, as a run that is resumed after a crash reads its stdin anew.
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(index.to_string()), stdin));
        written
            .map_err(|error| io::Error::other(format!("cannot keep a block in {}: {error}", folder.display())).into())
    }

    /// Also returns if the job is over, or the feeder is stopped.
    fn await_that(&self, holds: impl Fn(&JobView) -> bool) -> Result<(), Error> {
        loop {
            let view = self.client.await_job(self.id, CHECK_INTERVAL)?.job;
            if holds(&view) || view.state.is_over() || (self.is_stopped)() {
                return Ok(());
            }
        }
    }
}

impl Client {
    /// Gives an open-ended job more items, also across a restart of the server.
    pub fn append(&self, id: JobId, more: &MoreItems) -> Result<JobView, Error> {
        self.retrying(|| Ok(self.rest().send("POST", &format!("/jobs/{id}/items"), more)?))
    }
}
