//! The hosts that are there, that are coming and that have gone, and who has used them.

use anagrammer_proto::api::{AgentView, HostPage, ShareView};
use axum::Json;
use axum::extract::{Query, State};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Reply};
use crate::core::Core;
use crate::pilots::Scaler;

pub const HOSTS_PER_PAGE: usize = 100;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HostQuery {
    /// Only hosts whose name contains this, in upper or lower case.
    search: String,
    /// How many to pass over. A page has a hundred.
    offset: usize,
}

pub async fn list(State(app): Context, Query(HostQuery { search, offset }): Query<HostQuery>) -> Reply<HostPage> {
    let ask = |core: &Core| {
        let gone = core.gone_hosts().map(|(_, host)| host.clone()).collect();
        (core.agents(), gone, core.drained().iter().cloned().collect())
    };
    let (mut hosts, gone, drained) = app.service.ask(move |core| ask(core)).await?;
    let search = search.to_lowercase();
    hosts.retain(|agent| agent.host.to_lowercase().contains(&search));
    sort(&mut hosts);
    let count = hosts.len();
    let hosts = hosts.into_iter().skip(offset).take(HOSTS_PER_PAGE).collect();
    let providers = app.fleet.lock().scalers.iter().map(Scaler::view).collect();
    Ok(Json(HostPage { hosts, count, gone, drained, providers }))
}

/// Those that are away come first.
pub fn sort(agents: &mut [AgentView]) {
    agents.sort_unstable_by(|a, b| (!a.away, &a.host, &a.id).cmp(&(!b.away, &b.host, &b.id)));
}

pub async fn shares(State(app): Context) -> Reply<Vec<ShareView>> {
    app.service.ask(|core| Json(core.shares())).await
}
