//! The hub's part of one pipeline: answers its copies' calls.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::api::PipelineView;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use parking_lot::Mutex;

use super::Notify;
use super::crashes::Crashes;
use super::folders::{Folders, Skipped};
use super::group::Group;
use super::ledger::Ledger;
use super::outputs::{Outputs, unwritable};
use super::tally::Tally;
use crate::calls::{self, Call, Counts, Finished, Message, Orders, Report, Welcome};
use crate::pipeline::Reader;
use crate::{Pipeline, Spec};

const SLOW_START: Duration = Duration::from_secs(5);
const OFFER_WAIT: Duration = Duration::from_millis(500);
const FOLDER_WAIT: Duration = Duration::from_millis(100);

pub struct Desk {
    id: JobId,
    opened: Instant,
    until_idle: bool,
    is_persistent: bool,
    state_folder: PathBuf,
    pub group: Arc<Group>,
    folders: Option<Folders>,
    memory_topic: Option<String>,
    outputs: Outputs,
    ledger: Mutex<Ledger>,
    tally: Mutex<Tally>,
    crashes: Mutex<Crashes>,
    notify: Notify,
}

impl Pipeline {
    /// Checks its folders and makes its outputs, on this machine.
    pub fn prepare(&self, spec: &Spec) -> anyhow::Result<()> {
        if let Reader::Folders(reader) = &self.reader {
            reader.check()?;
        }
        self.outputs(spec).prepare()
    }

    fn outputs(&self, spec: &Spec) -> Outputs {
        let name = format!("{}.dead.jsonl", spec.name.replace('/', "_"));
        Outputs {
            destinations: self.consumers.iter().map(|consumer| consumer.destination()).collect(),
            dead_letters: spec.folder().join(os_text::path(&name)),
            umask: spec.umask.unwrap_or(0),
        }
    }
}

impl Desk {
    pub fn open(
        id: JobId,
        spec: &Spec,
        members: u32,
        state_folder: PathBuf,
        group: Arc<Group>,
        is_persistent: bool,
        notify: Notify,
    ) -> anyhow::Result<Desk> {
        let pipeline = spec.build_without_annotators()?;
        let outputs = pipeline.outputs(spec);
        let memory_topic = pipeline.memory_topics().0.map(String::from);

        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&state_folder)?;
        let ledger = if is_persistent { Ledger::open(&state_folder)? } else { Ledger::default() };
        let mut tally = Tally::load(&state_folder).unwrap_or_default();
        tally.catch_up(members, ledger.entries());
        let state = state_folder.ancestors().nth(2).map(PathBuf::from);
        group.outputs.lock().extend(outputs.paths().into_iter().chain(state));
        group.state.lock().receivers.extend(memory_topic.clone().map(|topic| (id, topic)));
        let folders = if let Reader::Folders(reader) = pipeline.reader {
            Some(Folders::new(reader, group.outputs.clone()))
        } else {
            None
        };
        Ok(Desk {
            id,
            opened: Instant::now(),
            until_idle: spec.until_idle,
            is_persistent,
            group,
            folders,
            memory_topic,
            outputs,
            ledger: ledger.into(),
            tally: tally.into(),
            state_folder,
            notify,
            crashes: Mutex::default(),
        })
    }

    pub fn answer(&self, member: Member, call: Call, is_paused: bool) -> anyhow::Result<Vec<u8>> {
        Ok(match call {
            Call::Hello => postcard::to_stdvec(&Welcome {
                place: calls::place(),
                prints: !self.is_persistent,
                has_begun: self.tally.lock().has_begun,
                follows_crash: self.crashes.lock().greet(member),
            }),
            Call::Begin(document) => postcard::to_stdvec(&self.crashes.lock().begin(member, document)),
            Call::Report(report) => postcard::to_stdvec(&self.hear(member, report)),
            Call::Take { topic: None, wait_millis, .. } if is_paused => {
                std::thread::sleep(Duration::from_millis(wait_millis));
                postcard::to_stdvec(&Vec::<Message>::new())
            }
            Call::Take { topic: None, most, wait_millis } => {
                postcard::to_stdvec(&self.take_files(member, most, Duration::from_millis(wait_millis))?)
            }
            Call::Take { topic: Some(topic), most, wait_millis } => {
                postcard::to_stdvec(&self.take(member, topic, most, Duration::from_millis(wait_millis)))
            }
            Call::Depth { topic: None } => postcard::to_stdvec(&self.folders.as_ref().map_or(0, Folders::depth)),
            Call::Depth { topic: Some(topic) } => {
                postcard::to_stdvec(&(self.group.state.lock().topics.entry(topic).or_default().unfinished() as u64))
            }
            Call::Offer { topic, messages } => postcard::to_stdvec(&self.offer(member, topic, messages)?),
            Call::Commit(finished) => postcard::to_stdvec(&self.commit(&finished)?),
        }?)
    }

    /// Whether its documents come from folders or from memory. Then each passes through [`Self::commit`], and is
    /// counted there.
    fn is_source(&self) -> bool {
        self.folders.is_some() || self.memory_topic.is_some()
    }

    fn hear(&self, member: Member, report: Report) -> Orders {
        let Report { session, counts, .. } = report;
        let orders = self.group.state.lock().hear(member, report, self.until_idle);
        self.folders.iter().for_each(|folders| folders.shelf.lock().hear_from(member));
        let mut tally = self.tally.lock();
        let news = if self.is_source() { Counts::default() } else { tally.news(member.index, session, counts) };
        tally.count(news);
        let has_just_begun = std::mem::replace(&mut tally.has_begun, orders.may_work) != orders.may_work;
        if has_just_begun || news.dead_letters > 0 || tally.is_due(news.documents == 0) {
            tally.save_or_postpone(&self.state_folder);
        }
        orders
    }

    pub fn save_totals(&self) {
        self.tally.lock().save_or_postpone(&self.state_folder);
    }

    fn takers(&self) -> usize {
        self.group.state.lock().rosters.get(&self.id).map_or(1, |roster| roster.len())
    }

    fn take_files(&self, member: Member, most: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        let Some(folders) = &self.folders else { return Ok(Vec::new()) };
        loop {
            let (messages, skipped) = folders.take(member, most, self.takers(), &self.ledger);
            for Skipped { key, version, why } in skipped {
                self.ledger.lock().add(&[version]);
                folders.shelf.lock().remove(key);
                (self.notify)(&why);
                let mut tally = self.tally.lock();
                tally.skipped += 1;
                tally.count_ledger_entries(1);
                tally.save_or_postpone(&self.state_folder);
            }
            if !messages.is_empty() {
                return Ok(messages);
            }
            if !folders.shelf.lock().has_waiting() {
                std::thread::sleep(wait.min(FOLDER_WAIT));
                return Ok(messages);
            }
        }
    }

    fn take(&self, member: Member, topic: String, most: usize, wait: Duration) -> Vec<Arc<Message>> {
        let takers = self.takers();
        let deadline = Instant::now() + wait;
        let mut state = self.group.state.lock();
        loop {
            let taken = state.topics.entry(topic.clone()).or_default().take(member, most, takers);
            if !taken.is_empty() || self.group.changed.wait_until(&mut state, deadline).timed_out() {
                return taken.into_iter().map(|(_, message)| message).collect();
            }
        }
    }

    fn offer(&self, member: Member, topic: String, messages: Option<Vec<Message>>) -> anyhow::Result<bool> {
        let mut state = self.group.state.lock();
        let deadline = Instant::now() + OFFER_WAIT;
        ensure!(
            state.receivers.values().any(|read| *read == topic),
            "no pipeline receives from the memory queue {topic}"
        );
        if let Some(messages) = messages {
            state.offered.insert(member, messages.iter().map(|message| message.ticket.key).collect());
            let shelf = state.topics.entry(topic.clone()).or_default();
            messages.into_iter().for_each(|message| shelf.add(message.ticket.key, message.into()));
            self.group.changed.notify_all();
        }
        ensure!(state.offered.contains_key(&member), "the server has restarted");
        let is_waiting = |state: &mut super::group::State| {
            state.topics.get(&topic).is_some_and(|shelf| state.offered[&member].iter().rev().any(|key| shelf.has(*key)))
        };
        Ok(!self.group.changed.wait_while_until(&mut state, is_waiting, deadline).timed_out())
    }

    fn commit(&self, finished: &[Finished]) -> anyhow::Result<()> {
        let written = self.outputs.write(finished, &self.ledger)?;
        if self.is_source() {
            self.count(&written);
        }
        // A lasting server's copies have said so in their own logs.
        for letter in written
            .iter()
            .flat_map(|one| &one.outputs)
            .filter(|output| output.consumer.is_none() && !self.is_persistent)
        {
            (self.notify)(&format!("{} It is in {}.", letter.name, self.outputs.dead_letters.display()));
        }
        let keys = finished.iter().map(|one| one.ticket.key);
        if let Some(folders) = &self.folders {
            let mut shelf = folders.shelf.lock();
            keys.for_each(|key| shelf.remove(key));
        } else if let Some(topic) = &self.memory_topic {
            self.group
                .state
                .lock()
                .topics
                .get_mut(topic)
                .into_iter()
                .for_each(|shelf| keys.clone().for_each(|key| shelf.remove(key)));
            self.group.changed.notify_all();
        }
        Ok(())
    }

    fn count(&self, written: &[&Finished]) {
        let is_dead = |one: &&&Finished| one.outputs.iter().any(|output| output.consumer.is_none());
        let dead_letters = written.iter().filter(is_dead).count() as u64;
        let mut tally = self.tally.lock();
        tally.count(Counts { documents: written.len() as u64 - dead_letters, dead_letters });
        tally.count_ledger_entries(written.iter().filter(|one| one.ticket.is_repeatable).count());
        if dead_letters > 0 {
            tally.save_or_postpone(&self.state_folder);
        }
    }

    /// Notes that the job has so many members. If only `copies` are to stay, it gives those that it drops.
    pub fn set_roster(&self, members: u32, copies: Option<u32>) -> anyhow::Result<Vec<u32>> {
        let mut state = self.group.state.lock();
        let mut tally = self.tally.lock();
        let mut surplus = Vec::new();
        if let Some(copies) = copies {
            surplus = state.surplus(self.id, (0..members).filter(|index| !tally.dropped.contains(index)), copies);
            tally.dropped.extend(&surplus);
            tally.has_begun = true;
            if let Err(error) = tally.save(&self.state_folder) {
                surplus.iter().for_each(|index| _ = tally.dropped.remove(index));
                return Err(error).with_context(unwritable(&self.state_folder));
            }
        }
        state.rosters.insert(self.id, (0..members).filter(|index| !tally.dropped.contains(index)).collect());
        state.has_begun |= tally.has_begun;
        Ok(surplus)
    }

    pub fn view(&self) -> PipelineView {
        let state = self.group.state.lock();
        let tally = self.tally.lock();
        let waiting = (!state.has_begun && self.opened.elapsed() > SLOW_START)
            .then(|| format!("it waits for all {} copies to start", state.quorum));
        PipelineView {
            copies: state.rosters.get(&self.id).map_or(0, |roster| roster.len() as u32),
            documents_per_second: tally.per_second(),
            queue_depth: state.live(self.id).max_by_key(|(_, heard)| *heard).and_then(|(report, _)| report.depth),
            trouble: state
                .live(self.id)
                .find_map(|(report, _)| report.trouble.clone())
                .or(waiting)
                .or(self.folders.as_ref().and_then(Folders::trouble)),
            ..super::totals(&tally)
        }
    }
}
