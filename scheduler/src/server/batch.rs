//! Turns the requests of one submission into jobs for the store.

use std::collections::HashMap;

use anagrammer_proto::api::{JobRequest, Submitter, Text};
use anagrammer_proto::job::Json;
use petgraph::graph::DiGraph;

use super::{App, fields, spec};
use crate::store::{After, NewJob};

const MAX_BATCH: usize = 100_000;
const CYCLE_NAMES_SHOWN: usize = 20;

/// Says which job of a batch a problem is with, if there are several.
pub fn in_batch(number: usize, size: usize, problem: String) -> String {
    if size > 1 { format!("job {number}: {problem}") } else { problem }
}

pub fn new_jobs(app: &App, submitter: Option<&Submitter>, requests: Vec<JobRequest>) -> Result<Vec<NewJob>, String> {
    let size = requests.len();
    if !(1..=MAX_BATCH).contains(&size) {
        return Err(format!("a batch must have from 1 to {MAX_BATCH} jobs, not {size}"));
    }
    let dependencies = dependencies(&requests)?;
    let variables = submitter.and_then(|submitter| submitter.environment.as_ref());
    let environment = variables.map(fields::environment).transpose()?;
    let mut batch = Vec::with_capacity(size);
    for (request, after) in requests.into_iter().zip(dependencies) {
        let new = new_job(app, submitter, request).map_err(|problem| in_batch(batch.len() + 1, size, problem))?;
        let environment = environment.as_ref().filter(|_| new.spec.here).cloned();
        batch.push(NewJob { after, environment, ..new });
    }
    Ok(batch)
}

fn new_job(app: &App, submitter: Option<&Submitter>, request: JobRequest) -> Result<NewJob, String> {
    if app.is_persistent && !request.reuse.is_empty() {
        return Err("reuse: only `run --resume` reuses results".into());
    }
    if !request.links.is_empty() || !request.after_any.is_empty() {
        return Err("links and after_any are not supported yet".into());
    }
    let items = fields::items(&request)?;
    let spec = spec::validate(app, submitter, &request, &items)?;
    Ok(NewJob {
        key: request.key.as_ref().map(|key| fields::label("key", key)).transpose()?,
        fingerprint: if request.key.is_some() { fingerprint(request.clone()) } else { String::new() },
        hooks: fields::hooks(&request)?,
        is_open_ended: request.open_ended,
        files: request.files,
        reuse: request.reuse,
        ..NewJob::new(spec, items)
    })
}

/// Tells a repeated submission from another job under the same key.
fn fingerprint(mut request: JobRequest) -> String {
    // These are read once the earlier jobs are done, and those may have made them since.
    if !request.after.is_empty() {
        request.files.clear();
    }
    request.origin = None;
    blake3::hash(Json::of(&request).text().as_bytes()).to_string()
}

/// What each request comes after. A name means a job of the same batch if there is one.
fn dependencies(requests: &[JobRequest]) -> Result<Vec<Vec<After>>, String> {
    let mut positions = HashMap::<&str, Vec<usize>>::new();
    for (position, request) in requests.iter().enumerate() {
        if let Some(name) = &request.name {
            positions.entry(name).or_default().push(position);
        }
    }
    let mut dependencies = Vec::new();
    let mut edges = Vec::new();
    for (position, request) in requests.iter().enumerate() {
        let mut after = Vec::new();
        for Text(reference) in &request.after {
            match positions.get(reference.as_str()).map(Vec::as_slice) {
                None => after.push(After::Stored(reference.clone())),
                Some(&[sibling]) => {
                    after.push(After::Sibling(sibling));
                    edges.push((position as u32, sibling as u32));
                }
                Some(_) => return Err(format!("after: several jobs in the batch are named \"{reference}\"")),
            }
        }
        dependencies.push(after);
    }
    let graph = DiGraph::<(), ()>::from_edges(edges);
    let mut groups = petgraph::algo::kosaraju_scc(&graph).into_iter();
    if let Some(cycle) = groups.find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0])) {
        let names = cycle.iter().filter_map(|node| requests[node.index()].name.as_deref());
        let names = Vec::from_iter(names.take(CYCLE_NAMES_SHOWN)).join(", ");
        return Err(format!("after: these jobs form a dependency cycle: {names}"));
    }
    Ok(dependencies)
}
