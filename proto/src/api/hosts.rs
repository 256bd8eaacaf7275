//! What the API shows of the hosts as a whole, and of who has used them.

use schemars::JsonSchema;
use serde::Serialize;

use super::AgentView;

/// The hosts that are there, that are coming, and that have gone.
#[derive(Debug, Serialize, JsonSchema)]
pub struct HostPage {
    /// One page of those that match: any that are away first, and then by name.
    pub hosts: Vec<AgentView>,
    /// How many match.
    pub count: usize,
    /// The last hundred to go since the server started, newest first.
    pub gone: Vec<GoneHost>,
    /// The names and ids that are drained, whether they are there or not.
    pub drained: Vec<String>,
    /// Slurm, and each host of `--ssh`.
    pub providers: Vec<ProviderView>,
}

/// A host that has gone.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GoneHost {
    /// Its host name.
    pub host: String,
    /// Its name as a pilot, if it was one.
    pub pilot: Option<String>,
    /// When it was given up.
    pub when: String,
    /// Whether it went without notice.
    pub lost: bool,
}

/// One way in which the server starts workers.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ProviderView {
    /// `Slurm`, or a host's name.
    pub name: String,
    /// The most workers that it has at once.
    pub max_workers: usize,
    /// What last went wrong, unless something has gone right since.
    pub trouble: Option<String>,
    /// The workers that it has, or has asked for.
    pub pilots: Vec<PilotView>,
}

/// A worker that the server has asked for.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PilotView {
    /// Such as `slurm:1234`.
    pub name: String,
    /// `pending`, `starting`, `idle` or `busy`.
    pub state: &'static str,
    /// Why it is pending, in Slurm's words.
    pub reason: Option<String>,
}

/// One owner's work in one queue.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ShareView {
    /// The queue.
    pub queue: String,
    /// The owner.
    pub owner: String,
    /// Its part of all that has run lately, from 0 to 1.
    pub share: f64,
}
