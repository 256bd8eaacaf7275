//! Hosts that have a time limit, as a Slurm allocation has.
//!
//! Such a host gets no member that cannot finish there, by the largest of these:
//! - its job's timeout;
//! - the mean time of its job's recent successes;
//! - twice the time after which the member itself was cut off by a time limit.
//!
//! The last two are guesses, so they never keep a member off a host that is still **fresh**. A member that is cut off
//! though it began on a fresh host can never fit, and fails. Nothing here is stored: after a restart it is measured again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anagrammer_proto::host::Eviction;
use anagrammer_proto::job::{JobId, Member, Outcome};
use anagrammer_proto::lease::LeaseId;
use tracing::info;

use super::attempts::NextAction;
use super::tables::{QueueKey, ReadyQueueId};
use super::{AgentId, Core, ExecutorId, Lifetime, Verdict};

/// A host is fresh for a twentieth of its lifetime, but no longer than this.
const LONGEST_FRESHNESS: Duration = Duration::from_secs(30);
/// The time from a host's first offer until its first member runs.
const START_TIME: Duration = Duration::from_secs(1);
/// How many members or jobs a host passes over in search of one that it has time for.
const LOOKAHEAD: usize = 256;

/// What is known of how long members take.
#[derive(Default)]
pub(super) struct Durations {
    /// Nothing is measured until a host with a time limit has come.
    pub are_measured: bool,
    timeouts: BTreeMap<JobId, Duration>,
    means: BTreeMap<JobId, Duration>,
    /// What each member that has been cut off is to get next.
    of_members: BTreeMap<Member, Duration>,
}

impl Durations {
    pub fn add_job(&mut self, job: JobId, timeout: Option<Duration>) {
        self.timeouts.extend(timeout.map(|timeout| (job, timeout)));
    }

    pub fn remove_job(&mut self, job: JobId) {
        self.timeouts.remove(&job);
        self.means.remove(&job);
        let members = Member::new(job, 0)..=Member::new(job, u32::MAX);
        self.of_members.extract_if(members, |_, _| true).for_each(drop);
    }

    /// Learns from a member that has run.
    pub fn measure(&mut self, member: Member, micros: u64, outcome: &Outcome) {
        if let Outcome::Succeeded(_) = outcome {
            let took = Duration::from_micros(micros);
            let mean = self.means.entry(member.job).or_insert(took);
            *mean = (*mean * 7 + took) / 8;
            self.of_members.remove(&member);
        }
    }

    /// Whether more is known of the member than of its job.
    pub fn has_own(&self, member: Member) -> bool {
        self.of_members.contains_key(&member)
    }

    /// The shortest lifetime of a host on which the member may ever start.
    pub fn least_lifetime(&self, member: Member) -> Duration {
        let timeout = self.timeouts.get(&member.job).map(|timeout| timeout.saturating_add(START_TIME));
        timeout.max(self.of_members.get(&member).copied()).unwrap_or_default()
    }

    /// The time that any member of the job must have left on such a host.
    fn of_job(&self, job: JobId, lifetime: Lifetime) -> Duration {
        let mean = self.means.get(&job).map(|mean| longest_guess(lifetime).min(*mean));
        mean.max(self.timeouts.get(&job).copied()).unwrap_or_default()
    }

    fn of_member(&self, member: Member, lifetime: Lifetime) -> Duration {
        self.of_job(member.job, lifetime).max(self.of_members.get(&member).copied().unwrap_or_default())
    }
}

fn freshness(lifetime: Lifetime) -> Duration {
    (lifetime.length() / 20).min(LONGEST_FRESHNESS)
}

/// What a host has left for as long as it is fresh.
fn longest_guess(lifetime: Lifetime) -> Duration {
    lifetime.length() - freshness(lifetime)
}

impl Core {
    fn lifetime_of(&self, agent: &AgentId) -> Option<Lifetime> {
        self.durations.are_measured.then(|| self.agents.get(agent)?.info.lifetime)?
    }

    /// The member for a slot on this agent, or `None` if the agent has time for none.
    pub(super) fn next_for(&self, agent: &AgentId, ready_queue: ReadyQueueId, head: QueueKey) -> Option<QueueKey> {
        let preferred = self.member_for(agent, head);
        let Some(lifetime) = self.lifetime_of(agent) else { return Some(preferred) };
        let left = lifetime.ends - self.now;
        let can_finish = |key: &QueueKey| self.durations.of_member(key.member(), lifetime) < left;
        let members = &self.ready_queues[ready_queue].members;
        let next = |key: &QueueKey| {
            let is_job_too_long = self.durations.of_job(key.job, lifetime) >= left;
            if is_job_too_long { members.first_after_job(*key) } else { members.next_after(*key) }
        };
        let in_order = std::iter::successors(Some(head), next).take(LOOKAHEAD);
        std::iter::once(preferred).chain(in_order).find(can_finish)
    }

    /// Whether the agent has time for any of the ready queue's members.
    pub(super) fn has_time_for_any(&self, agent: &AgentId, ready_queue: ReadyQueueId) -> bool {
        let head = self.ready_queues[ready_queue].members.head();
        !self.durations.are_measured || head.is_none_or(|head| self.next_for(agent, ready_queue, head).is_some())
    }

    /// The time that the job's next member needs, if no host that it fits has that much left.
    pub(super) fn time_in_the_way(&self, job: JobId) -> Option<Duration> {
        let head = self.ready_queues[self.jobs[job].ready_queue].members.head().filter(|head| head.job == job);
        let member = head.map_or(Member::new(job, u32::MAX), QueueKey::member);
        let mut needed = None;
        for (_, agent) in self.agents.fitting(self.request_of(job)) {
            let lifetime = agent.info.lifetime?;
            needed = Some(self.durations.of_member(member, lifetime));
            needed.filter(|needed| *needed >= lifetime.ends - self.now)?;
        }
        needed
    }

    /// Its members run again, and use up none of their budgets.
    pub(super) fn on_executor_evicted(&mut self, id: ExecutorId, eviction: Eviction) {
        let Some(executor) = self.executors.get(id) else { return };
        info!(executor = id.0, host = &*executor.agent_info.host, ?eviction, "executor evicted");
        // Each lease was running its first member. The others had only been sent ahead.
        let mut leases_seen = BTreeSet::new();
        let running = Vec::from_iter(executor.assignments.iter().filter(|(_, lease)| leases_seen.insert(*lease)));
        for (member, lease) in running {
            let (next, cause) = match eviction {
                Eviction::TimeUp => self.after_time_limit(member, lease),
                Eviction::Terminated => (NextAction::RunAgain, "its worker was cancelled or preempted".into()),
            };
            self.unassign(id, lease, member);
            self.record_attempt(id, member, Verdict::Lost(cause), next);
        }
        let sent_ahead = self.take_back(id, |_, _| true);
        self.requeue(&sent_ahead);
        self.remove_executor(id);
    }

    /// What becomes of a member that has been cut off, and the words for its attempt.
    fn after_time_limit(&mut self, member: Member, lease: LeaseId) -> (NextAction, String) {
        let run_again = (NextAction::RunAgain, "its worker reached its time limit".into());
        let request = self.request_of(member.job);
        // Nobody knows when an adopted member began, and a service never finishes.
        let lease = self.leases.get(lease).filter(|lease| !lease.is_adopted() && !request.is_service);
        let known = lease.and_then(|lease| Some((lease.running_since, self.lifetime_of(lease.agent())?)));
        let Some((since, lifetime)) = known else { return run_again };
        let ran = lifetime.ends - since;
        if since - lifetime.began > freshness(lifetime) + START_TIME {
            self.durations.of_members.insert(member, (ran * 2).min(longest_guess(lifetime)));
            return run_again;
        }
        let longer = lifetime.length() + LONGEST_FRESHNESS;
        let lives_longer = |other: Option<Lifetime>| other.is_none_or(|other| other.length() > longer);
        if self.agents.fitting(request).any(|(_, agent)| lives_longer(agent.info.lifetime)) {
            self.durations.of_members.insert(member, longer);
            return run_again;
        }
        let cause = format!(
            "it cannot fit in the time limit, as it had not finished after the {} s that a new worker has; \
             ask for a longer --time",
            ran.as_secs()
        );
        (NextAction::GiveUp("it cannot fit in the time limit"), cause)
    }
}
