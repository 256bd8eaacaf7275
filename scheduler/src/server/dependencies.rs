//! Checks what the requests of one submission say of the jobs that they wait for.

use std::collections::{HashMap, HashSet};

use anagrammer_proto::api::{JobRequest, Link, Text};
use petgraph::graph::DiGraph;

use crate::core::Awaited;
use crate::store::{After, NewDependency};

const CYCLE_NAMES_SHOWN: usize = 20;
/// The most links that one job may have.
const MAX_LINKS: usize = 2_000_000;
/// The most pairs that its pairwise links may stand for, beyond one for each member. Each costs the core a step.
const MAX_PAIRS: u64 = 100_000_000;

/// The positions of a batch's jobs, by name.
type Positions<'a> = HashMap<&'a str, Vec<usize>>;

/// What each request waits for.
pub fn of_batch(requests: &[JobRequest]) -> Result<Vec<Vec<NewDependency>>, String> {
    let mut positions = Positions::new();
    for (position, request) in requests.iter().enumerate() {
        if let Some(name) = &request.name {
            positions.entry(name).or_default().push(position);
        }
    }
    let mut all = Vec::new();
    for request in requests {
        let mut own = Vec::new();
        let file_makers = HashSet::<&str>::from_iter(request.file_makers.iter().map(String::as_str));
        let mut add = |field: &str, reference: &str, awaited, links| {
            let job = find(reference, &positions, requests.len()).map_err(|problem| format!("{field}: {problem}"))?;
            let is_feeder = request.fed_by.as_ref().is_some_and(|fed| fed.jobs.iter().any(|job| job == reference));
            let gives_files = file_makers.contains(reference);
            own.push(NewDependency { job, awaited, links, is_feeder, gives_files });
            Ok::<_, String>(())
        };
        for Text(reference) in &request.after {
            add("after", reference, Awaited::Success, Vec::new())?;
        }
        for Text(reference) in &request.after_any {
            add("after_any", reference, Awaited::End, Vec::new())?;
        }
        for (reference, links) in &request.links {
            add("links", reference, Awaited::Links, links.clone())?;
        }
        all.push(own);
    }
    refuse_cycles(requests, &all)?;
    Ok(all)
}

/// A name means a job of the same batch if there is one. So does `#N`, with a position from 0.
fn find(reference: &str, positions: &Positions, size: usize) -> Result<After, String> {
    let position = reference.strip_prefix('#').and_then(|digits| digits.parse().ok()).filter(|at| *at < size);
    match (position, positions.get(reference).map(Vec::as_slice)) {
        (Some(sibling), _) | (None, Some(&[sibling])) => Ok(After::Sibling(sibling)),
        (None, None) => Ok(After::Stored(reference.into())),
        (None, Some(_)) => Err(format!("several jobs in the batch are named \"{reference}\"")),
    }
}

fn refuse_cycles(requests: &[JobRequest], dependencies: &[Vec<NewDependency>]) -> Result<(), String> {
    let mut edges = Vec::new();
    for (position, own) in (0..).zip(dependencies) {
        for dependency in own {
            if let After::Sibling(sibling) = dependency.job {
                edges.push((position, sibling as u32));
            }
        }
    }
    let graph = DiGraph::<(), ()>::from_edges(edges);
    let mut groups = petgraph::algo::kosaraju_scc(&graph).into_iter();
    let Some(cycle) = groups.find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0])) else {
        return Ok(());
    };
    let name = |position: usize| requests[position].name.clone().unwrap_or_else(|| format!("#{position}"));
    let names = Vec::from_iter(cycle.iter().take(CYCLE_NAMES_SHOWN).map(|node| name(node.index()))).join(", ");
    Err(format!("after: these jobs form a dependency cycle: {names}"))
}

/// Checks the links of a job of `count` members. The store checks that the members which they need exist.
pub fn check_links(request: &JobRequest, count: u32) -> Result<(), String> {
    let links = || request.links.values().flatten();
    if links().count() > MAX_LINKS {
        return Err(format!("links: a job may have at most {MAX_LINKS}"));
    }
    for Link { members, needs, pairwise } in links() {
        let covers_those_to_come = request.open_ended && !pairwise && members.end == Link::OPEN_END;
        if members.is_empty() || needs.is_empty() {
            return Err("links: a link must have members on both sides".into());
        }
        if members.start > count || (members.end > count && !covers_those_to_come) {
            return Err(format!("links: a link is for member {}, but the job has only {count}", members.end - 1));
        }
        if *pairwise && members.len() != needs.len() {
            return Err("links: a pairwise link must have as many members on both sides".into());
        }
    }
    let pairs: u64 = links().filter(|link| link.pairwise).map(|link| link.members.len() as u64).sum();
    if pairs > MAX_PAIRS + u64::from(count) {
        return Err(format!("links: the pairwise links stand for {pairs} edges, and the limit is {MAX_PAIRS}"));
    }
    Ok(())
}
