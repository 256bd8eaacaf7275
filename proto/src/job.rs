//! Jobs, as the scheduler and the executors both name them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Stands between the values of an item, which is a [row](crate::row). No argument can hold it.
pub const VALUE_SEPARATOR: char = '\0';

/// Names a job. Ids start at 1, and rise in order of arrival.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One run of a job. A job is an array of members, often of just one, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(JobId, u32)", into = "(JobId, u32)")]
pub struct Member {
    /// The job that it belongs to.
    pub job: JobId,
    /// Its place among the job's members.
    pub index: u32,
}

impl Member {
    /// The member of `job` at `index`.
    pub const fn new(job: JobId, index: u32) -> Member {
        Member { job, index }
    }
}

// On the wire a member is a pair, as there are many in each message.
impl From<(JobId, u32)> for Member {
    fn from((job, index): (JobId, u32)) -> Member {
        Member { job, index }
    }
}

impl From<Member> for (JobId, u32) {
    fn from(member: Member) -> (JobId, u32) {
        (member.job, member.index)
    }
}

/// Which executor runs a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExecutorKind {
    /// Finds anagrams.
    Finder,
    /// Looks up definitions.
    Definer,
    /// Runs commands.
    Generic,
}

impl fmt::Display for ExecutorKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// A spec or a result. Only workloads and runners look inside; all that lies between passes it on.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline, description = "Any JSON.")]
pub struct Json(#[schemars(with = "serde_json::Value")] Arc<RawValue>);

impl Json {
    /// The value, serialized.
    #[expect(clippy::expect_used, reason = "only a map with keys that are not text fails, and we have none")]
    pub fn of(value: &impl Serialize) -> Json {
        Json(serde_json::value::to_raw_value(value).expect("specs and results are plain data").into())
    }

    /// Checks that the bytes are JSON. Numbers and the order of keys stay exactly as written. Line breaks go, as
    /// messages are lines of JSON.
    pub fn from_bytes(bytes: &[u8]) -> serde_json::Result<Json> {
        let text = serde_json::from_slice::<&RawValue>(bytes)?.get().replace(['\r', '\n'], " ");
        Ok(Json(RawValue::from_string(text)?.into()))
    }

    /// Deserializes it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// Its text, which is one line.
    #[inline]
    pub fn text(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Json {
    #[inline]
    fn eq(&self, other: &Json) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.text() == other.text()
    }
}

/// How a member's run ended, as its executor saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It ran, and did its work.
    Succeeded(Json),
    /// It ran, and failed by itself.
    Failed(Json),
    /// This host cannot start it, though another may.
    Unstartable(Json),
    /// The host is in trouble, as with a full disk or an exhausted limit. The job is not to blame.
    HostFault(Json),
    /// Stopped from outside, by a cancel or because the lease was revoked.
    Interrupted(Json),
    /// Stopped because its host was short of memory. It may do better with a larger request.
    OutOfMemory(Json),
}

impl Outcome {
    /// What the runner reported, however it ended.
    pub fn result(&self) -> &Json {
        let (Outcome::Succeeded(result)
        | Outcome::Failed(result)
        | Outcome::Unstartable(result)
        | Outcome::HostFault(result)
        | Outcome::Interrupted(result)
        | Outcome::OutOfMemory(result)) = self;
        result
    }
}
