//! The pipelines of one configuration: they start together, fall idle together, and share memory queues.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anagrammer_proto::job::{JobId, Member};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::shelf::{SILENCE_LIMIT, Shelf};
use crate::calls::{Counts, Message, Orders, Report};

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
    pub rosters: BTreeMap<JobId, std::ops::Range<u32>>,
    pub reports: BTreeMap<Member, (Report, Instant)>,
    /// How many copies must be there before any starts.
    pub quorum: u32,
    pub has_begun: bool,
    is_over: bool,
    activity: u64,
}

impl State {
    /// Gives the orders, and what the copy has done since its last report.
    pub fn hear(&mut self, member: Member, report: Report, ends_when_idle: bool) -> (Orders, Counts) {
        let former =
            self.reports.get(&member).map(|(former, _)| former).filter(|former| former.session == report.session);
        let (known, is_new) = (former.map(|former| former.counts).unwrap_or_default(), former.is_none());
        // Two threads of a copy report, and one may overtake the other.
        let counts = Counts {
            documents: report.counts.documents.max(known.documents),
            dead_letters: report.counts.dead_letters.max(known.dead_letters),
        };
        self.activity += u64::from(is_new || counts != known);
        self.reports.insert(member, (Report { counts, ..report }, Instant::now()));
        self.topics.values_mut().for_each(|shelf| shelf.hear_from(member));
        self.has_begun |= self.reports.len() as u32 >= self.quorum;
        self.is_over |= ends_when_idle && self.has_begun && self.is_idle();
        let is_wanted = self.rosters.get(&member.0).is_some_and(|roster| roster.contains(&member.1));
        let orders = Orders { may_work: self.has_begun, must_end: self.is_over || !is_wanted, activity: self.activity };
        (
            orders,
            Counts {
                documents: counts.documents - known.documents,
                dead_letters: counts.dead_letters - known.dead_letters,
            },
        )
    }

    /// Every copy has found no work since any last did some. So nothing is on its way from one to another.
    fn is_idle(&self) -> bool {
        let mut members = self.rosters.iter().flat_map(|(job, roster)| roster.clone().map(|index| Member(*job, index)));
        members
            .all(|member| self.reports.get(&member).is_some_and(|(report, _)| report.idle_since == Some(self.activity)))
    }

    /// Those of the job's copies that are at work.
    pub fn live(&self, job: JobId) -> impl Iterator<Item = &(Report, Instant)> {
        let roster = self.rosters.get(&job).cloned().unwrap_or_default();
        let reports = self.reports.range(Member(job, roster.start)..Member(job, roster.end)).map(|(_, report)| report);
        reports.filter(|(_, heard)| heard.elapsed() < SILENCE_LIMIT)
    }
}
