//! The REST API. One table gives both its routes and its OpenAPI document.

mod access;
mod archive;
pub(super) mod blobs;
mod changes;
mod cluster;
mod drains;
mod executor_files;
mod executors;
mod failures;
mod graph;
mod growing_logs;
mod hosts;
mod items;
pub(super) mod jobs;
pub(super) mod logs;
mod metrics;
mod openapi;
mod pools;
mod results;
mod retries;
mod schedules;
mod screens;
mod services;
mod steps;
pub(super) mod streams;
pub(super) mod submissions;
mod table;
mod tokens;
mod usage;

use std::sync::{Arc, LazyLock};

use anagrammer_proto::api::*;
use anagrammer_proto::job::JobId;
use anagrammer_spec::kind::KindInfo;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, header};
use axum::middleware;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use self::openapi::{BYTES, Table};
use super::table::page::{RowPage, RowQuery};
use super::{ApiError, App};
use crate::store::{JobQuery, MemberQuery};
use crate::web::bearer;

/// What the paths of the API start with.
const PREFIX: &str = "/api/v1";

/// The argument by which a route gets the [`App`].
pub type Context = State<Arc<App>>;
/// What a route gives: JSON, or an error.
pub type Reply<T> = Result<Json<T>, ApiError>;

/// Adds the routes under `/api/v1` that need a token: the server's own, unless [`access`] lists them for another.
fn add_routes(api: &mut Table, kinds: &'static [KindInfo]) {
    submissions::add_routes(api);
    items::add_routes(api);
    retries::add_routes(api);
    changes::add_routes(api);
    tokens::add_routes(api);
    api.get("/jobs", jobs::list, "List jobs").query::<JobQuery>().gives::<JobPage>();
    api.get("/jobs/{id}", jobs::show, "Show a job, by id, by name, as `last` or as `last=OWNER`")
        .query::<jobs::Wait>()
        .gives::<JobDetail>();
    api.post("/jobs/{id}/cancel", jobs::cancel, "Drop a job's waiting members and stop its running ones")
        .gives::<JobView>();
    services::add_routes(api, kinds);
    api.get("/jobs/{id}/members", jobs::members, "List a job's members and their attempts")
        .query::<MemberQuery>()
        .gives::<MemberPage>();
    api.get("/jobs/{id}/results", results::stream, "Stream a job's results as JSON lines, until the job is over")
        .query::<ResultsQuery>()
        .gives_as::<ResultLine>(results::JSON_LINES);
    api.get("/jobs/{id}/table", table::stream, "Stream a table with a row for each member, as CSV, TSV or JSON lines")
        .query::<TableQuery>()
        .gives_raw(table::CSV)
        .gives_raw(table::TSV)
        .gives_raw(results::JSON_LINES);
    api.get(
        "/jobs/{id}/members/{index}/{channel}",
        logs::read,
        "Read a member's `stdout`, `stderr` or `value`, as bytes",
    )
    .query::<logs::LogQuery>()
    .gives_raw(BYTES);
    add_views(api);
    api.get("/jobs/{id}/archive", archive::stream, "Download the files that a job's members left when they succeeded")
        .gives_raw("application/zip");
    api.post("/uploads", blobs::upload_unnamed, "Upload an input file, and learn its hash")
        .takes_bytes()
        .gives::<String>();
    api.get("/jobs/{id}/files/{blob}", blobs::download, "Download a file that a member left").gives_raw(BYTES);
    api.post("/jobs/{id}/files", blobs::download_bundle, "Download the first few of these files, as a bundle")
        .takes::<Vec<String>>()
        .gives_raw(BYTES);
    api.put(
        "/blobs",
        blobs::upload_bundle,
        "Upload a bundle of input files: each one's length in 8 bytes, high byte first, and then its content",
    )
    .takes_bytes();
    api.post("/blobs", blobs::missing, "Say which of these hashes still have to be uploaded")
        .takes::<Vec<String>>()
        .gives::<Vec<String>>();
    api.put("/blobs/{blob}", blobs::upload, "Upload an input file under its BLAKE3 hash").takes_bytes();
    api.post("/blobs/{blob}", blobs::copy, "Have the server read such a file itself, from this path").takes::<String>();
    api.get(
        "/events",
        streams::events,
        "Server-sent events: `job` with a job that has changed, and `lagged` if some were missed",
    )
    .gives_raw("text/event-stream");
    api.post(
        "/pins",
        streams::pin,
        "Keep jobs from being pruned until this connection closes. Each pair is a first id and a last.",
    )
    .takes::<Vec<(JobId, JobId)>>();
    pools::add_routes(api);
    schedules::add_routes(api);
    api.get("/queues", cluster::queues, "List the queues").gives::<Vec<QueueView>>();
    api.patch("/queues/{name}", cluster::change_queue, "Cap, weight, pause or resume a queue")
        .query::<cluster::Creation>()
        .takes::<QueueChange>()
        .gives::<QueueView>();
    api.get("/agents", cluster::agents, "List the agents and workers, and this machine").gives::<Vec<AgentView>>();
    drains::add_routes(api);
    api.get("/kinds", cluster::kinds, "List the kinds of job, each with the schema of its spec")
        .gives::<Vec<KindView>>();
    api.get("/overview", cluster::overview, "The server, its queues, its hosts and its throughput at a glance")
        .gives::<Overview>();
    api.get("/server", cluster::server, "Describe the server").gives::<ServerView>();
    api.get("/workers", cluster::connect_worker, "For `anagrammer worker`, which upgrades this connection").upgrades();
    api.get("/metrics", metrics::metrics, "Figures for Prometheus").gives_raw("text/plain");
}

/// Adds the routes that sum up and arrange for people. The web UI is made of them.
fn add_views(api: &mut Table) {
    api.get("/jobs/{id}/rows", table::page, "One page of a job's table, filtered and sorted")
        .query::<RowQuery>()
        .gives::<RowPage>();
    api.get("/jobs/{id}/usage", usage::show, "Where a job's time and memory went").gives::<usage::Usage>();
    api.get("/jobs/{id}/failures", failures::show, "A job's failed members, grouped by cause")
        .gives::<failures::Failures>();
    api.get("/jobs/{id}/graph", graph::show, "The jobs that come before and after a job, laid out")
        .gives::<graph::Graph>();
    api.get("/jobs/{id}/request", jobs::request, "A request for the same job, without its secrets or its edges")
        .gives::<jobs::Again>();
    api.get("/jobs/{id}/members/{index}/held-up", graph::held_up, "The skipped members that need this one")
        .gives::<Vec<graph::HeldUp>>();
    api.get("/jobs/{id}/members/{index}/{channel}/screen", screens::show, "A page of a log, as a terminal shows it")
        .query::<screens::ScreenQuery>()
        .gives::<screens::Screen>();
    api.get("/hosts", hosts::list, "The hosts that are there, that have been asked for, and that have gone")
        .query::<hosts::HostQuery>()
        .gives::<HostPage>();
    api.get("/shares", hosts::shares, "Each owner's recent use in each queue").gives::<Vec<ShareView>>();
}

fn document(kinds: &'static [KindInfo]) -> serde_json::Value {
    let mut document = Table::document(|api| add_routes(api, kinds));
    services::describe_statuses(&mut document, kinds);
    access::describe_roles(&mut document, kinds);
    document
}

/// `further` routes need the server's token. `links` checks the executors' tokens by itself.
pub(super) fn routes(app: Arc<App>, further: Router<Arc<App>>, links: Router) -> Router {
    let kinds = app.kinds;
    let api = Table::router(|api| add_routes(api, kinds));
    let document = Arc::new(LazyLock::new(move || document(kinds)));
    let guarded = Router::new().nest(PREFIX, api).route("/metrics", get(metrics::metrics)).merge(further);
    guarded
        .layer(middleware::from_fn_with_state(app.clone(), access::require_token))
        .merge(executors::routes(app.clone()))
        .merge(links.with_state(()))
        .layer(middleware::from_fn(access::require_privacy))
        .merge(crate::ui::routes())
        .route("/health", get(metrics::health))
        .route("/api/v1/health", get(metrics::health))
        .route("/api/v1/openapi.json", get(async move || Json(&**document).into_response()))
        .fallback(async || {
            ApiError::new(ErrorCode::UnknownRoute, "there is no such route; /api/v1/openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            ApiError::new(ErrorCode::MethodNotAllowed, "the route does not take this method")
        })
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::map_response(finish_response))
        .with_state(app)
}

/// Gives axum's own errors the same form as ours, and keeps browsers from guessing types.
async fn finish_response(mut response: Response) -> Response {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if response.status().is_client_error() && !is_json {
        let code = ErrorCode::of_status(response.status().as_u16());
        let text = axum::body::to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
        let message = match code {
            ErrorCode::TooLarge => too_large(),
            _ => String::from_utf8_lossy(&text).into(),
        };
        response = ApiError::new(code, message).into_response();
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Reads a request's body as JSON, whatever its content type.
fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::bad(error.to_string()))
}

/// A chunk of a streamed reply: each value as JSON, on a line of its own.
fn json_lines(values: &[impl serde::Serialize]) -> Result<Vec<u8>, ApiError> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, value).map_err(std::io::Error::from)?;
        lines.push(b'\n');
    }
    Ok(lines)
}
