//! Makes schedules of a submission whose jobs have `at` or `cron`.

use std::sync::Arc;

use anagrammer_proto::api::{JobRequest, ScheduleView, Submission, Submitter, Timing};
use anagrammer_proto::job::Json;
use anagrammer_proto::time::Time;
use anagrammer_spec::calendar::{Calendar, DEFAULT_ZONE};
use anagrammer_workflow::{NO_MATCH, needs_planning};
use indexmap::IndexMap;
use tracing::info;

use super::submission::{is_here_by_default, prepare};
use crate::server::fields::{hooks, label};
use crate::server::{ApiError, App};
use crate::store::{After, NewJob, NewSchedule, ScheduledJobs};

/// The jobs that have the same timing make one schedule. All are made, or none.
pub async fn create(app: &Arc<App>, submission: Submission) -> Result<Vec<ScheduleView>, ApiError> {
    let Submission { submitter, jobs, .. } = submission;
    if !app.is_persistent {
        jobs.iter().try_for_each(JobRequest::refuse_timing).map_err(ApiError::bad)?;
    }
    let mut schedules = Vec::new();
    for (timing, jobs) in by_timing(jobs).map_err(ApiError::bad)? {
        schedules.push(new_schedule(app, submitter.clone(), timing, jobs).await?);
    }
    let ids = app.writer.write(move |store| Ok(store.add_schedules(&schedules))).await??;
    ids.iter().for_each(|schedule| info!(schedule, "schedule made"));
    app.read(|reader| ids.into_iter().map(|id| reader.schedule(id)).collect()).await
}

fn by_timing(jobs: Vec<JobRequest>) -> Result<IndexMap<Timing, Vec<JobRequest>>, String> {
    const REMEDY: &str = "give them all the same, or pass --at or --cron for the whole file";
    if !jobs.iter().all(JobRequest::has_timing) {
        return Err(format!("only some of the jobs have at or cron; {REMEDY}"));
    }
    let are_related = needs_planning(&jobs) || jobs.iter().any(JobRequest::has_earlier_jobs);
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for mut job in jobs {
        groups.entry(job.replace_timing(Timing::default())).or_default().push(job);
    }
    if are_related && groups.len() > 1 {
        return Err(format!("the steps of a workflow cannot have different times; {REMEDY}"));
    }
    Ok(groups)
}

async fn new_schedule(
    app: &Arc<App>,
    submitter: Option<Submitter>,
    mut timing: Timing,
    mut jobs: Vec<JobRequest>,
) -> Result<NewSchedule, ApiError> {
    let created = Time::now();
    let calendar = Calendar::of(&timing).map_err(ApiError::bad)?;
    let first = calendar.first(&timing, created).map_err(ApiError::bad)?;
    if jobs.iter().any(|job| job.open_ended && job.fed_by.is_none()) {
        return Err(ApiError::bad("open_ended: nobody would be there to give a scheduled job its items"));
    }
    // A trial does not get this far if an `each` matches nothing yet.
    jobs.iter().try_for_each(|job| hooks(job).map(drop)).map_err(ApiError::bad)?;
    let fingerprint = blake3::hash(Json::of(&(&timing, &jobs)).text().as_bytes()).to_string();
    // The key is the schedule's. On its jobs it would keep all ticks but the first from adding any.
    let keys = Vec::from_iter(jobs.iter_mut().filter_map(|job| job.key.take()));
    let key = keys.first().map(|key| label("key", key)).transpose().map_err(ApiError::bad)?;
    timing.at = timing.at.map(|_| calendar.format(first));
    timing.timezone.get_or_insert_with(|| DEFAULT_ZONE.into());
    timing.overlap.get_or_insert_default();
    timing.missed.get_or_insert_default();

    let name = name_of(&jobs);
    let owner = jobs[0].owner.as_ref().or(submitter.as_ref().and_then(|submitter| submitter.owner.as_ref()));
    let owner = owner.unwrap_or(&app.owner).clone();
    let files = jobs.iter().flat_map(|job| job.files.clone()).collect();
    let was_here = is_here_by_default(app, submitter.as_ref());
    let is_own_account = submitter.as_ref().is_some_and(|submitter| submitter.account == app.setup.account);
    let submission = Json::of(&Submission { submitter, jobs, blob: None }).text().into();
    let jobs = ScheduledJobs { submission, was_here, is_own_account };
    match prepare(app, jobs.clone(), true).await {
        Ok(batch) => check_earlier_jobs(app, batch).await?,
        // The files may have come by the first tick.
        Err(error) if error.message.contains(NO_MATCH) => {}
        Err(error) => return Err(error),
    }
    Ok(NewSchedule { key, fingerprint, name, owner, timing, created, first, jobs, files })
}

/// The name of the job file if there are several jobs, and otherwise the job's or its program's.
fn name_of(jobs: &[JobRequest]) -> String {
    let job = &jobs[0];
    let last_part = |path: &str| path.rsplit('/').next().filter(|name| !name.is_empty()).map(String::from);
    let file = job.workflow.as_deref().filter(|_| jobs.len() > 1).and_then(last_part);
    let first_word = || job.command.first().filter(|_| job.script.is_none())?.0.split_whitespace().next();
    let name = file.or(job.name.clone()).or(job.kind.clone()).or_else(|| first_word().and_then(last_part));
    name.unwrap_or_else(|| "script".into())
}

async fn check_earlier_jobs(app: &App, batch: Vec<NewJob>) -> Result<(), ApiError> {
    for earlier in batch.into_iter().flat_map(|new| new.after) {
        let After::Stored(reference) = earlier.job else { continue };
        if reference.eq_ignore_ascii_case("last") {
            return Err(ApiError::bad(
                "after: by the time of a tick, `last` would be another job; give an id or a name",
            ));
        }
        app.find(reference).await.map_err(|error| ApiError::bad(format!("after: {error}")))?;
    }
    Ok(())
}
