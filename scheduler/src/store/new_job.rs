//! A job on its way into the store.

use anagrammer_proto::api::Link;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Json};

use super::{Hooks, JobSpec};
use crate::core::{Awaited, Items, List};
use crate::schedule::Advance;

/// A validated spec, with all else that is stored when a job is submitted.
pub struct NewJob {
    /// What it is to do.
    pub spec: JobSpec,
    /// What tells its members apart.
    pub items: Items,
    /// It can be given more items until it is sealed.
    pub is_open_ended: bool,
    /// Set if it is a step of a workload.
    pub step: Option<Step>,
    /// On the first job of a batch that a schedule submits. The batch is refused if that tick has been dealt with.
    pub tick: Option<Box<Advance>>,
    /// Submitting the same job with this key again adds nothing.
    pub key: Option<String>,
    /// Tells whether a job with the same key is the same job.
    pub fingerprint: String,
    /// The jobs that it waits for. One may be named several times.
    pub after: Vec<NewDependency>,
    /// What its executors may fetch. The blobs must be in the state folder.
    pub files: Vec<FileEntry>,
    /// What to call when it ends.
    pub hooks: Option<Hooks>,
    /// Its submitter's variables.
    pub environment: Option<Environment>,
}

/// Names a step of a workload. Submitting the same step again adds nothing, and gives the first one's id.
#[derive(Clone, Debug)]
pub struct Step {
    /// The workload's own job.
    pub parent: JobId,
    /// Unique among that job's steps.
    pub name: String,
}

/// What a new job needs of one other.
pub struct NewDependency {
    /// Which job.
    pub job: After,
    /// What is awaited of it as a whole.
    pub awaited: Awaited,
    /// What single members need of it. Each must be within the new job, and have members on both sides.
    pub links: Vec<Link>,
    /// Whether its outputs become the new job's items.
    pub is_feeder: bool,
    /// Whether the new job reads files that it declares.
    pub gives_files: bool,
}

impl NewDependency {
    /// All members wait for all of the job to succeed.
    pub fn on_success_of(job: After) -> NewDependency {
        NewDependency { job, awaited: Awaited::Success, links: Vec::new(), is_feeder: false, gives_files: false }
    }
}

/// A job that a new one comes after.
pub enum After {
    /// The job at this position in the same batch.
    Sibling(usize),
    /// An earlier job, by id, by name or as `last`.
    Stored(String),
}

/// A submitter's variables, which are stored once for all the jobs that have them.
#[derive(Clone)]
pub struct Environment {
    pub(super) hash: String,
    /// An object of strings.
    pub variables: Json,
}

impl Environment {
    /// `variables` is an object of strings.
    pub fn new(variables: Json) -> Environment {
        Environment { hash: blake3::hash(variables.text().as_bytes()).to_string(), variables }
    }
}

impl NewJob {
    /// With no key, files, hooks or jobs to wait for.
    pub fn new(spec: JobSpec, items: Items) -> NewJob {
        NewJob {
            spec,
            items,
            is_open_ended: false,
            step: None,
            tick: None,
            key: None,
            fingerprint: String::new(),
            after: Vec::new(),
            files: Vec::new(),
            hooks: None,
            environment: None,
        }
    }

    /// An open-ended step, with no items yet.
    pub fn step(step: Step, spec: JobSpec, files: Vec<FileEntry>) -> NewJob {
        NewJob { is_open_ended: true, step: Some(step), files, ..NewJob::new(spec, Items::List(List::default())) }
    }
}
