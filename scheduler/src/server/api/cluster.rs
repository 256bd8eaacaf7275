//! The server, its queues, its agents and its workers.

use anagrammer_proto::api::{AgentView, KindView, QueueChange, QueueView, ServerView};
use anagrammer_proto::host::{FromHost, UPGRADE, converse};
use anagrammer_proto::kind::KindInfo;
use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use hyper_util::rt::TokioIo;

use super::{Context, Reply};
use crate::hosts::LOCAL_ATTRIBUTE;
use crate::server::Refusal;
use crate::server::request::label;

pub async fn server(State(app): Context) -> Reply<ServerView> {
    let (master, alone) = (app.master_status(), app.is_alone().await?);
    Ok(Json(ServerView { version: env!("CARGO_PKG_VERSION").into(), host: app.host.clone(), alone, master }))
}

pub async fn kinds(State(app): Context) -> Json<Vec<KindView>> {
    let view = |kind: &KindInfo| KindView {
        name: kind.name.into(),
        cpus: kind.cpus,
        mem: kind.mebibytes,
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

pub async fn connect_worker(State(app): Context, request: Request) -> Result<impl IntoResponse, Refusal> {
    if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != UPGRADE) {
        return Err(Refusal::bad(format!("a worker of this server's version upgrades to {UPGRADE}")));
    }
    tokio::spawn(async move {
        let Ok(socket) = hyper::upgrade::on(request).await else { return };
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
        if let Err(error) = converse(TokioIo::new(socket), &mut orders, hear).await {
            (app.notify)(&format!("The worker {name} is away: {error}."));
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, UPGRADE)]))
}
