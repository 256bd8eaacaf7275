//! Listing, pausing and removing schedules. They are made by submitting jobs.

use anagrammer_proto::api::{Role, ScheduleChange, ScheduleView, TickOutcome};
use anagrammer_proto::time::Time;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use bytes::Bytes;
use tracing::info;

use super::openapi::Table;
use super::{Context, Reply, parse};

pub(super) fn add_routes(api: &mut Table) {
    api.get("/schedules", list, "List the schedules, each with its newest tick").gives::<Vec<ScheduleView>>();
    api.get("/schedules/{id}", show, "Show a schedule and its latest ticks, by id or by name").gives::<ScheduleView>();
    api.patch("/schedules/{id}", change, "Pause or resume a schedule")
        .takes::<ScheduleChange>()
        .gives::<ScheduleView>();
    api.delete("/schedules/{id}", remove, "Remove a schedule. The jobs that it has submitted stay.")
        .gives::<ScheduleView>();
}

async fn list(State(app): Context, role: Option<Extension<Role>>) -> Reply<Vec<ScheduleView>> {
    let views = app.read(|reader| reader.schedules()).await?;
    Ok(Json(views.into_iter().map(|view| shown_to(role, view)).collect()))
}

async fn show(
    State(app): Context,
    role: Option<Extension<Role>>,
    Path(reference): Path<String>,
) -> Reply<ScheduleView> {
    let view = app.read(move |reader| reader.schedule(reader.find_schedule(&reference)?)).await?;
    Ok(Json(shown_to(role, view)))
}

/// A refusal may quote the job, secrets and all. The server's own token has no role.
fn shown_to(role: Option<Extension<Role>>, mut view: ScheduleView) -> ScheduleView {
    for tick in view.ticks.iter_mut().filter(|tick| role.is_some() && tick.outcome == TickOutcome::Refused) {
        tick.reason = Some("the server's own token shows why".into());
    }
    view
}

async fn change(State(app): Context, Path(reference): Path<String>, body: Bytes) -> Reply<ScheduleView> {
    let ScheduleChange { paused } = parse(&body)?;
    let id = app.read(move |reader| reader.find_schedule(&reference)).await?;
    app.writer.write(move |store| Ok(store.pause_schedule(id, paused, Time::now()))).await??;
    info!(schedule = id, paused, "schedule changed");
    app.read(move |reader| reader.schedule(id)).await.map(Json)
}

async fn remove(State(app): Context, Path(reference): Path<String>) -> Reply<ScheduleView> {
    let id = app.read(move |reader| reader.find_schedule(&reference)).await?;
    let view = app.read(move |reader| reader.schedule(id)).await?;
    app.writer.write(move |store| store.remove_schedule(id)).await?;
    info!(schedule = id, "schedule removed");
    Ok(Json(view))
}
