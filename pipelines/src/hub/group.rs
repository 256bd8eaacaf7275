//! The pipelines of one configuration: they start together, fall idle together, and share memory queues.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anagrammer_proto::job::{JobId, Member};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::shelf::{SILENCE_LIMIT, Shelf};
use crate::calls::{Message, Orders, Report};

/// A copy reports several times in this span, if it runs.
const RECENTLY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Group {
    pub state: Mutex<State>,
    /// Whenever a memory queue has changed.
    pub changed: Condvar,
    pub outputs: Arc<Mutex<Vec<PathBuf>>>,
}

#[derive(Default)]
pub struct State {
    pub topics: HashMap<String, Shelf<Arc<Message>>>,
    /// The memory queue that each job reads, if any.
    pub receivers: BTreeMap<JobId, String>,
    /// The keys that each sender waits for.
    pub offered: HashMap<Member, Vec<u128>>,
    /// For each job, the members that should be at work.
    pub rosters: BTreeMap<JobId, BTreeSet<u32>>,
    pub reports: BTreeMap<Member, (Report, Instant)>,
    /// How many copies must be there before any starts.
    pub quorum: u32,
    pub has_begun: bool,
    is_over: bool,
    activity: u64,
}

impl State {
    /// Takes a copy's report, and gives its orders.
    pub fn hear(&mut self, member: Member, report: Report, ends_when_idle: bool) -> Orders {
        let former = self.reports.get(&member).filter(|(former, _)| former.session == report.session);
        let known = former.map(|(former, _)| former.counts);
        let counts = report.counts.max(known.unwrap_or_default());
        self.activity += u64::from(known != Some(counts));
        self.reports.insert(member, (Report { counts, ..report }, Instant::now()));
        self.topics.values_mut().for_each(|shelf| shelf.hear_from(member));
        self.has_begun |= self.reports.len() as u32 >= self.quorum;
        self.is_over |= ends_when_idle && self.has_begun && self.is_idle();
        let is_wanted = self.rosters.get(&member.job).is_some_and(|roster| roster.contains(&member.index));
        Orders { may_work: self.has_begun, must_end: self.is_over || !is_wanted, activity: self.activity }
    }

    /// Those of the job's members that are of least use, beyond the `copies` that are to stay. Of those that have
    /// never reported the newest go, as they are last in the queue.
    pub fn surplus(&self, job: JobId, members: impl Iterator<Item = u32>, copies: u32) -> Vec<u32> {
        let mut members = Vec::from_iter(members);
        members.sort_by_cached_key(|index| {
            let report = self.reports.get(&Member::new(job, *index));
            let is_working =
                report.is_some_and(|(report, heard)| heard.elapsed() < RECENTLY && report.trouble.is_none());
            (is_working, report.map(|(_, heard)| *heard), Reverse(*index))
        });
        members.truncate(members.len().saturating_sub(copies as usize));
        members
    }

    /// Every copy has found no work since any last did some. So nothing is on its way from one to another.
    fn is_idle(&self) -> bool {
        let mut members =
            self.rosters.iter().flat_map(|(job, roster)| roster.iter().map(|index| Member::new(*job, *index)));
        members
            .all(|member| self.reports.get(&member).is_some_and(|(report, _)| report.idle_since == Some(self.activity)))
    }

    /// Those of the job's copies that are at work.
    pub fn live(&self, job: JobId) -> impl Iterator<Item = &(Report, Instant)> {
        let roster = self.rosters.get(&job).into_iter().flatten();
        let reports = roster.filter_map(move |index| self.reports.get(&Member::new(job, *index)));
        reports.filter(|(_, heard)| heard.elapsed() < SILENCE_LIMIT)
    }
}
