//! Draining hosts.

use axum::Json;
use axum::extract::{Path, State};

use super::openapi::Table;
use super::{Context, Reply};
use crate::server::{ApiError, App};

pub(super) fn add_routes(api: &mut Table) {
    api.get("/drains", list, "List the host names and agents' ids that are drained, whether they are there or not")
        .gives::<Vec<String>>();
    api.put("/drains/{host}", drain, "Start nothing more on the agents that have this host name or id")
        .gives::<Vec<String>>();
    api.delete("/drains/{host}", undo, "Let those agents start members again").gives::<Vec<String>>();
}

async fn list(State(app): Context) -> Reply<Vec<String>> {
    app.service.ask(|core| Json(core.drained().iter().cloned().collect())).await
}

async fn drain(State(app): Context, Path(host): Path<String>) -> Reply<Vec<String>> {
    change(&app, host, true).await
}

async fn undo(State(app): Context, Path(host): Path<String>) -> Reply<Vec<String>> {
    change(&app, host, false).await
}

/// Gives all that is drained afterwards.
async fn change(app: &App, host: String, is_drained: bool) -> Reply<Vec<String>> {
    let changed = app.service.with_store(move |core, store| {
        let agents = core.agents_named(&host);
        let mut names = core.drained().clone();
        if agents.is_empty() && !names.contains(&host) {
            return Err(ApiError::missing(format!("there is no host \"{host}\"; `anagrammer agents` lists them")));
        }
        if is_drained {
            names.insert(host.clone());
        } else {
            // An agent may have been drained under its other name.
            names.retain(|name| *name != host && !agents.as_flattened().contains(name));
        }
        store.set_drained(&names)?;
        core.set_drained(names.clone());
        tracing::info!(host, drained = is_drained, "host changed");
        Ok(Json(names.into_iter().collect()))
    });
    changed.await
}
