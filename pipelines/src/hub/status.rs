//! What the API, `show` and `/metrics` say of a pipeline.

use std::fmt;

use anagrammer_proto::api::JobView;
use anagrammer_spec::service::Metric;
use serde::{Deserialize, Serialize};

use crate::spec::KIND;

pub const METRICS: &[Metric] = &[
    Metric { name: "documents_total", field: "documents", help: "Documents that a pipeline has finished" },
    Metric { name: "documents_per_second", field: "documents_per_second", help: "Over the last five seconds" },
    Metric { name: "queue_depth", field: "queue_depth", help: "Documents that wait for a pipeline" },
    Metric { name: "skipped_total", field: "skipped", help: "Files that were not text" },
    Metric { name: "dead_letters_total", field: "dead_letters", help: "Documents that kept failing" },
    Metric { name: "copies", field: "copies", help: "Copies that should run" },
];

/// How a pipeline is doing. The API gives it as a job's field `pipeline`.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Status {
    /// How many copies should run. The job also has a member for each copy that was scaled away.
    pub copies: u32,
    /// How many documents it has finished.
    pub documents: u64,
    /// Its rate over the last five seconds.
    pub documents_per_second: f64,
    /// The length of the queue that it reads. If it reads folders: of the queues that it sends to, or else how many
    /// files wait.
    pub queue_depth: Option<u64>,
    /// How many files were not text.
    pub skipped: u64,
    /// How many documents it has given up on.
    pub dead_letters: u64,
    /// What holds it up.
    pub trouble: Option<String>,
    /// Whether that trouble is with files on the server's machine: output cannot be written, or a folder read.
    pub is_file_trouble: bool,
}

impl Status {
    /// `None` unless the job is a pipeline.
    pub fn of(job: &JobView) -> Option<Status> {
        Status::deserialize(job.service.get(KIND)?).ok()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Status { copies, documents, documents_per_second, skipped, dead_letters, .. } = self;
        let depth = self.queue_depth.map(|depth| format!(", {depth} queued")).unwrap_or_default();
        let trouble = self.trouble.as_ref().map(|trouble| format!("; {trouble}")).unwrap_or_default();
        write!(f, "multiplicity {copies}, {documents} documents, {documents_per_second} a second{depth}, ")?;
        write!(f, "{skipped} skipped, {dead_letters} dead-lettered{trouble}")
    }
}
