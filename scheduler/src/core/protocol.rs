//! What goes into the core and what comes out.

use std::sync::Arc;

use anagrammer_proto::job::{ExecutorKind, JobId, Member, Outcome};
use anagrammer_proto::lease::{Grant, LeaseId, Order, Report};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::stream::Envelope;

use super::Job;

/// Routes a command back to where an offer came from. The core never looks at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Local,
    Mesos,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId {
    pub source: Source,
    pub name: Arc<str>,
}

/// Never used twice, so a new executor cannot be mistaken for one on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExecutorId(pub u64);

#[derive(Clone, Debug)]
pub struct Offer {
    pub id: String,
    pub agent: AgentId,
    pub host: Arc<str>,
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
    AgentLost(AgentId),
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
        agent: AgentId,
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
            Command::Answer { agent, .. } | Command::Send { agent, .. } | Command::Shutdown { agent, .. } => {
                Some(agent.source)
            }
            Command::Synced { source, .. } => Some(*source),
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
    pub grant: Grant,
}

/// A change that must be stored before anyone is told of it.
#[derive(Clone, Debug)]
pub enum Record {
    Submitted(JobId, Arc<Job>),
    Leased { lease: LeaseId, executor: ExecutorId, kind: ExecutorKind, agent: AgentId },
    Assigned { first: Member, count: u32, executor: ExecutorId },
    Requeued(Member),
    Finished(Member, Verdict),
}

/// The one result that is kept for a member.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Ran(Outcome),
    /// The cluster lost it too often. This is the last cause.
    Lost(String),
}

#[derive(Debug)]
pub enum Action {
    /// Answer with [`super::Core::stored`]. No command that depends on these records comes before that.
    Store(Vec<Record>),
    Command(Command),
}
