//! The server, its queues, its agents and its workers.

use std::time::Duration;

use anagrammer_http::upgrade::exchange_lines;
use anagrammer_proto::api::{AgentView, KindView, Overview, QueueChange, QueueView, Role, ServerView};
use anagrammer_proto::host::{FromHost, UPGRADE};
use anagrammer_proto::time::Time;
use anagrammer_spec::kind::KindInfo;
use axum::extract::{Path, Query, Request, State};
use axum::response::Response;
use axum::{Extension, Json};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Context, Reply, hosts};
use crate::core::Core;
use crate::hosts::LOCAL_ATTRIBUTE;
use crate::server::fields::label;
use crate::server::{ApiError, App};
use crate::store::{DRIVER_QUEUE, DRIVER_RULE, JobQuery};
use crate::web::upgrade;

/// The overview counts the hosts that were lost within this time.
const LATELY: Duration = Duration::from_secs(3600);

pub async fn server(State(app): Context, role: Option<Extension<Role>>) -> Json<ServerView> {
    Json(ServerView { read_only: role.is_some(), ..app.view() })
}

pub async fn overview(State(app): Context) -> Reply<Overview> {
    let server = app.view();
    let lost = |core: &Core| core.gone_hosts().filter(|(when, host)| host.lost && Time::now() - *when < LATELY).count();
    let (queues, mut agents, leases, agents_lost) =
        app.service.ask(move |core| (listed_queues(core), core.agents(), core.lease_count(), lost(core))).await?;
    let throughput = app.service.status().await?.throughput;
    let cpus = agents.iter().fold(0.0, |sum, agent| sum + agent.cpus);
    let cpus_in_use = agents.iter().fold(0.0, |sum, agent| sum + agent.cpus_in_use);
    hosts::sort(&mut agents);
    let agents_away = agents.iter().filter(|agent| agent.away).count();
    let agent_count = agents.len();
    agents.truncate(hosts::HOSTS_PER_PAGE);
    Ok(Json(Overview {
        server,
        queues,
        agents,
        agent_count,
        agents_away,
        agents_lost,
        cpus,
        cpus_in_use,
        leases,
        throughput,
    }))
}

pub async fn kinds(State(app): Context) -> Json<Vec<KindView>> {
    let view = |kind: &KindInfo| KindView {
        name: kind.name.into(),
        cpus: kind.cpus,
        mem: kind.mebibytes,
        lasting: kind.service.is_some(),
        schema: (kind.schema)().into(),
    };
    Json(app.kinds.iter().map(view).collect())
}

pub async fn agents(State(app): Context) -> Reply<Vec<AgentView>> {
    app.service.ask(|core| Json(core.agents())).await
}

pub async fn queues(State(app): Context) -> Reply<Vec<QueueView>> {
    app.service.ask(|core| Json(listed_queues(core))).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Creation {
    /// Make the queue even if its name looks like a typing mistake for another queue's.
    create: bool,
}

pub async fn change_queue(
    State(app): Context,
    Path(name): Path<String>,
    Query(Creation { create }): Query<Creation>,
    body: Bytes,
) -> Reply<QueueView> {
    let name = queue_in_path(name);
    let change: QueueChange = super::parse(&body)?;
    let changed = label("queue", &name).map_err(ApiError::bad)?;
    if let Some(weight) = change.weight.filter(|weight| !(0.001..=1e6).contains(weight)) {
        return Err(ApiError::bad(format!("weight: {weight} is not from 0.001 to a million")));
    }
    if !create {
        refuse_typo(&app, &name, &change).await?;
    }
    app.service.change_queue(changed, change).await?;
    app.service
        .ask(move |core| Json(core.queues().into_iter().find(|queue| queue.name == name).unwrap_or_default()))
        .await
}

/// Browsers take `.` and `..` out of a path, so those names are written as `name=.` and `name=..`.
pub(super) fn queue_in_path(name: String) -> String {
    name.strip_prefix("name=").filter(|dots| [".", ".."].contains(dots)).map_or(name.clone(), String::from)
}

/// A rule may be set before its queue has a job, so unknown names are allowed. One that is nearly another queue's is
/// refused, or the user would think that they had changed that queue.
async fn refuse_typo(app: &App, name: &str, change: &QueueChange) -> Result<(), ApiError> {
    if is_known_queue(app, name).await? {
        return Ok(());
    }
    let queues = app.service.ask(|core| core.queues()).await?;
    let sets_rule = change.paused == Some(true)
        || change.weight.is_some()
        || change.cap.is_some_and(|cap| cap > 0)
        || change.backlog.is_some_and(|most| most > 0);
    match queues.iter().find(|queue| is_typo(name, &queue.name)) {
        Some(meant) => Err(ApiError::missing(format!(
            "there is no queue \"{name}\"; did you mean \"{}\"? To make a new one, pass --create (`?create=true` in the API)",
            meant.name
        ))),
        None if sets_rule => Ok(()),
        None => Err(ApiError::missing(format!("there is no queue \"{name}\""))),
    }
}

/// Whether it has a rule or any job.
pub(super) async fn is_known_queue(app: &App, name: &str) -> Result<bool, ApiError> {
    let query = JobQuery { queue: Some(name.into()), ..JobQuery::default() };
    let is_listed = app.service.ask(|core| core.queues()).await?.iter().any(|queue| queue.name == name);
    Ok(is_listed || !app.read(move |reader| reader.job_ids(&query, 1)).await?.is_empty())
}

/// Names that differ only in their numbers, such as `gpu1` and `gpu2`, are taken to be meant.
fn is_typo(typed: &str, known: &str) -> bool {
    let without_digits = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
    let distance = strsim::damerau_levenshtein(&typed.to_lowercase(), &known.to_lowercase());
    without_digits(typed) != without_digits(known) && distance <= (known.chars().count() / 3).min(2)
}

pub async fn connect_worker(State(app): Context, request: Request) -> Response {
    let revocation = request.extensions().get::<CancellationToken>().cloned().unwrap_or_default();
    upgrade(request, UPGRADE, async move |socket| {
        let (mut orders, reports) = app.acceptor.connect();
        let mut name = String::new();
        let hear = |mut message| {
            if let FromHost::Hello(hello) = &mut message {
                // Jobs that stay on this machine carry their submitter's whole environment.
                hello.attributes.remove(LOCAL_ATTRIBUTE.0);
                hello.instance.insert_str(0, "worker-");
                name.clone_from(&hello.host);
            }
            _ = reports.send(message);
        };
        let ended = revocation.run_until_cancelled(exchange_lines(socket, &mut orders, hear)).await;
        // A pilot first tries each of the server's addresses, without a hello.
        if let Err(error) = ended.unwrap_or_else(|| Err(std::io::Error::other("its token was revoked")))
            && !name.is_empty()
        {
            tracing::info!(host = name, cause = %error, "host disconnected");
        }
    })
}

/// The queues, without that of workloads' drivers while it is empty and has its default rule.
pub(super) fn listed_queues(core: &Core) -> Vec<QueueView> {
    let mut queues = core.queues();
    if core.rule(DRIVER_QUEUE) == DRIVER_RULE {
        queues.retain(|queue| queue.name != DRIVER_QUEUE || queue.queued + queue.running > 0);
    }
    queues
}
