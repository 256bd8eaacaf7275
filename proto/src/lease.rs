//! What the scheduler and an executor say to each other about leases.
//!
//! A lease is one slot on an executor. It runs members of one shape, one after another.

use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::job::{ExecutorKind, JobId, Json, Member, Outcome};
use crate::memory::{MemoryGrant, MemoryUse};
use crate::stream::Envelope;

/// The number of a lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LeaseId(pub u64);

/// Where an executor sends output and fetches files, with a token that is good for its own jobs only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// Where this executor's host reaches the server.
    pub url: String,
    /// The executor's own token.
    pub token: String,
    /// Whether the executor should connect there for its stream too, to spare the master.
    #[serde(default)]
    pub takes_stream: bool,
}

/// Never used twice, so a new executor cannot be mistaken for one on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExecutorId(pub u64);

/// Opens a lease, with its first member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// Which start of the scheduler this comes from.
    pub epoch: u64,
    /// How many orders the executor had been sent before this. A grant may overtake them, and they are not meant for it.
    #[serde(default)]
    pub earlier_orders: u64,
    /// The new lease.
    pub lease: LeaseId,
    /// Which executor runs its members.
    pub kind: ExecutorKind,
    /// After this long the lease starts nothing more.
    pub term: Duration,
    /// The memory of each member, and of the host.
    #[serde(default)]
    pub memory: MemoryGrant,
    /// The gpus that its members may use, by their host's names for them. On Mesos the executor fills this in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
    /// The first member to run.
    pub member: Member,
    /// What that member's job is to do.
    pub spec: Json,
    /// The submitter's variables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Json>,
    /// That member's array index, line or word.
    pub item: String,
    /// Filled in by the offer source, which knows the route.
    pub contact: Option<Contact>,
}

/// Consecutive members of one job, from the index `first` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// The lease that is to run them.
    pub lease: LeaseId,
    /// The job that they belong to.
    pub job: JobId,
    /// What the job is to do. It is left out while it is the same as the lease's last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Json>,
    /// The submitter's variables. They are left out in the same way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Json>,
    /// The index of the first member.
    pub first: u32,
    /// Each member's array index, line or word.
    pub items: BatchItems,
}

/// A slow job goes alone and its item is short, so most batches need no allocation.
pub type BatchItems = SmallVec<[CompactString; 1]>;

/// What the scheduler tells an executor to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Run these members, after those that the lease has already.
    Run(Batch),
    /// Return the unstarted members, all but the first `keep`. Always answered, by [`Report::Returned`].
    Recall {
        /// The lease that has them.
        lease: LeaseId,
        /// How many of them stay.
        keep: usize,
    },
    /// Return the unstarted members, and end the lease once the running one is done.
    End(LeaseId),
    /// Return the job's unstarted members, and stop those that run.
    Cancel(JobId),
    /// A restarted scheduler's first order: end every lease, and answer with [`Report::Holding`].
    Hello(Option<Contact>),
    /// What the members of the host's other executors use. Only one that has sent [`Report::Memory`] is told.
    Neighbours(MemoryUse),
}

impl Order {
    /// Asks for nothing but the stream's confirmation, as no job has this id.
    pub const PROBE: Order = Order::Cancel(JobId(0));
}

/// What an executor tells the scheduler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Report {
    /// The lease's grant has arrived.
    Began(LeaseId),
    /// A member's attempt has ended.
    Done {
        /// The lease that ran it.
        lease: LeaseId,
        /// The member.
        member: Member,
        /// How long it ran, in microseconds.
        micros: u64,
        /// How it ended.
        outcome: Outcome,
    },
    /// These never started, so they are safe to hand out again.
    Returned {
        /// The lease that had them.
        lease: LeaseId,
        /// The members.
        members: Vec<Member>,
    },
    /// The lease takes no more members.
    Closed(LeaseId),
    /// All the members that are still to be accounted for. Any other never arrived.
    Holding(Vec<Member>),
    /// What its members use now.
    Memory(MemoryUse),
}

/// All that an offer source delivers to an executor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToExecutor {
    /// A new lease.
    Grant(Grant),
    /// The next part of the scheduler's stream of orders.
    Orders(Envelope<Order>),
    /// The source wants this lease's resources back.
    Revoke(LeaseId),
    /// Start no more members, and say [`FromExecutor::Forgotten`] as soon as the scheduler has every result.
    Drain,
}

/// All that an executor hands to its offer source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromExecutor {
    /// The next part of the executor's stream of reports.
    Reports(Envelope<Report>),
    /// The lease is over and its resources are free.
    Released(LeaseId),
    /// It has nothing to run or to report, and is drained or has long heard nothing. It may as well exit.
    Forgotten,
}
