//! Drives the [schedules](crate::schedule): looks at the wall clock once a second, and submits what is due.
//!
//! A schedule keeps a submission as it came. At each tick that takes the same way as one from a client.

mod creation;
mod planner;
mod submission;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_proto::api::ErrorCode;
use anagrammer_proto::job::JobId;
use anagrammer_proto::time::Time;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};
use tracing::{debug, info, warn};

pub use self::creation::create;
pub use self::planner::Planner;
use super::api::submissions::add;
use super::{ApiError, App};
use crate::schedule::{Advance, Moment};

const SECOND: Duration = Duration::from_secs(1);
/// How many ticks' submissions are read and checked at once.
static PREPARING: Semaphore = Semaphore::const_new(64);

/// A timer would not notice that the clock has been set, or that the machine has slept.
pub async fn tick_forever(app: Arc<App>) {
    let mut started = Some(Time::now());
    // Adopted executors first say what has ended meanwhile, so that no tick is skipped for a job that is over.
    tokio::time::sleep(SECOND).await;
    let mut tasks = JoinSet::new();
    let mut firing = BTreeSet::new();
    loop {
        while let Some(ended) = tasks.try_join_next() {
            _ = ended.map(|schedule| firing.remove(&schedule));
        }
        // What fails here is still due at the next look.
        let advances = decide(&app, Moment { now: Time::now(), started: started.take() }).await.unwrap_or_default();
        let advances = advances.into_iter().filter(|advance| !firing.contains(&advance.schedule));
        let (to_fire, others): (Vec<_>, _) = advances.partition(Advance::fires);
        for advance in to_fire {
            firing.insert(advance.schedule);
            tasks.spawn(fire(app.clone(), advance));
        }
        record(&app, others).await;
        let into_second = Duration::from_micros(Time::now().0 % 1_000_000);
        tokio::time::sleep(SECOND - into_second).await;
    }
}

async fn decide(app: &App, moment: Moment) -> Result<Vec<Advance>, ApiError> {
    let due = app.read(move |reader| reader.due_schedules(moment.now)).await?;
    if due.is_empty() {
        return Ok(Vec::new());
    }
    Ok(spawn_blocking(move || due.iter().filter_map(|schedule| schedule.advance(moment)).collect()).await?)
}

/// Gives the schedule's number when it is done with it.
async fn fire(app: Arc<App>, advance: Advance) -> u64 {
    let schedule = advance.schedule;
    match submit(&app, &advance).await {
        Ok(jobs) => info!(schedule, job = jobs.first().map(|job| job.0), "schedule fired"),
        // The trouble is the server's own, so the tick stays due.
        Err(ApiError { code: ErrorCode::Unavailable | ErrorCode::StorageFailed | ErrorCode::NoSpace, message }) => {
            debug!(schedule, cause = message, "tick put off");
        }
        Err(error) => {
            // The cause may quote the job, and so stays out of the log.
            warn!(schedule, "tick refused; `anagrammer schedules` says why");
            record(&app, vec![advance.refused(error.message)]).await;
        }
    }
    schedule
}

async fn submit(app: &Arc<App>, advance: &Advance) -> Result<Vec<JobId>, ApiError> {
    let _place = PREPARING.acquire().await;
    let id = advance.schedule;
    let jobs = app.read(move |reader| reader.scheduled_jobs(id)).await?;
    let mut batch = submission::prepare(app, jobs, false).await?;
    if let Some(first) = batch.first_mut() {
        first.tick = Some(advance.clone().into());
    }
    add(app, batch).await
}

async fn record(app: &App, advances: Vec<Advance>) {
    if !advances.is_empty() {
        _ = app.writer.write(move |store| store.advance_schedules(&advances)).await;
    }
}
