//! What a pool's caller and the server say to each other.
//!
//! Each request gets one [`ToCaller::Answer`], in order. All are safe to repeat, so after a broken connection the caller
//! sends again those that were not answered.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::api::AttemptOutcome;
use crate::call::Value;
use crate::command::Channel;
use crate::job::{JobId, Json, Member};

/// The protocol to which a caller upgrades its connection.
pub const UPGRADE: &str = "anagrammer-pool/1";

/// Consecutive members of one job.
pub type Members = (JobId, Range<u32>);

/// A caller's request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FromCaller {
    /// Send the job's results, the stored ones included. A result may come twice.
    Watch {
        /// A job of calls.
        job: JobId,
        /// The caller has the results of all members before this index.
        from: u32,
        /// False for one that only collects results. A job whose owner is gone is closed.
        is_owner: bool,
    },
    /// Add these calls, which may need one another. The answer has those that were withdrawn, as their queue is full.
    Append(Vec<NewCalls>),
    /// Drop those of these calls that have never been handed out. The answer has them.
    Withdraw(Vec<Members>),
    /// The answer has this call if an executor has it.
    Running(Member),
    /// These jobs get no more calls.
    Seal(Vec<JobId>),
    /// Drop these jobs' calls, and stop those that run.
    Cancel(Vec<JobId>),
    /// No call needs the results of the job's members before this index, and the caller has them.
    Forget(Member),
}

/// More members for one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewCalls {
    /// A job that the caller watches.
    pub job: JobId,
    /// The index of the first of them.
    pub first: u32,
    /// Each one's [`Call`](crate::call::Call), as text.
    pub items: Vec<String>,
}

/// What the server tells a caller.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToCaller {
    /// The oldest unanswered request is done, and on disk.
    Answer(Vec<Members>),
    /// A request was wrong. Nothing more follows.
    Refusal(String),
    /// These are on disk.
    Results(Vec<CallResult>),
    /// A call has printed these bytes. They come before its result.
    Printed(Member, Channel, Value),
    /// A job's calls cannot start, for this reason.
    Waiting(JobId, String),
    /// A job is over. The calls that have had no result will get none. It has the state, and any reason.
    Ended(JobId, String),
}

/// A call's one result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallResult {
    /// Whose it is.
    pub member: Member,
    /// How its last attempt ended.
    pub outcome: AttemptOutcome,
    /// Where that ran.
    pub host: compact_str::CompactString,
    /// A [`CommandResult`](crate::command::CommandResult).
    pub report: Json,
}

/// A job of a detached pool.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PoolJob {
    /// Its id.
    pub id: JobId,
    /// For each member, its place among all the pool's calls.
    pub numbers: Vec<u64>,
}
