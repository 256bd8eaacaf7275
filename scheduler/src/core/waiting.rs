//! What the core can tell about its jobs: above all, why one waits.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;

use super::{Awaited, Core, ExecutorId, ResourceRequest, Rule, SHARED_FOLDERS_ATTRIBUTE};

/// Why a job's members have not started.
#[derive(Clone, Debug, PartialEq)]
pub enum Waiting {
    /// A user holds this job, which is itself or its parent.
    Held(JobId),
    /// It comes after these jobs.
    After(Vec<JobId>),
    /// It comes after these jobs, whatever their outcome.
    AfterAny(Vec<JobId>),
    /// They need members of these jobs.
    Members(Vec<JobId>),
    /// They wait at their job's gate.
    Gate,
    /// They are calls, and need the results of others.
    Calls,
    /// They pause before a retry.
    Backoff,
    /// The queue of this name is paused.
    Paused(Arc<str>),
    /// The queue of this name has reached this cap.
    Capped(Arc<str>, u32),
    /// As many of its members run as it allows, which is this many.
    MaxRunning(u32),
    /// Its delay between two starts is not over.
    Delay,
    /// It has run all that it was given, and is cancelled unless more comes within this time.
    Items(Duration),
    /// No agent has offered anything.
    NoOffers {
        /// What each member needs.
        wanted: Resources,
    },
    /// No agent meets these constraints.
    Constraints(BTreeMap<String, String>),
    /// Every agent that is left could not start its program.
    SetAside,
    /// Every host that it fits is suspended. This is one of them.
    HostTrouble(Arc<str>),
    /// Every host that it fits is drained. This is one of them.
    Drained(Arc<str>),
    /// Every host that it fits reaches its time limit before a member could finish, which takes this long.
    Time(Duration),
    /// No suitable agent is large enough.
    TooLarge {
        /// What each member needs.
        wanted: Resources,
        /// The most of each resource that any suitable agent has had.
        most: Resources,
    },
    /// The agents that it fits are busy.
    Busy {
        /// What each member needs.
        wanted: Resources,
    },
    /// The same, and another job has gpus or memory that it lacks.
    Occupied {
        /// What each member needs.
        wanted: Resources,
        /// The job that has the most of it.
        job: JobId,
        /// Which of the two it lacks.
        resource: &'static str,
        /// Where that job runs.
        host: Arc<str>,
    },
    /// A host has room for it, but that is kept for a job whose turn comes first.
    Reserved {
        /// That job.
        job: JobId,
        /// That host.
        host: Arc<str>,
    },
}

impl Core {
    /// Why members of the job wait or, if none does, why those of one of its children do.
    pub fn waiting(&self, job: JobId) -> Option<Waiting> {
        self.own_reason(job).or_else(|| self.jobs.children(job).find_map(|child| self.waiting(child)))
    }

    fn own_reason(&self, job: JobId) -> Option<Waiting> {
        let counts = self.jobs.get(job)?.members.counts();
        if counts.unfinished() == 0 && self.jobs[job].is_open_ended {
            return self.jobs.limits(job).items_timeout.map(Waiting::Items);
        }
        if counts.waiting() == 0 {
            return None;
        }
        if self.request_of(job).is_held {
            return Some(Waiting::Held(self.jobs.parent(job).unwrap_or(job)));
        }
        if self.jobs.is_blocked(job) {
            let (any, after): (Vec<_>, _) =
                self.jobs.dependencies(job).partition(|earlier| self.jobs.awaited(job, *earlier) == Awaited::End);
            return Some(if after.is_empty() { Waiting::AfterAny(any) } else { Waiting::After(after) });
        }
        if counts.ready + counts.backoff == 0 && self.jobs[job].members.are_calls() {
            return Some(Waiting::Calls);
        }
        if counts.ready + counts.backoff == 0 {
            let open = self.links.earlier_jobs(job).filter(|earlier| self.jobs.get(*earlier).is_some());
            return Some(if counts.gated > 0 { Waiting::Gate } else { Waiting::Members(open.collect()) });
        }
        let request = self.request_of(job);
        if counts.ready == 0 {
            return Some(self.host_trouble(request).unwrap_or(Waiting::Backoff));
        }
        let named = self.ready_queues.named_queue_of(self.jobs[job].ready_queue);
        if named.rule().paused {
            return Some(Waiting::Paused(request.queue.clone()));
        }
        if let Some(limit) = self.limit_in_the_way(job) {
            return Some(limit);
        }
        if named.is_at_cap() {
            return Some(Waiting::Capped(request.queue.clone(), named.rule().cap?));
        }
        if let Some(drain) = self.drain_in_the_way(request) {
            return Some(drain);
        }
        if let Some(duration) = self.time_in_the_way(job) {
            return Some(Waiting::Time(duration));
        }
        let wanted = request.resources;
        if self.agents.any_fits(request) {
            let obstacle = self.host_trouble(request).or_else(|| self.reservation_in_the_way(job));
            return Some(obstacle.or_else(|| self.job_in_the_way(job)).unwrap_or(Waiting::Busy { wanted }));
        }
        Some(match self.agents.most_for(request) {
            Some(most) => Waiting::TooLarge { wanted, most },
            None if !request.set_aside.is_empty() => Waiting::SetAside,
            None if request.constraints.is_empty() => Waiting::NoOffers { wanted },
            None => Waiting::Constraints(request.constraints.clone()),
        })
    }

    fn host_trouble(&self, request: &ResourceRequest) -> Option<Waiting> {
        let (_, first) = self.agents.fitting(request).next()?;
        let are_all_suspended = self.agents.fitting(request).all(|(id, _)| self.agents.is_suspended(id));
        are_all_suspended.then(|| Waiting::HostTrouble(first.info.host.clone()))
    }

    /// What an open job asks for at present, with the hosts that it has set aside.
    pub(super) fn request_of(&self, job: JobId) -> &ResourceRequest {
        &self.ready_queues[self.jobs[job].ready_queue].request
    }

    /// How many members the job has, or `None` if it is not open.
    pub fn member_count(&self, job: JobId) -> Option<u32> {
        self.jobs.get(job).map(|job| job.members.len())
    }

    /// The names of the hosts that the job keeps off, as they could not start it.
    pub fn hosts_set_aside(&self, job: JobId) -> Vec<String> {
        if self.jobs.get(job).is_none() {
            return Vec::new();
        }
        self.request_of(job).set_aside.values().map(|host| host.to_string()).collect()
    }

    /// Whether the executor has any member of the job.
    pub fn holds(&self, executor: ExecutorId, job: JobId) -> bool {
        self.executors.get(executor).is_some_and(|executor| executor.assignments.has_any_of(job))
    }

    /// The limits of a named queue.
    pub fn rule(&self, queue: &str) -> Rule {
        self.ready_queues.named().get(queue).map(|named| named.rule()).unwrap_or_default()
    }

    /// How many members are ready to run in a named queue.
    pub fn queued_in(&self, queue: &str) -> u64 {
        self.ready_queues.named().get(queue).map_or(0, |named| named.ready_members)
    }
}

/// Reads on from "waiting for".
impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |jobs: &[JobId]| Vec::from_iter(jobs.iter().map(JobId::to_string)).join(", ");
        match self {
            Waiting::Held(job) => write!(f, "`anagrammer release {job}`, as it is held"),
            Waiting::After(jobs) => write!(f, "job {} to succeed", list(jobs)),
            Waiting::AfterAny(jobs) => write!(f, "job {} to end", list(jobs)),
            Waiting::Members(jobs) => write!(f, "what its members need of job {} to succeed", list(jobs)),
            Waiting::Gate => write!(f, "the search for earlier results that it can reuse"),
            Waiting::Calls => write!(f, "the calls whose results its own calls need"),
            Waiting::Backoff => write!(f, "the pause before a retry to end"),
            Waiting::Paused(queue) => write!(f, "the paused queue {queue} to be resumed"),
            Waiting::Capped(queue, cap) => write!(f, "a place under the queue {queue}'s cap of {cap}"),
            Waiting::MaxRunning(most) => write!(f, "a place under its own limit of {most} at once"),
            Waiting::Delay => write!(f, "its delay between two starts to end"),
            Waiting::Items(timeout) => {
                write!(f, "more items; it is cancelled if its submitter is silent for {} s", timeout.as_secs())
            }
            Waiting::NoOffers { wanted } => {
                write!(f, "an offer of {wanted}; no agent or worker has offered anything yet")
            }
            Waiting::Constraints(all) => {
                let stated = all.iter().filter(|(key, _)| *key != SHARED_FOLDERS_ATTRIBUTE.0);
                let stated = Vec::from_iter(stated.map(|(key, value)| format!("{key}={value}"))).join(", ");
                let shares = "shares the job's folder (see `worker --shared-folders` and `submit --fresh`)";
                match (stated.is_empty(), all.contains_key(SHARED_FOLDERS_ATTRIBUTE.0)) {
                    (true, _) => write!(f, "a host that {shares}"),
                    (false, true) => write!(f, "an agent that meets the constraint {stated} and {shares}"),
                    (false, false) => write!(f, "an agent that meets the constraint {stated}"),
                }
            }
            Waiting::HostTrouble(host) => {
                write!(f, "a host that is not in trouble; {host} is, as its last attempt says, and is tried again soon")
            }
            Waiting::Drained(host) => write!(f, "a host that is not drained; {host} is, as is any other that fits it"),
            Waiting::Time(duration) => write!(f, "a host that has {} s left of its time limit", duration.as_secs()),
            Waiting::SetAside => write!(f, "a host that can start its program"),
            Waiting::TooLarge { wanted, most } => {
                let missing = (*wanted - *most).amounts();
                let lacking = Resources::NAMES.into_iter().zip(missing).filter(|(_, missing)| *missing > 0.0);
                match Vec::from_iter(lacking.map(|(name, _)| name)).join(" or ").as_str() {
                    "" => write!(f, "an offer of {wanted}; no one agent has all of that"),
                    names => write!(
                        f,
                        "an offer of {wanted}; the most on offer has been {most}, so no agent has enough {names}"
                    ),
                }
            }
            Waiting::Busy { wanted } => write!(f, "its turn, and for {wanted} to come free"),
            Waiting::Occupied { wanted, job, resource, host } => {
                write!(f, "its turn, and for {wanted} to come free; job {job} has {resource} that it needs on {host}")
            }
            Waiting::Reserved { job, host } => {
                write!(f, "job {job} to start, for which the room on {host} is reserved")
            }
        }
    }
}
