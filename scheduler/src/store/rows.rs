//! What the columns hold, beside [`super::JobSpec`], with conversions from and to the core's types.
//!
//! These types are the stored format. A field can be added with a default; any other change makes a new format.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_proto::api::AttemptOutcome;
use anagrammer_proto::job::{ExecutorKind, JobId, Json};
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::core::{Attempt, ResourceRequest, RetryCounts, Source};

/// What one member needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NamedResources {
    /// Cpus, which may be a fraction.
    pub cpus: f64,
    /// Memory.
    pub mebibytes: f64,
    /// Whole gpus.
    pub gpus: f64,
}

impl From<Resources> for NamedResources {
    fn from(resources: Resources) -> NamedResources {
        let [cpus, mebibytes, gpus] = resources.amounts();
        NamedResources { cpus, mebibytes, gpus }
    }
}

impl From<NamedResources> for Resources {
    fn from(named: NamedResources) -> Resources {
        Resources::new(named.cpus, named.mebibytes, named.gpus)
    }
}

/// What the server calls when a job ends.
#[derive(Serialize, Deserialize)]
pub struct Hooks {
    /// A shell command.
    pub command: Option<String>,
    /// A URL to post to.
    pub webhook: Option<String>,
}

/// One attempt of one member. A reader that knows what the result holds can have it as an `R` at once.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AttemptRow<R = Json> {
    pub member: u32,
    pub outcome: AttemptOutcome,
    pub host: CompactString,
    /// Set if the member is to run again. Otherwise this attempt is its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<RetryRow>,
    /// A user has since retried this member by name. A retry of the whole job is noted with the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// The member did not run, and took over an earlier result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
    /// As the executor sent it.
    pub result: R,
}

impl<R> AttemptRow<R> {
    pub fn with_result<Other>(self, result: Other) -> AttemptRow<Other> {
        let AttemptRow { member, outcome, host, retry, superseded, reused, .. } = self;
        AttemptRow { member, outcome, host, retry, superseded, reused, result }
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == AttemptOutcome::Succeeded
    }
}

impl From<&Attempt> for AttemptRow {
    fn from(attempt: &Attempt) -> AttemptRow {
        let RetryCounts { failures, losses, host_faults, memory_stops, needs_mebibytes } = attempt.retry_counts;
        let retry = RetryRow { failures, losses, host_faults, memory_stops, needs_mebibytes, at: attempt.retry_at };
        AttemptRow {
            member: attempt.member.index,
            outcome: attempt.verdict.outcome(),
            host: CompactString::new(&*attempt.agent_info.host),
            retry: (!attempt.last).then_some(retry),
            superseded: false,
            reused: attempt.is_reused,
            result: attempt.verdict.report(),
        }
    }
}

/// How much of each budget a member has used, and when it is ready again if not at once.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RetryRow {
    failures: u32,
    losses: u32,
    host_faults: u32,
    #[serde(skip_serializing_if = "is_zero")]
    memory_stops: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub needs_mebibytes: u64,
    pub at: Option<Time>,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

impl From<RetryRow> for RetryCounts {
    fn from(RetryRow { failures, losses, host_faults, memory_stops, needs_mebibytes, .. }: RetryRow) -> RetryCounts {
        RetryCounts { failures, losses, host_faults, memory_stops, needs_mebibytes }
    }
}

/// The members of one block that leases have. This is Protocol Buffers and not JSON, as on a large cluster each commit
/// reads and writes tens of thousands of ranges.
#[derive(prost::Message)]
pub(super) struct BlockRow {
    /// In order.
    #[prost(message, repeated, tag = "1")]
    pub ranges: Vec<RangeRow>,
}

/// Consecutive members that one lease has.
#[derive(prost::Message)]
pub(super) struct RangeRow {
    #[prost(uint32, tag = "1")]
    pub first: u32,
    #[prost(uint32, tag = "2")]
    pub count: u32,
    #[prost(uint64, tag = "3")]
    pub executor: u64,
    #[prost(uint64, tag = "4")]
    pub lease: u64,
    /// When the lease got them, or 0 if that is not known.
    #[prost(uint64, tag = "5")]
    pub since: u64,
}

/// What a lease was made for.
#[derive(Serialize, Deserialize)]
pub(super) struct RequestRow {
    executor: ExecutorKind,
    resources: NamedResources,
    queue: Arc<str>,
    constraints: BTreeMap<String, String>,
    image: Option<Arc<str>>,
    is_service: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    only_for: Option<JobId>,
}

impl From<&ResourceRequest> for RequestRow {
    fn from(request: &ResourceRequest) -> RequestRow {
        RequestRow {
            executor: request.kind,
            resources: request.resources.into(),
            queue: request.queue.clone(),
            constraints: request.constraints.clone(),
            image: request.image.clone(),
            is_service: request.is_service,
            only_for: request.only_for,
        }
    }
}

impl From<RequestRow> for ResourceRequest {
    fn from(row: RequestRow) -> ResourceRequest {
        ResourceRequest {
            kind: row.executor,
            resources: row.resources.into(),
            queue: row.queue,
            owner: Arc::default(),
            is_held: false,
            constraints: row.constraints,
            image: row.image,
            is_service: row.is_service,
            only_for: row.only_for,
            set_aside: Default::default(),
        }
    }
}

/// Where an executor's agent was offered.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SourceRow {
    Hosts,
    Mesos,
}

impl From<Source> for SourceRow {
    fn from(source: Source) -> SourceRow {
        match source {
            Source::Hosts => SourceRow::Hosts,
            Source::Mesos => SourceRow::Mesos,
        }
    }
}

impl From<SourceRow> for Source {
    fn from(row: SourceRow) -> Source {
        match row {
            SourceRow::Hosts => Source::Hosts,
            SourceRow::Mesos => Source::Mesos,
        }
    }
}
