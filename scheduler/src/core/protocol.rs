//! What goes into the core and what comes out.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member, Outcome};
pub use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::lease::{Grant, LeaseId, Order, Report};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::stream::Envelope;
use anagrammer_proto::time::Time;
use serde::{Deserialize, Serialize};

use super::{Items, List, ResourceRequest, RetryCounts};

/// The name of the scheduler's own machine, as an agent.
pub const LOCAL: &str = "local";
/// Only that machine has this attribute, so a constraint on it keeps a job there.
pub const LOCAL_ATTRIBUTE: (&str, &str) = ("anagrammer.local", "true");
/// The same for the hosts that have that machine's folders, itself included.
pub const SHARED_FOLDERS_ATTRIBUTE: (&str, &str) = ("anagrammer.shared-folders", "true");

/// Routes a command back to where an offer came from. The core never looks at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// This machine and the workers.
    Hosts,
    Mesos,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AgentId {
    pub source: Source,
    pub name: Arc<str>,
}

impl AgentId {
    pub fn is_local(&self) -> bool {
        self.source == Source::Hosts && *self.name == *LOCAL
    }
}

/// What an agent says about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentInfo {
    pub host: Arc<str>,
    /// For its source to find the route to it again after a restart.
    pub address: String,
    pub attributes: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub id: String,
    pub agent: AgentId,
    pub agent_info: Arc<AgentInfo>,
    pub resources: Resources,
}

/// From an offer source to the core.
#[derive(Clone, Debug)]
pub enum Event {
    Offer(Offer),
    Reports(ExecutorId, Envelope<Report>),
    LeaseEnded(LeaseId, Ending),
    ExecutorLost {
        executor: ExecutorId,
        cause: String,
    },
    /// It has exited, but its tasks have yet to say why. It gets no new ones.
    ExecutorLeaving(ExecutorId),
    AgentLost(AgentId),
    /// Whether the source can pass messages on. While it cannot, its executors' silence means nothing.
    Connected(Source, bool),
    /// The framework's id is stored like all else, so before anything is launched under it.
    Framework(Option<String>),
    /// Asks for [`Command::Synced`] once all that came before is stored.
    Sync {
        source: Source,
        token: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// The executor let go of it, and accounts for its members itself.
    Released,
    /// The offer was gone, so nothing started and nobody is to blame.
    Withdrawn,
    /// The source has no such task, and perhaps never had.
    Missing(String),
    Failed(String),
}

/// From the core to an offer source.
#[derive(Clone, Debug)]
pub enum Command {
    /// Every offer gets one of these. What the launches do not use is declined.
    Answer {
        agent: AgentId,
        offer: String,
        launches: Vec<Launch>,
    },
    Send {
        source: Source,
        executor: ExecutorId,
        orders: Envelope<Order>,
    },
    Shutdown {
        agent: AgentId,
        executor: ExecutorId,
    },
    Synced {
        source: Source,
        token: u64,
    },
    /// Jobs wait, and something has changed that may let them start.
    Revive,
    /// No job waits for an offer.
    Suppress,
}

impl Command {
    /// `None` for the commands that go to every source.
    pub fn source(&self) -> Option<Source> {
        match self {
            Command::Answer { agent, .. } | Command::Shutdown { agent, .. } => Some(agent.source),
            Command::Send { source, .. } | Command::Synced { source, .. } => Some(*source),
            Command::Revive | Command::Suppress => None,
        }
    }
}

/// One new lease. The source starts the executor if it is not running yet.
#[derive(Clone, Debug)]
pub struct Launch {
    pub executor: ExecutorId,
    pub name: String,
    pub resources: Resources,
    pub image: Option<Arc<str>>,
    pub grant: Grant,
}

/// A change that must be stored before anyone is told of it.
#[derive(Clone, Debug)]
pub enum Record {
    Framework(Option<String>),
    Leased {
        lease: LeaseId,
        request: Arc<ResourceRequest>,
        executor: ExecutorId,
        agent: AgentId,
        agent_info: Arc<AgentInfo>,
    },
    LeaseEnded(LeaseId),
    ExecutorEnded(ExecutorId),
    Assigned {
        first: Member,
        count: u32,
        executor: ExecutorId,
        lease: LeaseId,
    },
    /// It came back unstarted.
    Requeued(Member),
    Attempted(Attempt),
    /// One of the jobs that it comes after has succeeded.
    DependencyMet {
        job: JobId,
        after: JobId,
    },
    /// No more of it starts. It is cancelled, skipped or, as a race that has been won, succeeded.
    Stopped(JobId, State),
    Ended(JobId, State),
    /// It is open and not stopped, and of its attempts only the successes still count.
    Reopened(JobId),
    Grown(JobId, Items),
    /// An open-ended job has more members, from the index `first` on.
    Appended {
        job: JobId,
        first: u32,
        items: List,
    },
    /// The job is open-ended no longer.
    Sealed(JobId),
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub member: Member,
    pub agent_info: Arc<AgentInfo>,
    pub verdict: Verdict,
    /// Whether this is the member's result. It has exactly one.
    pub last: bool,
    /// Unless it is the last: what the member has used of its budgets, this attempt included.
    pub retry_counts: RetryCounts,
    /// When the member is ready again, if not at once.
    pub retry_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Ran(Outcome),
    /// Its executor was lost, for this cause.
    Lost(String),
}

#[derive(Debug)]
pub enum Action {
    /// Answer with [`super::Core::stored`]. No command that depends on these records comes before that.
    Store(Vec<Record>),
    Command(Command),
}
