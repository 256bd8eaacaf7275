//! The pipelines of one configuration: they start together, fall idle together, and share memory queues.
//!
//! Empty queues do not show that the work is done, as a copy may be about to send a batch on. So the group has a counter,
//! `activity`, which rises whenever a copy reports progress. A copy that finds no work reports the value that it saw
//! before it looked. Once every copy has reported the current value, no document can be under way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anagrammer_proto::job::{JobId, Member};
use anyhow::ensure;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::work_queue::WorkQueue;
use crate::calls::{Instructions, Message, Report};

/// How long a sender's call waits for the receivers, before the sender has to ask again.
const OFFER_WAIT: Duration = Duration::from_millis(500);

/// Hubs find each other here, by their group's name.
static GROUPS: Mutex<BTreeMap<String, Weak<Group>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Group {
    pub state: Mutex<State>,
    /// Notified whenever a memory queue has changed.
    changed: Condvar,
    /// Where the group's output goes. Its folder readers leave these paths out.
    pub outputs: Arc<Mutex<Vec<PathBuf>>>,
}

#[derive(Default)]
pub struct State {
    /// The memory queues, by topic.
    pub queues: HashMap<String, WorkQueue<Arc<Message>>>,
    /// The topic of the memory queue that each job reads, if any.
    pub receivers: BTreeMap<JobId, String>,
    /// The keys of the messages that each sender waits for.
    offered: HashMap<Member, Vec<u128>>,
    /// The copies that should be at work, each with its latest report.
    pub copies: BTreeMap<Member, Option<Report>>,
    /// How many copies must have reported before any starts.
    pub quorum: usize,
    pub has_begun: bool,
    is_over: bool,
    /// See [`Instructions::activity`].
    activity: u64,
}

impl Group {
    /// The group of this name. It lasts for as long as a hub is in it.
    pub fn join(name: String) -> Arc<Group> {
        let mut groups = GROUPS.lock();
        groups.retain(|_, group| group.strong_count() > 0);
        let group = groups.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        groups.insert(name, Arc::downgrade(&group));
        group
    }

    /// Gives a copy its next batch from a memory queue. It is empty if nothing comes within `wait`.
    pub fn take(&self, taker: Member, topic: &str, limit: usize, wait: Duration) -> Vec<Arc<Message>> {
        let deadline = Instant::now() + wait;
        let mut state = self.state.lock();
        let copy_count = state.copies_of(taker.job).count();
        loop {
            let taken = state.queue(topic).take(taker, limit, copy_count);
            if !taken.is_empty() || self.changed.wait_until(&mut state, deadline).timed_out() {
                return taken.into_iter().map(|(_, message)| message).collect();
            }
        }
    }

    /// Adds the messages, if there are any, and waits a while. Says whether all that this copy last added are finished.
    pub fn offer(&self, sender: Member, topic: &str, messages: Option<Vec<Message>>) -> anyhow::Result<bool> {
        let mut state = self.state.lock();
        let has_receiver = state.receivers.values().any(|read| read == topic);
        ensure!(has_receiver, "no pipeline receives from the memory queue {topic}");
        if let Some(messages) = messages {
            state.offered.insert(sender, messages.iter().map(|message| message.ticket.key).collect());
            let queue = state.queue(topic);
            messages.into_iter().for_each(|message| queue.add(message.ticket.key, message.into()));
            self.changed.notify_all();
        }
        ensure!(state.offered.contains_key(&sender), "the server has restarted");
        let is_unfinished = |state: &mut State| {
            let mut keys = state.offered[&sender].iter().rev();
            state.queues.get(topic).is_some_and(|queue| keys.any(|key| queue.contains(*key)))
        };
        Ok(!self.changed.wait_while_for(&mut state, is_unfinished, OFFER_WAIT).timed_out())
    }

    /// Takes finished messages out of a memory queue, and wakes their senders.
    pub fn finish(&self, topic: &str, keys: impl Iterator<Item = u128>) {
        let mut state = self.state.lock();
        let queue = state.queue(topic);
        keys.for_each(|key| queue.remove(key));
        self.changed.notify_all();
    }
}

impl State {
    pub fn queue(&mut self, topic: &str) -> &mut WorkQueue<Arc<Message>> {
        self.queues.entry(topic.into()).or_default()
    }

    /// The latest report, if any, of each of a job's copies.
    pub fn copies_of(&self, job: JobId) -> impl Iterator<Item = Option<&Report>> {
        self.copies.range(Member::new(job, 0)..=Member::new(job, u32::MAX)).map(|(_, report)| report.as_ref())
    }

    pub fn set_copies(&mut self, job: JobId, indexes: BTreeSet<u32>) {
        self.copies.retain(|copy, _| copy.job != job || indexes.contains(&copy.index));
        for index in indexes {
            self.copies.entry(Member::new(job, index)).or_default();
        }
    }

    /// Takes a copy's report, and gives its instructions.
    pub fn take_report(&mut self, copy: Member, mut report: Report, ends_when_idle: bool) -> Instructions {
        // A copy that was scaled away may be sending its last batch on, so its reports count as activity.
        let Some(latest) = self.copies.get_mut(&copy) else {
            self.activity += 1;
            return Instructions { may_work: self.has_begun, must_end: true, activity: self.activity };
        };
        let known = latest.as_ref().filter(|latest| latest.session == report.session).map(|latest| latest.counts);
        report.counts = report.counts.max(known.unwrap_or_default());
        if known != Some(report.counts) {
            self.activity += 1;
        }
        *latest = Some(report);
        self.has_begun = self.has_begun || self.copies.values().flatten().count() >= self.quorum;
        self.is_over |= ends_when_idle && self.has_begun && self.is_idle();
        Instructions { may_work: self.has_begun, must_end: self.is_over, activity: self.activity }
    }

    fn is_idle(&self) -> bool {
        let is_idle = |report: &Report| report.idle_since == Some(self.activity);
        self.copies.values().all(|report| report.as_ref().is_some_and(is_idle))
    }
}
