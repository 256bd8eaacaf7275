//! Finds a workflow's steps in its folder's record, also after the job file has been edited, renamed or copied.
//!
//! | A step is the same as | If the two have the same |
//! |---|---|
//! | One that its own file had, or a file that has gone and shared a step with it | `out` |
//! | One of any other file | `out`, `in` and list |

use std::collections::{BTreeMap, HashMap, HashSet};

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::job::Json;
use anagrammer_transfer::written::KnownStep;
use anagrammer_unix::os_text;

/// Who a workflow is to the record.
pub struct Identity {
    /// Its job file's path, or a hash if it came through a pipe.
    pub name: String,
    /// One for each job.
    pub steps: Vec<KnownStep>,
    /// The steps that it once had, and that no other workflow has now.
    pub former_steps: Vec<KnownStep>,
}

impl Identity {
    /// `jobs` have yet to be planned. `job_file` is empty for a pipe.
    pub fn of(job_file: &str, jobs: &[JobRequest], workflows: &BTreeMap<String, Vec<KnownStep>>) -> Identity {
        let mut steps = Vec::from_iter(jobs.iter().map(describe));
        let shapes = Vec::from_iter(steps.iter().map(|step| step.shape));
        let name = if job_file.is_empty() { hash(&shapes).to_string() } else { job_file.into() };
        let shapes = HashSet::<u64>::from_iter(shapes);
        let mut own = Vec::new();
        let mut others = Vec::new();
        for (other, known) in workflows.iter().filter(|(other, _)| **other != name) {
            let has_gone = other.starts_with('/') && !os_text::path(other).exists();
            if !has_gone {
                others.extend_from_slice(known);
            } else if known.iter().any(|step| shapes.contains(&step.shape)) {
                own.extend_from_slice(known);
            }
        }
        own.extend(workflows.get(&name).into_iter().flatten());

        let by_outputs = HashMap::<u64, u64>::from_iter(own.iter().map(|step| (step.outputs, step.id)));
        let by_shape = HashMap::<u64, u64>::from_iter(others.iter().map(|step| (step.shape, step.id)));
        for step in &mut steps {
            let known = by_outputs.get(&step.outputs).or(by_shape.get(&step.shape));
            step.id = known.copied().unwrap_or_else(|| hash(&(&name, step.outputs)));
        }
        let mut taken = HashSet::<u64>::from_iter(steps.iter().chain(&others).map(|step| step.id));
        own.retain(|step| taken.insert(step.id));
        Identity { name, steps, former_steps: own }
    }
}

/// It has no id yet. A step without `out` brings back whatever its command makes.
fn describe(job: &JobRequest) -> KnownStep {
    let outputs = if job.outputs.is_empty() { hash(&(&job.command, &job.script)) } else { hash(&job.outputs) };
    let list = (&job.each, &job.array, &job.items, &job.params, &job.table);
    KnownStep { id: 0, outputs, shape: hash(&(outputs, &job.inputs, &job.cwd, list)) }
}

/// Small enough for every reader of JSON.
fn hash(value: &impl serde::Serialize) -> u64 {
    let hash = blake3::hash(Json::of(value).text().as_bytes());
    hash.as_bytes()[..6].iter().fold(0, |number, byte| (number << 8) | u64::from(*byte))
}
