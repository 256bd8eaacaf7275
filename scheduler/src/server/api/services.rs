//! The routes and metrics of service jobs: their copies' calls, scaling, and a list for each kind.

use std::collections::BTreeSet;

use anagrammer_proto::api::{JobView, MAX_COPIES, Scale};
use anagrammer_proto::job::JobId;
use anagrammer_spec::kind::KindInfo;
use axum::Json;
use axum::extract::{Path, State};
use bytes::Bytes;
use serde_json::Value;

use super::metrics::Page;
use super::openapi::Table;
use super::{Context, Reply};
use crate::server::{ApiError, App, services};

pub fn add_routes(api: &mut Table, kinds: &'static [KindInfo]) {
    api.post("/jobs/{id}/scale", scale, "Change how many copies of a service job run")
        .takes::<Scale>()
        .gives::<JobView>();
    for kind in kinds {
        let Some(service) = kind.service else { continue };
        let list = move |State(app): Context| async move { open_jobs(&app, kind.name).await.map(Json) };
        api.get(service.route, list, &format!("List the {} jobs that run or wait", kind.name)).gives::<Vec<JobView>>();
    }
}

/// Adds each kind's status to the jobs in the OpenAPI document.
pub fn describe_statuses(document: &mut Value, kinds: &[KindInfo]) {
    for kind in kinds {
        let Some(service) = kind.service else { continue };
        for job in ["JobView", "JobDetail"] {
            document["components"]["schemas"][job]["properties"][kind.name] = (service.status_schema)().into();
        }
    }
}

pub async fn call(
    State(app): Context,
    Path((id, index)): Path<(JobId, u32)>,
    call: Bytes,
) -> Result<Vec<u8>, ApiError> {
    let job = services::open(&app, id).await?;
    tokio::task::spawn_blocking(move || app.hubs.answer(&job, index, &call)).await?
}

async fn scale(State(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<JobView> {
    let Scale { copies } = super::parse(&body)?;
    let id = app.find(reference).await?;
    if !(1..=MAX_COPIES).contains(&copies) {
        return Err(ApiError::bad(format!("copies: there must be from 1 to {MAX_COPIES}; to stop the job, cancel it")));
    }
    services::scale(&app, id, copies).await?;
    app.job(id).await.map(Json)
}

async fn open_jobs(app: &App, kind: &str) -> Result<Vec<JobView>, ApiError> {
    let mut ids = BTreeSet::from_iter(app.hubs.job_ids());
    ids.extend(app.service.ask(|core| core.waiting_services()).await?);
    let mut jobs: Vec<JobView> = app.read(|reader| ids.into_iter().map(|id| reader.job(id)).collect()).await?;
    jobs.retain(|job| job.definition.kind.as_deref() == Some(kind));
    app.add_live_status(jobs).await
}

/// Adds each service kind's metrics, with a sample for each of the kind's open jobs.
pub async fn add_metrics(app: &App, page: &mut Page) -> Result<(), ApiError> {
    for kind in app.kinds {
        let Some(service) = kind.service else { continue };
        let jobs = open_jobs(app, kind.name).await?;
        for metric in service.metrics {
            page.begin(&format!("{}_{}", kind.name, metric.name), metric.help);
            for job in &jobs {
                if let Some(value) = job.service.get(kind.name).and_then(|status| status[metric.field].as_f64()) {
                    // Prometheus gives every sample a label `job` of its own.
                    page.sample(&[("job_id", &job.id.to_string()), (kind.name, &job.name)], value);
                }
            }
        }
    }
    Ok(())
}
