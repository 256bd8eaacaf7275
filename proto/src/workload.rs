//! What a workload's driver and its server say to each other.
//!
//! The driver is the one member of the job that the user submitted. Its steps are jobs of their own, which have that
//! job as their parent.

use serde::{Deserialize, Serialize};

use crate::api::{JobRequest, State};
use crate::job::{ExecutorKind, JobId, Json, Member};
use crate::resources::Resources;

/// What a driver is told when it starts.
#[derive(Debug, Serialize, Deserialize)]
pub struct DriverSetup {
    /// A folder on the server's machine that lasts until the job ends, however often its driver starts.
    pub folder: String,
    /// Whether the steps run in the submitter's folder, and so read files in place.
    pub is_here: bool,
}

/// A part of a workload. Opening an identical step again gives the same job, so that a restart repeats nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// A job that starts empty, and gets its members later.
    Queue(QueueStep),
    /// A job of one member, of a built-in kind. It inherits its parent's options.
    Job(Box<JobRequest>),
}

/// An open-ended job, in the queue that is named after its executor.
#[derive(Debug, Serialize, Deserialize)]
pub struct QueueStep {
    /// The job's name.
    pub name: String,
    /// What runs its members.
    pub executor: ExecutorKind,
    /// What each member takes.
    pub resources: Resources,
    /// What the executor is told of each member, besides its item.
    pub spec: Json,
    /// A file in the driver's folder that the executors may fetch. Its name is its hash.
    pub file: Option<String>,
}

/// A step, as the server has it.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenedStep {
    /// Its job.
    pub id: JobId,
    /// What an earlier driver has added to it.
    pub items: Vec<String>,
}

/// A line of the reply that follows a request to open steps.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepEvent {
    /// The first line, with the steps in the order asked for.
    Opened(Vec<OpenedStep>),
    /// Results that are on disk. Each comes once, those from before a restart included.
    Results(Vec<StepResult>),
    /// A step is over, and all its results have been sent. The reply ends when all are.
    Ended(JobId, State),
}

/// A member's one result.
#[derive(Debug, Serialize, Deserialize)]
pub struct StepResult {
    /// Whose it is.
    pub member: Member,
    /// False if it failed, or was given up.
    pub succeeded: bool,
    /// What its executor reported.
    pub report: Json,
}

/// More members for a [`QueueStep`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Addition {
    /// The step's job.
    pub step: JobId,
    /// The index of the first of them, which makes it safe to send this twice.
    pub first: u32,
    /// One for each member.
    pub items: Vec<String>,
    /// Whether no more will follow, so that the job can end.
    pub is_last: bool,
}
