//! What the scheduler and a host without Mesos say to each other. This machine is such a host, and so is a worker.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Account;
use crate::lease::{ExecutorId, FromExecutor, LeaseId, ToExecutor};
use crate::resources::Resources;

/// A worker's HTTP connection is upgraded to this protocol: lines of JSON, with blank ones as heartbeats.
pub const UPGRADE: &str = "anagrammer-worker/2";
/// The same for an executor on Mesos that connects by itself. Its lines are its stream's envelopes.
pub const STREAM_UPGRADE: &str = "anagrammer-stream/1";
/// The attribute of a worker that the server itself has started. Its value says which, as in `slurm:1234`.
pub const PILOT_ATTRIBUTE: &str = "anagrammer.pilot";

/// The first message on every connection. It makes up for whatever the last one lost.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    /// The same for as long as the host's process lives.
    pub instance: String,
    /// Its host name.
    pub host: String,
    /// All that it lends to jobs.
    pub capacity: Resources,
    /// The names of those gpus, as `CUDA_VISIBLE_DEVICES` takes them.
    #[serde(default)]
    pub gpus: Vec<String>,
    /// What a job's constraints are matched against.
    pub attributes: BTreeMap<String, String>,
    /// The user and machine that it runs as.
    pub account: Account,
    /// Whether it has the same folders as the server, though it may be another machine or user.
    pub shares_folders: bool,
    /// Where this host reaches the scheduler.
    pub url: String,
    /// The executors that it runs now.
    pub executors: Vec<ExecutorId>,
    /// The leases that they hold.
    pub leases: Vec<LeaseId>,
    /// Grants come in order, so no later one has arrived.
    pub last_grant: Option<LeaseId>,
    /// How long it has from its first hello, if it has a time limit.
    #[serde(default)]
    pub lifetime: Option<Duration>,
    /// How long ago that hello was.
    #[serde(default)]
    pub age: Duration,
}

/// Why a host must go at once, through no fault of its members.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Eviction {
    /// It has reached its time limit.
    TimeUp,
    /// It was told to, as when an allocation is cancelled or preempted.
    Terminated,
}

/// A message from the scheduler to a host.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "a message is only passed on, and never kept")]
pub enum ToHost {
    /// A message for one of its executors. A grant starts the executor if need be.
    Deliver(ExecutorId, ToExecutor),
    /// Stop this executor.
    Shutdown(ExecutorId),
    /// The answer to [`FromHost::Leaving`]. No more work follows it.
    MayLeave,
}

/// A message from a host to the scheduler.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "a message is only passed on, and never kept")]
pub enum FromHost {
    /// What the host is, and what it runs.
    Hello(Hello),
    /// A message from one of its executors.
    Message(ExecutorId, FromExecutor),
    /// An executor has ended, for this reason.
    Exited(ExecutorId, String),
    /// It wants no more work, as it exits when its members have ended.
    Leaving,
    /// It is stopping its members, and reports no more of them.
    Evicted(Eviction),
    /// Its last message. It does not come back.
    Left,
}
