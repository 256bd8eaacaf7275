//! For monitoring: health, and figures in Prometheus's text format.

use anagrammer_proto::api::ErrorCode;
use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{Context, Reply};
use crate::server::ApiError;

/// A lost master does not count against it: jobs are still accepted, and a restart would not help.
pub async fn health(State(app): Context) -> Reply<Value> {
    if app.service.status().await?.has_store_fault {
        return Err(ApiError::new(ErrorCode::Unavailable, "the state cannot be written"));
    }
    Ok(Json(json!({"status": "ok", "master": app.master_status()})))
}

pub async fn metrics(State(app): Context) -> Result<impl IntoResponse, ApiError> {
    let totals = app.service.status().await?.totals;
    let (queues, agents, leases) =
        app.service.ask(|core| (super::cluster::listed_queues(core), core.agents().len(), core.lease_count())).await?;
    let mut page = Page::default();
    super::services::add_metrics(&app, &mut page).await?;
    for (name, help, value) in [
        ("jobs_submitted_total", "Jobs accepted.", totals.jobs_submitted),
        ("attempts_total", "Attempts that have ended.", totals.attempts),
        ("members_finished_total", "Members that have their result.", totals.members_finished),
        ("agents", "Agents and workers that have made offers.", agents as u64),
        ("leases", "Slots that are held.", leases as u64),
    ] {
        page.begin(name, help);
        page.sample(&[], value);
    }
    page.begin("members_queued", "Members that are ready to run.");
    queues.iter().for_each(|queue| page.sample(&[("queue", &queue.name)], queue.queued));
    page.begin("members_running", "Members that run.");
    queues.iter().for_each(|queue| page.sample(&[("queue", &queue.name)], queue.running));
    page.begin("master_connected", "1 while subscribed to Mesos.");
    if let Some(connected) = &app.master {
        page.sample(&[], u8::from(*connected.borrow()));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], page.text))
}

/// The text for one scrape.
#[derive(Default)]
pub struct Page {
    text: String,
    /// The full name of the metric that samples now belong to.
    metric: String,
}

impl Page {
    /// Starts a metric. It is a counter if its name ends in `_total`, and otherwise a gauge.
    pub fn begin(&mut self, name: &str, help: &str) {
        let metric_type = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.metric = format!("anagrammer_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {metric_type}\n", self.metric);
    }

    /// Adds a value of the last metric. Labels have no control characters, so JSON quotes them as Prometheus does.
    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        let labels = Vec::from_iter(labels.iter().map(|(name, text)| format!("{name}={}", json!(text))));
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("{}{labels} {value}\n", self.metric);
    }
}
