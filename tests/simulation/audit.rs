//! The promises, checked against what really ran and what really reached the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anagrammer_executors::lease_loop::Work;
use anagrammer_proto::api::State;
use anagrammer_proto::halt::Counted;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{Attempt, Awaited, Items, Job, MAX_LOSSES, Peak, Record, RetryCounts, Skip, Verdict};

use crate::executor::{Program, Spec};
use crate::needs::{Earlier, Need};
use crate::sharing::Sharing;
use crate::slurm::Slurm;
use crate::world::World;

/// No executor may be given up for a shorter silence than this.
const SHORTEST_SILENCE: Duration = Duration::from_secs(25);
const SLOWEST_COMMIT: Duration = Duration::from_secs(2);

/// How often each thing has happened, to show that it does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals(pub BTreeMap<&'static str, u64>);

impl Totals {
    pub fn count(&mut self, what: &'static str, times: u64) {
        *self.0.entry(what).or_default() += times;
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Totals) {
        other.0.into_iter().for_each(|(what, times)| self.count(what, times));
    }
}

pub struct AuditedJob {
    pub job: Job,
    pub after: Vec<Earlier>,
    /// How many members it could have when its links were drawn.
    pub linked_members: u32,
    pub is_stopped: bool,
    pub was_ever_stopped: bool,
    /// Why it gets no more members, though it is open-ended.
    pub cut_short_for: Option<Need>,
    /// It gets none, as it was retried without whoever gave it items.
    is_abandoned: bool,
    /// It was stopped by its own halt.
    is_halted: bool,
    /// It has met a bad host, and so may be keeping off an agent.
    may_avoid_hosts: bool,
    pub ended: Option<State>,
    pub has_ever_ended: bool,
}

pub struct Run {
    executor: ExecutorId,
    process: u32,
    has_failed: bool,
    /// A user's retry has come since.
    is_past: bool,
}

#[derive(Default)]
pub struct AuditedMember {
    pub runs: Vec<Run>,
    /// The last that it was handed to.
    executor: Option<ExecutorId>,
    pub is_assigned: bool,
    /// The driver has let it through its job's gate.
    is_let_through: bool,
    is_reused: bool,
    pub skipped_for: Option<Need>,
    /// Whether it succeeded, once it has a result.
    pub result: Option<bool>,
    /// It had no result when its job ended, and the job was reopened only for others.
    pub is_dropped: bool,
    retry_counts: RetryCounts,
    /// The MiB that it used when it was last stopped for memory.
    pub stopped_at: u64,
}

#[derive(Default)]
pub struct Audit {
    pub totals: Totals,
    pub jobs: BTreeMap<JobId, AuditedJob>,
    pub sharing: Sharing,
    pub task_ids: BTreeSet<String>,
    pub members: BTreeMap<Member, AuditedMember>,
    /// Executors that died, froze or were cut off.
    excused: BTreeSet<ExecutorId>,
    /// Executors that have ever been frozen.
    pub frozen: BTreeSet<ExecutorId>,
    /// When the core last heard from each executor.
    heard: BTreeMap<ExecutorId, Time>,
    /// When each one last broke a long silence. The verdict on that silence may still be on its way to the store.
    woke: BTreeMap<ExecutorId, Time>,
}

impl Audit {
    pub fn note_heard(&mut self, executor: ExecutorId, now: Time) {
        if now - self.heard.insert(executor, now).unwrap_or_default() >= SHORTEST_SILENCE {
            self.woke.insert(executor, now);
        }
    }

    pub fn acknowledged(&mut self, id: JobId, job: Job, after: Vec<Earlier>) {
        self.totals.count("members", job.items.count().into());
        let audited = AuditedJob {
            linked_members: if job.is_open_ended { u32::MAX } else { job.items.count() },
            job,
            after,
            is_stopped: false,
            was_ever_stopped: false,
            cut_short_for: None,
            is_abandoned: false,
            is_halted: false,
            may_avoid_hosts: false,
            ended: None,
            has_ever_ended: false,
        };
        self.jobs.insert(id, audited);
    }

    pub fn let_through(&mut self, member: Member) {
        self.members.entry(member).or_default().is_let_through = true;
    }

    pub fn awaits_seal(&self, id: JobId) -> bool {
        let audited = &self.jobs[&id];
        audited.job.is_open_ended && !audited.is_stopped && audited.cut_short_for.is_none() && !audited.is_abandoned
    }

    /// Whether the job has a parent that is stopped or has ended.
    fn is_orphan(&self, id: JobId) -> bool {
        let parent = self.jobs[&id].job.parent.map(|parent| &self.jobs[&parent]);
        parent.is_some_and(|parent| parent.is_stopped || parent.ended.is_some())
    }

    fn is_halt_due(&self, id: JobId) -> bool {
        let Some(halt) = self.jobs[&id].job.limits.halt else { return false };
        let members = self.members.range(Member::new(id, 0)..=Member::new(id, u32::MAX));
        let counts = |has_succeeded: &bool| halt.on == Counted::Done || *has_succeeded == (halt.on == Counted::Success);
        members.filter_map(|(_, member)| member.result).filter(counts).count() as u32 >= halt.count
    }

    pub fn excuse(&mut self, executor: ExecutorId) {
        self.excused.insert(executor);
    }

    pub fn is_excused(&self, executor: ExecutorId) -> bool {
        self.excused.contains(&executor)
    }

    /// A lease is sent a spec only when it changes, and must still give each member its own.
    pub fn check_given(&self, work: &Work, spec: Spec) {
        let job = &self.jobs[&work.member.job].job;
        let environment = work.environment.as_ref().filter(|variables| variables.text() != "{}");
        assert!(Json::of(&spec) == job.spec && environment == job.environment.as_ref(), "{work:?} is another job's");
        // A job of one member has no item until it grows.
        let may_lack_item = work.member.index == 0 && matches!(job.items, Items::Range { first: 1, .. });
        let item = job.items.get(work.member.index).unwrap_or_default();
        assert!(item == work.item || (work.item.is_empty() && may_lack_item), "{work:?} has another's item");
    }

    pub fn starting(&mut self, member: Member, executor: ExecutorId, process: u32) {
        let runs = &mut self.members.entry(member).or_default().runs;
        let counted = Vec::from_iter(runs.iter().filter(|run| !run.is_past && !self.excused.contains(&run.executor)));
        let is_retry =
            counted.len() as u32 <= self.jobs[&member.job].job.retries && counted.iter().all(|run| run.has_failed);
        assert!(
            is_retry || self.excused.contains(&executor),
            "{member:?} runs again, though its executor neither died nor was cut off"
        );
        self.totals.count("reruns", (counted.len() < runs.len()).into());
        runs.push(Run { executor, process, has_failed: false, is_past: false });
    }

    pub fn failed(&mut self, member: Member, process: u32) {
        let runs = &mut self.members.get_mut(&member).unwrap().runs;
        runs.iter_mut().rfind(|run| run.process == process).unwrap().has_failed = true;
    }

    /// Such a run costs no retry.
    pub fn evicted(&mut self, member: Member, process: u32) {
        let runs = &mut self.members.get_mut(&member).unwrap().runs;
        runs.iter_mut().rfind(|run| run.process == process).unwrap().is_past = true;
    }

    pub fn stored(&mut self, record: &Record, now: Time) {
        self.note_for_sharing(record);
        match record {
            Record::Assigned { first: Member { job, index: first }, count, executor, .. } => {
                (*first..first + count).for_each(|index| self.hand_out(Member::new(*job, index), *executor))
            }
            Record::Requeued(member) => self.members.get_mut(member).unwrap().is_assigned = false,
            Record::Gated { job, members } => self.gated(*job, members.clone()),
            Record::Skipped(id, skip) => self.skipped(*id, skip),
            Record::Unskipped { job, skipped } => self.unskipped(*job, skipped),
            Record::Abandoned { job, .. } => self.job(*job).is_abandoned = true,
            Record::Attempted(attempt) => self.attempted(attempt, now),
            Record::Stopped(id, state) => {
                let is_own_doing = matches!(state, State::Succeeded | State::Failed);
                let is_halt = is_own_doing && self.job(*id).job.limits.halt.is_some();
                assert!(!is_halt || self.is_halt_due(*id), "job {id} halts too early");
                self.totals.count("halts", is_halt.into());
                self.totals.count("races won", (is_own_doing && !is_halt).into());
                self.totals.count("cancels and skips", (!is_own_doing).into());
                self.job(*id).is_halted = is_halt;
                self.totals.count("children cancelled", self.is_orphan(*id).into());
                self.job(*id).is_stopped = true;
                self.job(*id).was_ever_stopped = true;
            }
            Record::Ended(id, state) => {
                assert!(!self.awaits_seal(*id), "job {id} ended before it was sealed");
                assert!(self.job(*id).ended.replace(*state).is_none(), "job {id} ended twice");
                self.job(*id).has_ever_ended = true;
            }
            Record::Appended { job: id, first, items } => {
                assert!(self.awaits_seal(*id), "job {id} is given items that it cannot take");
                self.totals.count("members appended", items.len().into());
                let Items::List(list) = &mut self.job(*id).job.items else { panic!("job {id} has no list") };
                assert_eq!(list.len(), *first, "job {id} has lost or repeated items");
                list.extend(items.iter());
            }
            Record::Sealed(id) => {
                assert!(self.awaits_seal(*id), "job {id} is sealed twice, or too late");
                self.job(*id).job.is_open_ended = false;
            }
            Record::Reopened(id) => {
                self.job(*id).cut_short_for = None;
                self.reopen(*id, |_| true)
            }
            Record::MembersReopened { job, members, dropped, skipped } => {
                self.reopen_members(*job, members, dropped, skipped)
            }
            Record::Grown(id, items) => {
                self.totals.count("jobs grown", 1);
                self.job(*id).job.items = items.clone();
            }
            _ => {}
        }
    }

    pub fn job(&mut self, id: JobId) -> &mut AuditedJob {
        self.jobs.get_mut(&id).unwrap()
    }

    fn reopen_members(&mut self, id: JobId, chosen: &[u32], dropped: &[Range<u32>], skipped: &[Skip]) {
        let was_over = self.job(id).ended.is_some();
        for index in 0..self.job(id).job.items.count() {
            let member = Member::new(id, index);
            if was_over {
                let audited = self.members.entry(member).or_default();
                audited.is_dropped = audited.result.is_none() && audited.skipped_for.is_none();
            }
            let audited = self.members.get(&member);
            let was_dropped = audited.is_some_and(|audited| audited.is_dropped);
            let has_failed = audited.is_some_and(|audited| audited.result == Some(false));
            let is_chosen = chosen.contains(&index);
            let was_skipped = audited.is_some_and(|audited| audited.skipped_for.is_some());
            assert!(!is_chosen || was_dropped || was_skipped || has_failed, "{member:?} has nothing to retry");
            let stays_skipped = skipped.iter().any(|skip| skip.members.contains(&index));
            assert_eq!(stays_skipped, was_skipped && !is_chosen, "{member:?} has not stayed skipped");
            let stays_dropped = dropped.iter().any(|range| range.contains(&index));
            assert_eq!(stays_dropped, was_dropped && !is_chosen, "{member:?} has not kept its state");
            self.totals.count("members left dropped", stays_dropped.into());
        }
        self.totals.count("members reopened", chosen.len() as u64);
        self.reopen(id, |index| chosen.contains(&index));
    }

    fn reopen(&mut self, id: JobId, is_chosen: impl Fn(u32) -> bool) {
        self.totals.count("jobs reopened", 1);
        assert_ne!(self.job(id).ended.take(), Some(State::Succeeded), "job {id} is reopened after its success");
        self.job(id).is_stopped = false;
        self.job(id).is_halted = false;
        self.job(id).is_abandoned = false;
        for (key, member) in self.members.range_mut(Member::new(id, 0)..=Member::new(id, u32::MAX)) {
            if member.result != Some(true) && is_chosen(key.index) {
                member.is_dropped = false;
                member.skipped_for = None;
                member.result = None;
                member.retry_counts = RetryCounts::default();
                member.stopped_at = 0;
                member.runs.iter_mut().for_each(|run| run.is_past = true);
            }
        }
    }

    fn attempted(&mut self, attempt: &Attempt, now: Time) {
        let id = attempt.member;
        let job = self.jobs.get_mut(&id.job).unwrap();
        let member = self.members.get_mut(&id).unwrap();
        let before = member.retry_counts;
        assert!(member.result.is_none(), "{id:?} has an attempt after its result");
        member.is_assigned = false;
        member.is_reused = attempt.is_reused;
        self.totals.count("members reused", attempt.is_reused.into());
        let is_used_up = match &attempt.verdict {
            Verdict::Ran(Outcome::Succeeded(_)) => true,
            Verdict::Ran(Outcome::Failed(_)) => {
                assert_eq!(attempt.last, before.failures == job.job.retries || job.is_stopped, "{id:?}'s retries");
                true
            }
            Verdict::Ran(Outcome::Unstartable(_)) => {
                self.totals.count("unstartable attempts", 1);
                before.failures == job.job.retries || job.is_stopped
            }
            Verdict::Ran(Outcome::HostFault(_)) => {
                self.totals.count("host faults", 1);
                // One agent is always well. The budget can go only if that is no use, or keeps being forgotten.
                job.job.spec.parse::<Spec>().unwrap().program == Program::Nowhere
                    || job.job.request.needs_no_resources()
                    || self.totals.of("crashes") > 3
            }
            Verdict::Ran(Outcome::OutOfMemory(result)) => {
                self.totals.count("memory stops", 1);
                assert_eq!(attempt.retry_counts.failures, before.failures, "{id:?} pays a retry for memory");
                member.stopped_at = Peak::reported(id.index, result).unwrap().mebibytes;
                // Long before its budget is used up, it has a host to itself.
                false
            }
            Verdict::Ran(Outcome::Interrupted(_)) => before.losses + 1 == MAX_LOSSES,
            Verdict::Lost(cause) if cause.contains("preempted") || cause.contains("time limit") => {
                self.totals.count("members evicted", 1);
                assert_eq!(attempt.retry_counts, before, "{id:?} pays for an eviction");
                // No member takes as long as a time limit, unless its executor is frozen.
                member.executor.is_some_and(|executor| self.frozen.contains(&executor))
            }
            Verdict::Lost(cause) => {
                if cause.contains("silent") {
                    let executor = member.executor.unwrap();
                    let silence = now - self.heard.get(&executor).copied().unwrap_or_default();
                    let just_woke = self.woke.get(&executor).is_some_and(|woke| now - *woke < SLOWEST_COMMIT);
                    assert!(silence >= SHORTEST_SILENCE || just_woke, "{executor:?} is given up after {silence:?}");
                    self.totals.count("members of silent executors", 1);
                    self.excused.insert(executor);
                }
                before.losses + 1 == MAX_LOSSES
            }
        };
        job.may_avoid_hosts |= !matches!(attempt.verdict, Verdict::Ran(Outcome::Succeeded(_) | Outcome::Failed(_)));
        if attempt.last {
            assert!(is_used_up, "{id:?} is given up too early: {attempt:?}");
            member.result = Some(matches!(attempt.verdict, Verdict::Ran(Outcome::Succeeded(_))));
            return;
        }
        // Across a restart too, an attempt takes at most one from one budget, and gives nothing back.
        let used = |counts: RetryCounts| [counts.failures, counts.losses, counts.host_faults, counts.memory_stops];
        let steps = used(attempt.retry_counts).into_iter().zip(used(before)).map(|(new, old)| new.checked_sub(old));
        assert!(steps.sum::<Option<u32>>().is_some_and(|step| step <= 1), "{id:?} had {before:?}, and now {attempt:?}");
        member.retry_counts = attempt.retry_counts;
    }

    /// Whether the members that a job has yet to start are ready, as urgent as those of `own`, and as free to start.
    pub fn is_rival(&self, id: JobId, own: &AuditedJob) -> bool {
        let other = &self.jobs[&id];
        let is_ready = other.after.is_empty() && !other.job.is_gated && !other.is_stopped && !self.is_held(id);
        let is_free = |job: &AuditedJob| !job.may_avoid_hosts && job.job.limits.is_empty();
        is_ready && is_free(other) && is_free(own) && other.job.priority <= own.job.priority
    }

    /// With another request, an earlier job may be waiting for an agent that it fits.
    fn hand_out(&mut self, member: Member, executor: ExecutorId) {
        let own = &self.jobs[&member.job];
        assert!(!own.is_stopped && own.ended.is_none(), "{member:?} is handed out after its job was stopped");
        assert!(!self.is_orphan(member.job), "{member:?} is handed out though its job's parent is over");
        self.totals.count("members that need no resources", own.job.request.needs_no_resources().into());
        let is_gated = own.job.is_gated;
        let comes_free_in_order = !is_gated && own.after.iter().all(|earlier| earlier.links.is_empty());

        let is_ahead = |id, other: &AuditedJob| other.job.request == own.job.request && self.is_rival(id, own);
        let earlier = self.jobs.range(..member.job).filter(|(id, other)| is_ahead(**id, other));
        let mut ahead =
            earlier.filter_map(|(id, other)| Some(Member::new(*id, other.job.items.count().checked_sub(1)?))).chain(
                member.index.checked_sub(1).filter(|_| comes_free_in_order).map(|index| Member::new(member.job, index)),
            );
        assert!(ahead.all(|ahead| self.members.contains_key(&ahead)), "{member:?} is handed out before its turn");

        self.check_turn(member.job);
        self.check_needs(member);
        let audited = self.members.entry(member).or_default();
        assert!(audited.result.is_none(), "{member:?} is handed out after its result");
        assert!(audited.skipped_for.is_none(), "{member:?} is handed out though it was skipped");
        assert!(audited.is_let_through || !is_gated, "{member:?} has slipped through its job's gate");
        audited.is_assigned = true;
        assert!(!audited.is_dropped, "{member:?} is handed out though the retry was for others");
        audited.executor = Some(executor);
    }

    pub fn have_all_ended(&self) -> bool {
        self.jobs.values().all(|job| job.ended.is_some())
    }

    /// The state in which a job has ended must be the one that its members and the jobs before it give.
    pub fn check_ending(&self, id: JobId) {
        let AuditedJob { job, after, is_stopped, is_halted, is_abandoned, cut_short_for, ended, .. } = &self.jobs[&id];
        let members = (0..job.items.count()).map(|index| self.members.get(&Member::new(id, index)));
        let results = Vec::from_iter(members.clone().map(|member| member?.result));
        let successes = results.iter().filter(|result| **result == Some(true)).count();
        let dropped = members.clone().flatten().filter(|member| member.is_dropped).count();
        let skipped = members.clone().flatten().filter(|member| member.skipped_for.is_some()).count();
        let is_done = results.iter().flatten().count() + dropped + skipped == results.len();
        let lacks_only_skipped = successes + skipped == results.len() && (skipped > 0 || cut_short_for.is_some());
        let has_failed = |earlier: &Earlier| {
            let is_whole = earlier.awaited == Awaited::Success && earlier.links.is_empty();
            is_whole && self.jobs[&earlier.job].ended != Some(State::Succeeded)
        };
        let is_right = match ended.unwrap_or_else(|| panic!("job {id} never ended")) {
            State::Succeeded if *is_halted => successes > 0,
            State::Failed if *is_halted => results.contains(&Some(false)),
            State::Succeeded if job.race => successes == results.len().min(1),
            State::Succeeded => successes == results.len() && !job.is_open_ended,
            State::Cancelled if *is_abandoned => is_done || *is_stopped,
            State::Failed => is_done && results.contains(&Some(false)) && !(job.race && successes > 0),
            State::Cancelled if !is_stopped => is_done && dropped > 0 && !results.contains(&Some(false)),
            State::Cancelled => *is_stopped && (results.contains(&None) || job.is_open_ended || results.is_empty()),
            State::Skipped => lacks_only_skipped || (*is_stopped && after.iter().any(has_failed)),
            State::Queued | State::Running => false,
        };
        assert!(is_right, "job {id} ended as {ended:?}, with {results:?}");
        let can_run = job.spec.parse::<Spec>().unwrap().program != Program::Nowhere;
        let mut succeeded = members.flatten().filter(|member| member.result == Some(true) && !member.is_reused);
        assert!(succeeded.all(|member| can_run && !member.runs.is_empty()), "job {id} has a success that never ran");
        self.check_skips(id);
    }
}

impl World {
    pub fn is_at_rest(&self) -> bool {
        let is_empty = self.agents.iter().all(|agent| agent.tasks.is_empty() && agent.executors.is_empty())
            && self.workers.iter().all(|worker| worker.executors.is_empty())
            && self.slurm.as_ref().is_none_or(Slurm::is_empty);
        let is_idle = self.scheduler.as_ref().is_some_and(|scheduler| scheduler.core.lease_count() == 0);
        is_empty && is_idle && self.master.suppressed && self.audit.have_all_ended()
    }

    pub fn check_the_end(mut self) -> Totals {
        // A removed job was checked as it went. No later retry can bring it back.
        let kept = self.audit.jobs.keys().filter(|id| !self.audit.sharing.removed.contains(id));
        kept.for_each(|id| self.audit.check_ending(*id));
        assert!(self.master.offers.is_empty(), "an offer was left unanswered");
        assert!(self.is_at_rest(), "something is still held or asked for");
        assert!(self.store.recover().unwrap().open_jobs.is_empty());
        self.audit.totals
    }
}
