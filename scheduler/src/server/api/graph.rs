//! A workflow as a graph, and the members that one failure has held up.

use anagrammer_proto::api::JobView;
use anagrammer_proto::job::{JobId, Member};
use axum::Json;
use axum::extract::{Path, State};
use rust_sugiyama::configure::Config;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, Reply};

const MOST_JOBS: usize = 100;
/// The space between two jobs, where each is 1 by 1.
const SPACING: f64 = 0.4;

/// A job, and those that are joined to it. Each one's `after` and `after_any` are the edges.
#[derive(Serialize, JsonSchema)]
pub struct Graph {
    /// In order of id. There are at most a hundred, the nearest.
    steps: Vec<Step>,
    /// Whether more jobs are joined to these.
    cut: bool,
}

#[derive(Serialize, JsonSchema)]
struct Step {
    job: JobView,
    /// Where to draw it, if each job is 1 by 1: how far along the flow, and how far across it.
    place: (f64, f64),
}

pub async fn show(State(app): Context, Path(reference): Path<String>) -> Reply<Graph> {
    let id = app.find(reference).await?;
    let read = app.read(move |reader| {
        let mut ids = reader.connected_jobs(id, MOST_JOBS + 1)?;
        let cut = ids.len() > MOST_JOBS;
        ids.truncate(MOST_JOBS);
        ids.sort_unstable();
        Ok((ids.into_iter().map(|id| reader.job(id)).collect::<Result<Vec<_>, _>>()?, cut))
    });
    let (jobs, cut) = read.await?;
    Ok(Json(Graph { steps: tokio::task::spawn_blocking(|| lay_out(jobs)).await?, cut }))
}

/// The jobs are in order of id.
fn lay_out(jobs: Vec<JobView>) -> Vec<Step> {
    let vertices = Vec::from_iter((0..jobs.len() as u32).map(|at| (at, (1.0, 1.0))));
    let mut edges = Vec::new();
    for (at, job) in (0..).zip(&jobs) {
        let earlier = job.after.iter().chain(&job.after_any);
        edges.extend(earlier.filter_map(|id| Some((jobs.binary_search_by_key(id, |job| job.id).ok()? as u32, at))));
    }
    let config = Config { vertex_spacing: SPACING, transpose: false, ..Config::default() };
    let mut steps = Vec::from_iter(jobs.into_iter().map(|job| Step { job, place: (0.0, 0.0) }));
    for (places, ..) in rust_sugiyama::from_vertices_and_edges(&vertices, &edges, &config) {
        places.into_iter().for_each(|(at, (across, along))| steps[at].place = (along, across));
    }
    steps
}

/// Members of one job that were skipped.
#[derive(Serialize, JsonSchema)]
pub struct HeldUp {
    job: JobId,
    name: String,
    count: u32,
    /// The index of the first of them.
    first: u32,
}

pub async fn held_up(State(app): Context, Path((job, index)): Path<(String, u32)>) -> Reply<Vec<HeldUp>> {
    let member = Member::new(app.find(job).await?, index.min(u32::MAX - 1));
    let read = app.read(move |reader| {
        let mut all = Vec::new();
        for (job, members) in reader.held_up_by(member, MOST_JOBS)? {
            let count = members.iter().map(|range| range.end - range.start).sum();
            let first = members.first().map_or(0, |range| range.start);
            all.push(HeldUp { job, name: reader.job_spec(job)?.name, count, first });
        }
        Ok(all)
    });
    read.await.map(Json)
}
