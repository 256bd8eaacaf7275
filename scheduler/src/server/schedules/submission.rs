//! Makes a tick's jobs of what its schedule has stored.

use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, Submitter};
use anagrammer_transfer::sources::read_texts;
use tokio::task::spawn_blocking;

use crate::core::SHARED_FOLDERS_ATTRIBUTE;
use crate::server::intake::{self, Parsed};
use crate::server::{ApiError, App, placement};
use crate::store::{NewJob, ScheduledJobs};

/// A trial only checks the jobs, and changes nothing in their folder.
pub async fn prepare(app: &Arc<App>, stored: ScheduledJobs, is_trial: bool) -> Result<Vec<NewJob>, ApiError> {
    let Parsed { mut submission, .. } = intake::parse(app, stored.submission.into()).await?;
    // The machine may have been renamed since.
    if let Some(submitter) = submission.submitter.as_mut().filter(|_| stored.is_own_account) {
        submitter.account = app.setup.account.clone();
    }
    if is_here_by_default(app, submission.submitter.as_ref()) != stored.was_here {
        submission.jobs.iter_mut().for_each(|job| keep_placement(job, stored.was_here));
    }
    if let Some(submitter) = submission.submitter.as_ref().filter(|_| stored.is_own_account) {
        let jobs = spawn_blocking(move || reread_texts(submission.jobs)).await??;
        submission.jobs =
            if submitter.leaves_planning { app.planner.plan(submitter, jobs, is_trial).await? } else { jobs };
    }
    intake::prepare_parsed(app, Parsed { submission, is_small: false }).await
}

/// Whether a job of this submitter's is `here` unless it says otherwise.
pub fn is_here_by_default(app: &App, submitter: Option<&Submitter>) -> bool {
    placement::decide(&JobRequest::default().placement_query(submitter), &app.setup).is_ok_and(|placed| placed.here)
}

/// The server has been started with other options since, and those must not change what the job means.
fn keep_placement(job: &mut JobRequest, was_here: bool) {
    if job.here || job.fresh || job.local {
        return;
    }
    job.here = was_here;
    job.fresh = !was_here;
    if was_here {
        job.constraints.insert(SHARED_FOLDERS_ATTRIBUTE.0.into(), SHARED_FOLDERS_ATTRIBUTE.1.into());
    }
}

/// Gives each job its script and its input as they are now, as a retry would.
fn reread_texts(mut jobs: Vec<JobRequest>) -> Result<Vec<JobRequest>, ApiError> {
    for job in &mut jobs {
        let Some(origin) = &job.origin else { continue };
        let texts = read_texts(origin).map_err(|error| ApiError::bad(format!("{error:#}")))?;
        job.script = texts.script.or(job.script.take());
        job.input = texts.input.or(job.input.take());
    }
    Ok(jobs)
}
