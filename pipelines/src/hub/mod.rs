//! The part of every pipeline that stays on the server's machine: its folders, its output, its memory queues and
//! its totals.

mod crashes;
mod desk;
mod folders;
mod group;
mod ledger;
mod outputs;
mod read_ahead;
mod shelf;
mod tally;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use anagrammer_proto::api::PipelineView;
use anagrammer_proto::job::{JobId, Json, Member};
use anyhow::Context;
use parking_lot::Mutex;

use self::desk::Desk;
use self::group::Group;
use self::tally::Tally;
use crate::Spec;

type Notify = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Hub {
    desks: Mutex<BTreeMap<JobId, Arc<Desk>>>,
    groups: Mutex<HashMap<String, Weak<Group>>>,
    /// Whether the server outlasts its pipelines' submitters. If not, it prints for them, and keeps no ledger.
    is_persistent: bool,
    is_paused: AtomicBool,
    notify: Notify,
}

impl Hub {
    pub fn new(is_persistent: bool, notify: Notify) -> Hub {
        Hub { desks: Mutex::default(), groups: Mutex::default(), is_persistent, is_paused: false.into(), notify }
    }

    fn desk(&self, job: JobId) -> anyhow::Result<Arc<Desk>> {
        self.desks.lock().get(&job).cloned().with_context(|| format!("job {job} is not a pipeline that runs"))
    }

    fn try_open(&self, job: JobId, spec: &Json, members: u32, folder: &Path) -> anyhow::Result<()> {
        let spec = spec.parse::<Spec>()?;
        let mut desks = self.desks.lock();
        if desks.contains_key(&job) {
            return Ok(());
        }
        // Jobs without a group share memory queues with each other, unless they are to end.
        let (name, quorum) =
            spec.group.clone().unwrap_or((if spec.until_idle { job.to_string() } else { String::new() }, 0));
        let mut groups = self.groups.lock();
        groups.retain(|_, group| group.strong_count() > 0);

        let group = groups.get(&name).and_then(Weak::upgrade).unwrap_or_default();
        groups.insert(name, Arc::downgrade(&group));
        group.state.lock().quorum = quorum.max(members);
        let desk = Desk::open(job, &spec, members, folder.into(), group, self.is_persistent, self.notify.clone())?;
        desk.set_roster(members, None)?;
        desks.insert(job, desk.into());
        Ok(())
    }
}

/// Whether a pipeline's trouble is with this machine's files: its output cannot be written, or its folders read.
pub fn is_file_trouble(trouble: &str) -> bool {
    trouble.starts_with(outputs::UNWRITABLE) || trouble.starts_with(folders::UNREADABLE)
}

fn totals(tally: &Tally) -> PipelineView {
    PipelineView {
        documents: tally.documents,
        skipped: tally.skipped,
        dead_letters: tally.dead_letters,
        ..PipelineView::default()
    }
}

fn text(error: anyhow::Error) -> String {
    format!("{error:#}")
}

impl anagrammer_spec::kind::Hub for Hub {
    fn open(&self, job: JobId, spec: &Json, members: u32, folder: &Path) -> Result<(), String> {
        self.try_open(job, spec, members, folder).map_err(text)
    }

    fn open_jobs(&self) -> Vec<JobId> {
        self.desks.lock().keys().copied().collect()
    }

    fn close(&self, job: JobId) {
        if let Some(desk) = self.desks.lock().remove(&job) {
            desk.save_totals();
            let mut state = desk.group.state.lock();
            state.rosters.remove(&job);
            state.receivers.remove(&job);
            state.reports.retain(|member, _| member.job != job);
            state.topics.values_mut().for_each(|shelf| shelf.put_back(|member, _| member.job == job));
        }
    }

    fn answer(&self, member: Member, call: &[u8]) -> Result<Vec<u8>, String> {
        let answer = || {
            self.desk(member.job)?.answer(member, postcard::from_bytes(call)?, self.is_paused.load(Ordering::Relaxed))
        };
        answer().map_err(text)
    }

    fn scale(&self, job: JobId, members: u32, copies: u32) -> Result<Vec<u32>, String> {
        self.desk(job).and_then(|desk| desk.set_roster(members, Some(copies))).map_err(text)
    }

    fn view(&self, job: JobId, folder: &Path) -> PipelineView {
        self.desk(job).map_or_else(|_| totals(&Tally::load(folder).unwrap_or_default()), |desk| desk.view())
    }

    fn pause(&self) {
        self.is_paused.store(true, Ordering::Relaxed);
    }
}
