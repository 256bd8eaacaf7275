//! Service kinds: jobs whose members, called copies, run until they are stopped.
//!
//! The server does what every service needs. It starts a copy again however that fails, stores which copies there are,
//! chooses those that go when the job is scaled down, and notices a copy that falls silent. The rest is up to the
//! kind's [`Hub`], which lives in the server for as long as the job is open.

use std::collections::BTreeSet;
use std::path::Path;

use anagrammer_proto::job::{JobId, Json};
use serde_json::Value;

/// What a service kind adds to the server.
pub struct ServiceInfo {
    /// The route under `/api/v1` that lists the kind's open jobs.
    pub route: &'static str,
    /// The JSON schema of a job's status.
    pub status_schema: fn() -> schemars::Schema,
    /// The numbers in a job's status that `/metrics` exports.
    pub metrics: &'static [Metric],
    /// Makes a job's hub, when the job is first needed and again after each restart. It may block.
    pub open: fn(ServiceJob) -> Result<Box<dyn Hub>, String>,
    /// The status of a job that has no hub now, from what its last hub left in [`ServiceJob::folder`].
    pub stored_status: fn(&Path) -> Value,
}

/// A number in a service's status, as Prometheus sees it.
pub struct Metric {
    /// Its name, which the server prefixes with the kind's. A counter's ends in `_total`.
    pub name: &'static str,
    /// The field of the status that holds it.
    pub field: &'static str,
    /// What it measures.
    pub help: &'static str,
}

/// What a hub is told of its job when it opens.
pub struct ServiceJob<'a> {
    /// The job's id.
    pub id: JobId,
    /// The job's spec, which the kind has checked.
    pub spec: &'a Json,
    /// The indexes of the members that should be at work.
    pub copies: BTreeSet<u32>,
    /// A private folder for the hub's own state. It is kept for as long as the job is.
    pub folder: &'a Path,
    /// The server's whole state folder.
    pub state_folder: &'a Path,
    /// Whether the server outlasts the command that submitted the job.
    pub is_persistent: bool,
}

/// The part of one service job that stays in the server. Copies are named by their member index.
pub trait Hub: Send + Sync {
    /// Answers a copy's call, and may block for a moment. While the server `is_stopping`, no new work should begin.
    fn answer(&self, copy: u32, call: &[u8], is_stopping: bool) -> Result<Vec<u8>, String>;

    /// From now on these copies should be at work. Any other that calls must be told to end.
    fn scale(&self, copies: BTreeSet<u32>);

    /// This copy has not called for a long time, so its work should go to others. It may still come back.
    fn release(&self, copy: u32);

    /// Whether this copy calls but cannot work. Such a copy is scaled away before a healthy one.
    fn is_stuck(&self, copy: u32) -> bool;

    /// What the API shows of the job, in a field that is named after the kind.
    fn status(&self) -> Value;

    /// The job has ended. Calls that are under way may still finish.
    fn close(&self);
}
