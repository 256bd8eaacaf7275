//! What the core can tell about its jobs and agents: above all, why a job waits.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anagrammer_proto::api::{AgentView, QueueView};
use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;

use super::named_queues::NamedQueue;
use super::{Core, DEFAULT_QUEUE, ExecutorId, ResourceRequest, SHARED_FOLDERS_ATTRIBUTE};

#[derive(Clone, Debug, PartialEq)]
pub enum Waiting {
    After(Vec<JobId>),
    Backoff,
    Paused(Arc<str>),
    Capped(Arc<str>, u32),
    NoOffers {
        wanted: Resources,
    },
    Constraints(BTreeMap<String, String>),
    SetAside,
    /// Every host that it fits is suspended. This is one of them.
    HostTrouble(Arc<str>),
    TooLarge {
        wanted: Resources,
        most: Resources,
    },
    Busy {
        wanted: Resources,
    },
}

impl Core {
    /// Why members of the job wait or, if none does, why those of one of its children do.
    pub fn waiting(&self, job: JobId) -> Option<Waiting> {
        self.own_reason(job).or_else(|| self.children_of(job).find_map(|child| self.waiting(child)))
    }

    /// How many members the job has, or `None` if it is not open.
    pub fn member_count(&self, job: JobId) -> Option<u32> {
        self.jobs.get(&job).map(|open| open.job.items.count())
    }

    fn own_reason(&self, job: JobId) -> Option<Waiting> {
        let open = self.jobs.get(&job)?;
        let request = &self.lines[&open.line].request;
        let counts = open.members.counts();
        let (rule, wanted) = (self.rule(&request.queue), request.resources);
        Some(match self.agents.most_for(request) {
            _ if counts.waiting() == 0 => return None,
            _ if !open.after.is_empty() => Waiting::After(open.after.iter().copied().collect()),
            _ if counts.waiting() == counts.backoff => {
                self.only_sick_host(request).map_or(Waiting::Backoff, Waiting::HostTrouble)
            }
            _ if rule.paused => Waiting::Paused(request.queue.clone()),
            _ if !request.needs_no_resources() && self.is_at_cap(&request.queue) => {
                Waiting::Capped(request.queue.clone(), rule.cap?)
            }
            _ if self.agents.any_fits(request) => {
                self.only_sick_host(request).map_or(Waiting::Busy { wanted }, Waiting::HostTrouble)
            }
            Some(most) => Waiting::TooLarge { wanted, most },
            None if !request.set_aside.is_empty() => Waiting::SetAside,
            None if request.constraints.is_empty() => Waiting::NoOffers { wanted },
            None => Waiting::Constraints(request.constraints.clone()),
        })
    }

    fn only_sick_host(&self, request: &ResourceRequest) -> Option<Arc<str>> {
        let are_all_suspended = self.agents.fitting(request).all(|(id, _)| self.is_suspended(id));
        self.agents
            .fitting(request)
            .next()
            .filter(|_| are_all_suspended)
            .map(|(_, agent)| agent.agent_info.host.clone())
    }

    pub fn hosts_set_aside(&self, job: JobId) -> Vec<String> {
        self.jobs
            .get(&job)
            .iter()
            .flat_map(|open| self.lines[&open.line].request.set_aside.values())
            .map(|host| host.to_string())
            .collect()
    }

    pub fn holds(&self, executor: ExecutorId, job: JobId) -> bool {
        self.executors.get(&executor).is_some_and(|executor| executor.held.has_any_of(job))
    }

    /// Every queue that has a rule or work, and the default one.
    pub fn queues(&self) -> Vec<QueueView> {
        let view = |(name, queue): (&Arc<str>, &NamedQueue)| QueueView {
            name: name.to_string(),
            cap: queue.rule().cap,
            backlog: queue.rule().backlog,
            paused: queue.rule().paused,
            queued: queue.ready,
            running: queue.leases.iter().filter(|id| self.leases[id].held > 0).count() as u64,
        };
        let mut views = Vec::from_iter(self.queues.iter().map(view));
        if let Err(at) = views.binary_search_by(|view| view.name.as_str().cmp(DEFAULT_QUEUE)) {
            views.insert(at, QueueView { name: DEFAULT_QUEUE.into(), ..QueueView::default() });
        }
        views
    }

    pub fn agents(&self) -> Vec<AgentView> {
        let views = self.agents.iter().filter(|(_, agent)| agent.capacity() != Resources::NONE).map(|(id, agent)| {
            let ([cpus, mem, gpus], agent_info) = (agent.capacity().amounts(), &agent.agent_info);
            let [cpus_in_use, mem_in_use, _] = agent
                .leases
                .iter()
                .map(|id| self.lines[&self.leases[id].line].request.resources)
                .sum::<Resources>()
                .amounts();
            AgentView {
                cpus_in_use,
                mem_in_use,
                id: id.name.to_string(),
                host: agent_info.host.to_string(),
                cpus,
                mem,
                gpus,
                leases: agent.leases.len(),
                attributes: agent_info.attributes.clone(),
            }
        });
        views.collect()
    }
}

/// Reads on from "waiting for".
impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Waiting::After(jobs) => {
                write!(f, "job {} to succeed", Vec::from_iter(jobs.iter().map(JobId::to_string)).join(", "))
            }
            Waiting::Backoff => write!(f, "the pause before a retry to end"),
            Waiting::Paused(queue) => write!(f, "the paused queue {queue} to be resumed"),
            Waiting::Capped(queue, cap) => write!(f, "a place under the queue {queue}'s cap of {cap}"),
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
            Waiting::SetAside => write!(f, "a host that can start its program"),
            Waiting::TooLarge { wanted, most } => {
                let lacking =
                    Resources::NAMES.into_iter().zip((*wanted - *most).amounts()).filter(|(_, missing)| *missing > 0.0);
                match Vec::from_iter(lacking.map(|(name, _)| name)).join(" or ").as_str() {
                    "" => write!(f, "an offer of {wanted}; no one agent has all of that"),
                    names => write!(
                        f,
                        "an offer of {wanted}; the most on offer has been {most}, so no agent has enough {names}"
                    ),
                }
            }
            Waiting::Busy { wanted } => write!(f, "its turn, and for {wanted} to come free"),
        }
    }
}
