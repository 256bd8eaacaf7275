//! What goes into the core and what comes out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::{AttemptOutcome, State};
use anagrammer_proto::command::CommandResult;
use anagrammer_proto::host::Eviction;
use anagrammer_proto::job::{JobId, Json, Member, Outcome};
pub use anagrammer_proto::lease::ExecutorId;
use anagrammer_proto::lease::{Grant, LeaseId, Order, Report};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::stream::Envelope;
use anagrammer_proto::time::Time;

use super::{Items, JobChange, List, ResourceRequest, RetryCounts, Skip};

/// The name of the scheduler's own machine, as an agent.
pub const LOCAL: &str = "local";
/// An attribute that only that machine has, so a constraint on it keeps a job there.
pub const LOCAL_ATTRIBUTE: (&str, &str) = ("anagrammer.local", "true");
/// An attribute of the hosts that have that machine's folders, itself included.
pub const SHARED_FOLDERS_ATTRIBUTE: (&str, &str) = ("anagrammer.shared-folders", "true");

/// Where offers come from, and where the commands that answer them go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// This machine and the workers.
    Hosts,
    /// A Mesos master.
    Mesos,
}

/// Names a host that makes offers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId {
    /// The source that speaks for it.
    pub source: Source,
    /// Unique within that source.
    pub name: Arc<str>,
}

impl AgentId {
    /// Whether it is the scheduler's own machine.
    pub fn is_local(&self) -> bool {
        self.source == Source::Hosts && *self.name == *LOCAL
    }
}

/// What an agent says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentInfo {
    /// Its host name.
    pub host: Arc<str>,
    /// For its source to find the route to it again after a restart.
    pub address: String,
    /// What jobs' constraints are matched against.
    pub attributes: BTreeMap<String, String>,
    /// The names of its gpus. Mesos gives none. This is not stored.
    pub gpus: Vec<String>,
    /// All that it has. Mesos does not say. This is not stored either.
    pub size: Option<Resources>,
    /// From when to when it is there, if it has a time limit. Nor is this stored.
    pub lifetime: Option<Lifetime>,
}

/// The time that a host with a time limit has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lifetime {
    /// When it first offered.
    pub began: Time,
    /// When it stops its members.
    pub ends: Time,
}

impl Lifetime {
    /// How long it is.
    pub fn length(self) -> Duration {
        self.ends - self.began
    }
}

/// Free resources on one agent, which the core may use until it has answered.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The source's name for it, which comes back in [`Command::Answer`].
    pub id: String,
    /// Where the resources are.
    pub agent: AgentId,
    /// What that agent says about itself.
    pub agent_info: Arc<AgentInfo>,
    /// How much is free. It may be nothing.
    pub resources: Resources,
}

/// From an offer source to the core.
#[derive(Clone, Debug)]
pub enum Event {
    /// Resources are free.
    Offer(Offer),
    /// A message of an executor's stream has arrived.
    Reports(ExecutorId, Envelope<Report>),
    /// A lease no longer holds its resources.
    LeaseEnded(LeaseId, Ending),
    /// An executor is gone, with all of its leases.
    ExecutorLost {
        /// Which one.
        executor: ExecutorId,
        /// Why, in words for the user.
        cause: String,
    },
    /// An executor is gone, as its host had to go. Its members are not to blame.
    ExecutorEvicted(ExecutorId, Eviction),
    /// An executor has exited, but its tasks have yet to say why. It gets no new ones.
    ExecutorLeaving(ExecutorId),
    /// An agent wants no more work, and goes when its members have ended.
    AgentLeaving(AgentId),
    /// An agent's connection has broken. Its next offer says that it is back.
    AgentAway(AgentId),
    /// An agent is gone. Its executors and leases get events of their own.
    AgentLost(AgentId),
    /// Whether the source can pass messages on. While it cannot, its executors' silence means nothing.
    Connected(Source, bool),
    /// Mesos has given the framework this id, or has removed the framework. That is stored before anything is launched.
    Framework(Option<String>),
    /// Asks for [`Command::Synced`] once all that came before is stored.
    Sync {
        /// Who asks.
        source: Source,
        /// Comes back in the answer.
        token: u64,
    },
}

/// How a lease ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// The executor let go of it, and accounts for its members itself.
    Released,
    /// The offer was gone, so nothing started and nobody is to blame.
    Withdrawn,
    /// The source has no such task, and perhaps never had.
    Missing(String),
    /// Its task failed, for this cause.
    Failed(String),
    /// Its executor's container has reached its limit of memory, and was destroyed. This has the source's words for it.
    OutOfMemory(String),
}

/// From the core to an offer source.
#[derive(Clone, Debug)]
pub enum Command {
    /// Every offer gets one of these. What the launches do not use is declined.
    Answer {
        /// The offer's agent.
        agent: AgentId,
        /// The offer's id.
        offer: String,
        /// The leases to open on it.
        launches: Vec<Launch>,
    },
    /// Pass a message on to an executor. It may be lost, as the core repeats it until it is confirmed.
    Send {
        /// The executor's source.
        source: Source,
        /// Who it is for.
        executor: ExecutorId,
        /// The message.
        orders: Envelope<Order>,
    },
    /// End an executor, which the core has forgotten.
    Shutdown {
        /// Where it runs.
        agent: AgentId,
        /// Which one.
        executor: ExecutorId,
    },
    /// All that came before an [`Event::Sync`] is stored.
    Synced {
        /// Who asked.
        source: Source,
        /// The token that it gave.
        token: u64,
    },
    /// Jobs wait, and something has changed that may let them start.
    Revive,
    /// No job waits for an offer.
    Suppress,
}

impl Command {
    /// The source that it goes to, or `None` if it goes to all.
    pub fn source(&self) -> Option<Source> {
        match self {
            Command::Answer { agent, .. } | Command::Shutdown { agent, .. } => Some(agent.source),
            Command::Send { source, .. } | Command::Synced { source, .. } => Some(*source),
            Command::Revive | Command::Suppress => None,
        }
    }
}

/// One new lease.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The executor that gets it. The source starts that if it is not running yet.
    pub executor: ExecutorId,
    /// The task's name, which everyone who can see the cluster sees.
    pub name: String,
    /// What it takes of the offer.
    pub resources: Resources,
    /// A container image for the executor.
    pub image: Option<Arc<str>>,
    /// What the executor is told.
    pub grant: Grant,
}

/// A change that must be stored before anyone is told of it.
#[derive(Clone, Debug)]
pub enum Record {
    /// See [`Event::Framework`].
    Framework(Option<String>),
    /// A lease is about to be launched. Its executor may be new.
    Leased {
        /// Its id.
        lease: LeaseId,
        /// What it was opened for.
        request: Arc<ResourceRequest>,
        /// The gpus that it is given.
        gpus: Vec<String>,
        /// The executor that gets it.
        executor: ExecutorId,
        /// Where that runs.
        agent: AgentId,
        /// What that agent says about itself.
        agent_info: Arc<AgentInfo>,
    },
    /// A lease is over. Its executor may still owe results.
    LeaseEnded(LeaseId),
    /// An executor is over, and has no leases or members left.
    ExecutorEnded(ExecutorId),
    /// Consecutive members of one job are about to be sent out.
    Assigned {
        /// The first of them.
        first: Member,
        /// How many there are.
        count: u32,
        /// The executor that gets them.
        executor: ExecutorId,
        /// The lease that they run in.
        lease: LeaseId,
    },
    /// A member has come back unstarted.
    Requeued(Member),
    /// A member has run, or was lost. No executor has it any longer.
    Attempted(Attempt),
    /// A job that another waits for as a whole has succeeded, or has ended if any outcome will do.
    DependencyMet {
        /// The job that waited.
        job: JobId,
        /// The job that it waited for.
        after: JobId,
    },
    /// A job whose end was awaited is retried, and so is awaited again.
    DependencyRenewed {
        /// The job that waits.
        job: JobId,
        /// The job that is retried.
        after: JobId,
    },
    /// Members of a gated job have come free, and wait for [`super::Core::let_through`] or [`super::Core::reuse`].
    ///
    /// There is nothing to write down. It is a record so that the driver hears of it only once all that the members
    /// need is stored. After a restart or a retry, it comes again for each that has no result and does not run.
    Gated {
        /// Which job.
        job: JobId,
        /// Their indexes.
        members: Range<u32>,
    },
    /// Members of an open job are dropped, as their caller has withdrawn them.
    Withdrawn {
        /// Which job.
        job: JobId,
        /// Their indexes.
        members: Range<u32>,
    },
    /// Members of a job do not run, unless a retry brings them back.
    Skipped(JobId, Skip),
    /// A job is open, as a retry of an earlier job has brought back members that were skipped.
    Unskipped {
        /// Which job.
        job: JobId,
        /// Those that stay skipped.
        skipped: Vec<Skip>,
    },
    /// An open-ended job has been retried, and nobody is left to give it items. Its members to come are dropped.
    Abandoned {
        /// Which job.
        job: JobId,
        /// The index that its next member would have had.
        first: u32,
    },
    /// No more of a job starts. It is cancelled, skipped or, as a race that has been won, succeeded.
    Stopped(JobId, State),
    /// A job is about to be stopped as failed, for this reason, which is not that of any member.
    GaveUp(JobId, String),
    /// A job is over, in this state.
    Ended(JobId, State),
    /// A job is open and not stopped, and of its attempts only the successes still count.
    Reopened(JobId),
    /// A job is open and not stopped, and the attempts so far of some of its members no longer count.
    MembersReopened {
        /// Which job.
        job: JobId,
        /// Those members, in order. Each had failed, was dropped or was skipped.
        members: Vec<u32>,
        /// See [`super::Progress::dropped`].
        dropped: Vec<Range<u32>>,
        /// Those that stay skipped.
        skipped: Vec<Skip>,
    },
    /// A job now has these items, which begin with those that it had.
    Grown(JobId, Items),
    /// An open-ended job has more members.
    Appended {
        /// Which job.
        job: JobId,
        /// The index of the first new member.
        first: u32,
        /// The new members' items.
        items: List,
    },
    /// An open job has been changed.
    Updated(JobId, JobChange),
    /// A job, and with it its children, is held or released. It is held no longer than until it ends.
    Held {
        /// Which job.
        job: JobId,
        /// False for a release.
        is_held: bool,
    },
    /// A job is open-ended no longer.
    Sealed(JobId),
}

/// One try at running a member, and what follows from it.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Which member.
    pub member: Member,
    /// Where it was tried.
    pub agent_info: Arc<AgentInfo>,
    /// How it went.
    pub verdict: Verdict,
    /// Whether this is the member's result.
    pub last: bool,
    /// Whether the member did not run, and took over an earlier result.
    pub is_reused: bool,
    /// Unless it is the last: what the member has used of its budgets, this attempt included.
    pub retry_counts: RetryCounts,
    /// When the member is ready again, if not at once.
    pub retry_at: Option<Time>,
}

/// How an attempt went.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Its executor reported this.
    Ran(Outcome),
    /// Its executor was lost, for this cause.
    Lost(String),
}

impl Verdict {
    /// Its name in the API.
    pub fn outcome(&self) -> AttemptOutcome {
        match self {
            Verdict::Ran(Outcome::Succeeded(_)) => AttemptOutcome::Succeeded,
            Verdict::Ran(Outcome::Failed(_)) => AttemptOutcome::Failed,
            Verdict::Ran(Outcome::Unstartable(_)) => AttemptOutcome::Unstartable,
            Verdict::Ran(Outcome::HostFault(_)) => AttemptOutcome::HostFault,
            Verdict::Ran(Outcome::Interrupted(_)) => AttemptOutcome::Interrupted,
            Verdict::Ran(Outcome::OutOfMemory(_)) => AttemptOutcome::OutOfMemory,
            Verdict::Lost(_) => AttemptOutcome::Lost,
        }
    }

    /// What the executor reported, or else a report that says why it did not.
    pub fn report(&self) -> Json {
        match self {
            Verdict::Ran(outcome) => outcome.result().clone(),
            Verdict::Lost(cause) => {
                Json::of(&CommandResult { error: Some(format!("lost: {cause}")), ..CommandResult::default() })
            }
        }
    }
}

/// What the core asks of its driver.
#[derive(Debug)]
pub enum Action {
    /// Store these, and answer with [`super::Core::stored`]. No command that depends on them comes before that.
    Store(Vec<Record>),
    /// Pass this on to its source.
    Command(Command),
}

/// Why a job cannot be changed as was asked.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Conflict {
    /// It never existed, or has been pruned.
    #[error("there is no job {0}")]
    Unknown(JobId),
    /// It cannot be retried until its running members have stopped.
    #[error("job {0} is still being cancelled")]
    Cancelling(JobId),
    /// Other jobs may have gone ahead on its success.
    #[error("job {0} has succeeded, so none of it runs again")]
    Succeeded(JobId),
    /// Each of the members that a retry names has succeeded, runs or waits.
    #[error("none of those members of job {0} has failed or was cancelled or skipped")]
    NothingToRetry(JobId),
    /// A retry would only be skipped again.
    #[error("job {job} comes after job {earlier}, which did not succeed; retry that one")]
    EarlierFailed {
        /// The job to be retried.
        job: JobId,
        /// The job that it comes after.
        earlier: JobId,
    },
    /// The same, and the earlier job can no longer be retried.
    #[error("job {job} comes after job {earlier}, which did not succeed and has been removed; submit both again")]
    EarlierPruned {
        /// The job to be retried.
        job: JobId,
        /// The job that it comes after.
        earlier: JobId,
    },
    /// A retry would only be cancelled again.
    #[error("job {job} is a step of job {parent}, which is over; retry that one")]
    ParentOver {
        /// The job to be retried.
        job: JobId,
        /// Its parent.
        parent: JobId,
    },
    /// A step is held and released with its parent.
    #[error("job {job} is a step of job {parent}; hold or release that one")]
    Step {
        /// The step.
        job: JobId,
        /// Its parent.
        parent: JobId,
    },
    /// It has ended or is stopped, so it takes no more members and no changes.
    #[error("job {0} is over")]
    Over(JobId),
    /// Only a job of numbers can grow.
    #[error("job {0} has a list of items, so it cannot grow")]
    HasList(JobId),
    /// Only an open-ended job with a list of items takes more.
    #[error("job {0} takes no more items")]
    Sealed(JobId),
    /// Its indexes would overflow.
    #[error("job {0} cannot have more than {most} members", most = u32::MAX)]
    Full(JobId),
}
