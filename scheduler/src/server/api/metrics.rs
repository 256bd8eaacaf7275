//! For monitoring: health, and figures in Prometheus's text format.

use anagrammer_proto::api::ErrorCode;
use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::services::Sample;
use super::{Context, Reply};
use crate::server::ApiError;

/// A lost master does not count against it: jobs are still accepted, and a restart would not help.
pub async fn health(State(app): Context) -> Reply<Value> {
    match app.service.status().await?.has_store_fault {
        true => Err(ApiError::new(ErrorCode::Unavailable, "the state cannot be written")),
        false => Ok(Json(json!({"status": "ok", "master": app.master_status()}))),
    }
}

pub async fn metrics(State(app): Context) -> Result<impl IntoResponse, ApiError> {
    let totals = app.service.status().await?.totals;
    let (queues, agents, leases) =
        app.service.ask(|core| (core.queues(), core.agents().len(), core.lease_count())).await?;
    let single = |value: u64| vec![(String::new(), value as f64)];
    // Names have no control characters, so JSON quotes them as Prometheus does.
    let by_queue = |value: fn(&_) -> u64| {
        queues.iter().map(|queue| (format!("{{queue={}}}", json!(queue.name)), value(queue) as f64)).collect()
    };
    let families: [(&str, &str, Vec<_>); _] = [
        ("jobs_submitted_total", "Jobs accepted.", single(totals.jobs_submitted)),
        ("attempts_total", "Attempts that have ended.", single(totals.attempts)),
        ("members_finished_total", "Members that have their result.", single(totals.members_finished)),
        ("members_queued", "Members that are ready to run.", by_queue(|queue| queue.queued)),
        ("members_running", "Members that run.", by_queue(|queue| queue.running)),
        ("agents", "Agents and workers that have made offers.", single(agents as u64)),
        ("leases", "Slots that are held.", single(leases as u64)),
        (
            "master_connected",
            "1 while subscribed to Mesos.",
            app.master.iter().flat_map(|m| single((*m.borrow()).into())).collect(),
        ),
    ];
    let services = super::services::metrics(&app).await?;
    let sample = |Sample { labels, value }: &Sample| {
        let labels = labels.each_ref().map(|(name, value)| format!("{name}={}", json!(value)));
        (format!("{{{}}}", labels.join(",")), *value)
    };
    let services =
        services.iter().map(|family| (&*family.name, family.help, family.samples.iter().map(sample).collect()));
    let mut text = String::new();
    for (name, help, samples) in services.chain(families) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP anagrammer_{name} {help}\n# TYPE anagrammer_{name} {kind}\n");
        text.extend(samples.iter().map(|(labels, value)| format!("anagrammer_{name}{labels} {value}\n")));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}
