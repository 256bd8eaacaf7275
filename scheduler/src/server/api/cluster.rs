//! The server, its queues, its agents and its workers.

use anagrammer_proto::api::{AgentView, KindView, Overview, QueueChange, QueueView, ServerView};
use anagrammer_proto::host::{FromHost, UPGRADE, converse};
use anagrammer_proto::kind::KindInfo;
use axum::Json;
use axum::extract::{Path, Request, State};

use axum::response::Response;
use bytes::Bytes;

use super::{Context, Reply};
use crate::hosts::LOCAL_ATTRIBUTE;
use crate::server::Refusal;
use crate::server::request::label;
use crate::web::upgrade;

const AGENTS_SHOWN: usize = 100;

pub async fn server(State(app): Context) -> Reply<ServerView> {
    let (master, alone) = (app.master_status(), app.is_alone().await?);
    Ok(Json(ServerView { version: env!("CARGO_PKG_VERSION").into(), host: app.host.clone(), alone, master }))
}

pub async fn overview(State(app): Context) -> Reply<Overview> {
    let Json(server) = server(State(app.clone())).await?;
    let (queues, mut agents, leases) =
        app.service.ask(|core| (core.queues(), core.agents(), core.lease_count())).await?;
    let throughput = app.service.call(|service| Ok(service.throughput.samples())).await?;
    let (cpus, cpus_in_use) =
        agents.iter().fold((0.0, 0.0), |(all, used), agent| (all + agent.cpus, used + agent.cpus_in_use));
    agents.sort_unstable_by(|a, b| (&a.host, &a.id).cmp(&(&b.host, &b.id)));
    let agent_count = agents.len();
    agents.truncate(AGENTS_SHOWN);
    Ok(Json(Overview { server, queues, agents, agent_count, cpus, cpus_in_use, leases, throughput }))
}

pub async fn kinds(State(app): Context) -> Json<Vec<KindView>> {
    let view = |kind: &KindInfo| KindView {
        name: kind.name.into(),
        cpus: kind.cpus,
        mem: kind.mebibytes,
        lasting: kind.is_lasting,
        schema: (kind.schema)().into(),
    };
    Json(app.kinds.iter().map(view).collect())
}

pub async fn agents(State(app): Context) -> Reply<Vec<AgentView>> {
    app.service.ask(|core| Json(core.agents())).await
}

pub async fn queues(State(app): Context) -> Reply<Vec<QueueView>> {
    app.service.ask(|core| Json(core.queues())).await
}

pub async fn change_queue(State(app): Context, Path(name): Path<String>, body: Bytes) -> Reply<QueueView> {
    let change: QueueChange = serde_json::from_slice(&body).map_err(|error| Refusal::bad(error.to_string()))?;
    let (changed, name) = (label("queue", name.clone()).map_err(Refusal::bad)?, name);
    app.service.call(move |service| service.change_queue(&changed, change)).await?;
    app.service
        .ask(move |core| Json(core.queues().into_iter().find(|queue| queue.name == name).unwrap_or_default()))
        .await
}

pub async fn connect_worker(State(app): Context, request: Request) -> Response {
    upgrade(request, UPGRADE, async move |socket| {
        let ((mut orders, reports), mut name) = (app.door.connect(), String::new());
        let hear = |mut message| {
            if let FromHost::Hello(hello) = &mut message {
                // Jobs that stay on this machine carry their submitter's whole environment.
                hello.attributes.remove(LOCAL_ATTRIBUTE.0);
                hello.instance.insert_str(0, "worker-");
                name.clone_from(&hello.host);
                (app.notify)(&format!("The worker {name} has connected, with {}.", hello.capacity));
            }
            _ = reports.send(message);
        };
        if let Err(error) = converse(socket, &mut orders, hear).await {
            (app.notify)(&format!("The worker {name} is away: {error}."));
        }
    })
}
