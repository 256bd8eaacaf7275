//! A job, as it is handed to the core.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::resources::Resources;
use anagrammer_spec::items::Items;
use compact_str::CompactString;

use super::{AgentId, AgentInfo, Limits, Source};

/// The named queue of a job that names none.
pub const DEFAULT_QUEUE: &str = "default";

/// Work to be done: an array of members that share a spec, and differ in their items.
#[derive(Clone, Debug)]
pub struct Job {
    /// Shown to everyone who can see the cluster, so never the job's arguments.
    pub name: CompactString,
    /// What each member needs of its host.
    pub request: ResourceRequest,
    /// Lower runs first.
    pub priority: i32,
    /// How often a member that fails by itself runs again. The cluster's losses have a budget of their own.
    pub retries: u32,
    /// The wait before the first retry. Each further one doubles it.
    pub backoff: Duration,
    /// How long an attempt may run. Its executor sees to that, and the core keeps it off hosts that have less time left.
    pub timeout: Option<Duration>,
    /// The first member to succeed ends the job.
    pub race: bool,
    /// What holds its members back, beside the room for them.
    pub limits: Limits,
    /// It may start with no members and be given more, and does not end until it is sealed or stopped. Sealing clears
    /// this.
    pub is_open_ended: bool,
    /// Each member that comes free waits, until the driver lets it through or gives it a result. See
    /// [`super::Record::Gated`].
    pub is_gated: bool,
    /// Its items are [calls](anagrammer_proto::call::Call), which may need others.
    pub has_calls: bool,
    /// Its members' inputs have to be brought to their hosts, so each prefers the host that made them.
    pub follows_inputs: bool,
    /// An earlier job. When that one is stopped or ends, this one is cancelled.
    pub parent: Option<JobId>,
    /// What to run. Only the executor looks inside.
    pub spec: Json,
    /// A part of the spec that many jobs have in common. A store keeps it once, apart from them.
    pub environment: Option<Json>,
    /// One for each member.
    pub items: Items,
}

impl Job {
    /// A job in the default queue, with no constraints and no retries.
    pub fn new(kind: ExecutorKind, name: &str, resources: Resources, spec: Json, items: Items) -> Job {
        let request = ResourceRequest {
            kind,
            resources,
            queue: Arc::from(DEFAULT_QUEUE),
            owner: Arc::default(),
            is_held: false,
            constraints: BTreeMap::new(),
            image: None,
            is_service: false,
            only_for: None,
            set_aside: Default::default(),
        };
        Job {
            name: name.into(),
            request,
            priority: 0,
            retries: 0,
            backoff: Duration::ZERO,
            timeout: None,
            race: false,
            limits: Limits::default(),
            is_open_ended: false,
            is_gated: false,
            has_calls: false,
            follows_inputs: false,
            parent: None,
            spec,
            environment: None,
            items,
        }
    }
}

/// All that a job asks of its slot. Jobs with equal requests share a ready queue, and its leases.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResourceRequest {
    /// The program that runs its members.
    pub kind: ExecutorKind,
    /// What each member needs.
    pub resources: Resources,
    /// The named queue whose rule applies to it.
    pub queue: Arc<str>,
    /// Whose job it is. Owners take turns within a named queue.
    pub owner: Arc<str>,
    /// Whether a user keeps its members from starting.
    pub is_held: bool,
    /// Values that `hostname` and an agent's attributes must have.
    pub constraints: BTreeMap<String, String>,
    /// A container image for its executor.
    pub image: Option<Arc<str>>,
    /// Whether its members run until they are stopped. They are never sent ahead, nor ever given up.
    pub is_service: bool,
    /// For a job that has limits, their [holder](Limits::holder), so that no other has the same request. The core fills
    /// this in.
    pub only_for: Option<JobId>,
    /// The agents that could not start the job, with their host names. The core fills this in, and it is not stored.
    pub set_aside: BTreeMap<AgentId, Arc<str>>,
}

impl ResourceRequest {
    /// Whether it asks for nothing. Such a member gets a lease of its own at once, even on a host that is full or reserved.
    pub fn needs_no_resources(&self) -> bool {
        self.resources == Resources::NONE
    }

    /// Whether a member may wait in a lease behind another.
    pub(super) fn allows_sending_ahead(&self) -> bool {
        !self.is_service && !self.needs_no_resources()
    }

    /// Whether the agent meets the constraints, and has not been set aside.
    pub(super) fn suits(&self, agent: &AgentId, agent_info: &AgentInfo) -> bool {
        let meets = |(key, value): (&String, &String)| match key.as_str() {
            "hostname" | "host" => agent_info.host.eq_ignore_ascii_case(value),
            _ => agent_info
                .attributes
                .get(key)
                .is_some_and(|has| has == value || (agent.source == Source::Mesos && is_same_number(has, value))),
        };
        self.constraints.iter().all(meets) && !self.set_aside.contains_key(agent)
    }

    pub(super) fn suits_all(&self) -> bool {
        self.constraints.is_empty() && self.set_aside.is_empty()
    }

    /// The request without who makes it. Any slot that suits one such request suits all.
    pub(super) fn shape(&self) -> ResourceRequest {
        ResourceRequest { queue: Arc::default(), owner: Arc::default(), is_held: false, only_for: None, ..self.clone() }
    }

    pub(super) fn without_set_asides(&self) -> ResourceRequest {
        ResourceRequest { set_aside: BTreeMap::new(), ..self.clone() }
    }
}

/// Mesos keeps an attribute that looks like a number as that number: `20.10` arrives as `20.1`, and `07` as `7`.
fn is_same_number(one: &str, other: &str) -> bool {
    matches!((one.parse::<f64>(), other.parse::<f64>()), (Ok(one), Ok(other)) if one == other)
}
