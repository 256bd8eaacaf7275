//! The promises, checked against what really ran and what really reached the store.

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_scheduler::core::{Job, Record, Verdict};

use crate::world::World;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub members: u64,
    pub reruns: u64,
    pub faults: u64,
    pub crashes: u64,
    pub adoptions: u64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Totals) {
        self.members += other.members;
        self.reruns += other.reruns;
        self.faults += other.faults;
        self.crashes += other.crashes;
        self.adoptions += other.adoptions;
    }
}

#[derive(Default)]
pub struct Audit {
    pub totals: Totals,
    /// Each acknowledged job, and whether it could be queued at once.
    pub jobs: BTreeMap<JobId, (Job, bool)>,
    pub task_ids: BTreeSet<String>,
    /// Each member's runs: the process, and whether it ended in failure.
    runs: BTreeMap<Member, Vec<(u32, bool)>>,
    executors: BTreeMap<u32, String>,
    /// Executors that died or were cut off.
    excused: BTreeSet<String>,
    handed_out: BTreeSet<Member>,
    results: BTreeSet<Member>,
    cancelled: BTreeSet<JobId>,
    /// Jobs that have had a loss, and so may be keeping off an agent.
    set_aside: BTreeSet<JobId>,
    ended: BTreeMap<JobId, State>,
}

impl Audit {
    pub fn acknowledged(&mut self, id: JobId, job: Job, is_free: bool) {
        self.totals.members += u64::from(job.items.count());
        self.jobs.insert(id, (job, is_free));
    }

    pub fn started_executor(&mut self, name: &str, process: u32) {
        self.executors.insert(process, name.into());
    }

    pub fn excuse(&mut self, executor: &str) {
        self.excused.insert(executor.into());
    }

    pub fn starting(&mut self, member: Member, process: u32) {
        let (runs, is_excused) =
            (self.runs.entry(member).or_default(), |process| self.excused.contains(&self.executors[&process]));
        let counted: Vec<_> = runs.iter().filter(|(process, _)| !is_excused(*process)).collect();
        let is_retry =
            counted.len() as u32 <= self.jobs[&member.0].0.retries && counted.iter().all(|(_, failed)| *failed);
        assert!(
            is_retry || is_excused(process),
            "{member:?} runs again, though its executor neither died nor was cut off"
        );
        self.totals.reruns += u64::from(counted.len() < runs.len());
        runs.push((process, false));
    }

    pub fn ran(&mut self, member: Member, process: u32, failed: bool) {
        self.runs.get_mut(&member).unwrap().iter_mut().rfind(|run| run.0 == process).unwrap().1 = failed;
    }

    pub fn stored(&mut self, record: &Record) {
        match record {
            Record::Assigned { first, count, .. } => {
                (first.1..first.1 + count).for_each(|index| self.hand_out(Member(first.0, index)))
            }
            Record::Attempted(attempt) if attempt.last => {
                assert!(self.results.insert(attempt.member), "two results for {:?}", attempt.member)
            }
            Record::Attempted(attempt) if matches!(attempt.verdict, Verdict::Lost(_)) => {
                _ = self.set_aside.insert(attempt.member.0)
            }
            Record::Cancelling(job) => _ = self.cancelled.insert(*job),
            Record::Ended(job, state) => assert!(self.ended.insert(*job, *state).is_none(), "job {job} ended twice"),
            _ => {}
        }
    }

    /// Of another shape, an earlier job may be waiting for an agent that it fits.
    fn hand_out(&mut self, member: Member) {
        let (own, _) = &self.jobs[&member.0];
        let is_ahead = |id: &JobId, job: &Job, is_free: bool| {
            is_free
                && job.shape == own.shape
                && !self.set_aside.contains(id)
                && job.priority <= own.priority
                && !self.cancelled.contains(id)
        };
        let earlier = self.jobs.range(..member.0).filter(|(id, (job, is_free))| is_ahead(id, job, *is_free));
        let mut ahead = earlier
            .map(|(id, (job, _))| Member(*id, job.items.count() - 1))
            .chain(member.1.checked_sub(1).map(|index| Member(member.0, index)));
        assert!(ahead.all(|ahead| self.handed_out.contains(&ahead)), "{member:?} is handed out before its turn");
        self.handed_out.insert(member);
    }
}

impl World {
    pub fn is_at_rest(&self) -> bool {
        let is_empty = self.agents.iter().all(|agent| agent.tasks.is_empty() && agent.executors.is_empty());
        let is_idle = self.scheduler.as_ref().is_some_and(|scheduler| scheduler.lease_count() == 0);
        is_empty && is_idle && self.master.suppressed && self.audit.ended.len() == self.audit.jobs.len()
    }

    pub fn check_the_end(mut self) -> Totals {
        for (id, (job, is_free)) in &self.audit.jobs {
            let state = self.audit.ended.get(id).unwrap_or_else(|| panic!("job {id} never ended"));
            let may_be_short = (*state == State::Cancelled && self.audit.cancelled.contains(id))
                || (*state == State::Skipped && !is_free);
            for member in (0..job.items.count()).map(|index| Member(*id, index)) {
                assert!(may_be_short || self.audit.results.contains(&member), "{member:?} has no result");
                assert!(
                    *state != State::Succeeded || self.audit.runs.contains_key(&member),
                    "{member:?} succeeded without running"
                );
            }
        }
        assert!(self.master.offers.is_empty(), "an offer was left unanswered");
        assert!(self.is_at_rest(), "something is still held or asked for");
        assert!(self.store.recover().unwrap().open_jobs.is_empty());
        self.audit.totals
    }
}
