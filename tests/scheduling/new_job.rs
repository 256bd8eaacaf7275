//! Stores a job of the core without a server.

use anagrammer_scheduler::core::Job;
use anagrammer_scheduler::store::{Environment, JobSpec, NewJob, Work};

/// The job's spec is opaque, and it has no parent.
pub fn new_job(job: Job) -> NewJob {
    let spec = JobSpec {
        name: job.name.into(),
        owner: job.request.owner.to_string(),
        queue: job.request.queue.to_string(),
        priority: job.priority,
        resources: job.request.resources.into(),
        retries: job.retries,
        backoff: job.backoff,
        race: job.race,
        is_gated: job.is_gated,
        limits: job.limits,
        constraints: job.request.constraints,
        image: job.request.image.as_deref().map(String::from),
        local: false,
        here: false,
        needs_shared_folders: false,
        inputs: Vec::new(),
        workflow: None,
        fed_patterns: Vec::new(),
        origin: None,
        work: Work::Opaque { executor: job.request.kind, spec: job.spec },
    };
    let environment = job.environment.map(Environment::new);
    NewJob { is_open_ended: job.is_open_ended, environment, ..NewJob::new(spec, job.items) }
}
