//! The order of the steps: what the user has said of it, and whether there is one at all.

use std::collections::{HashMap, HashSet};

use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::DiGraph;

use crate::Planner;
use crate::disk::shown;
use crate::needs::Needs;
use crate::step::Step;

const CYCLE_STEPS_SHOWN: usize = 20;

/// Says that one step waits for another.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub step: usize,
    pub needs: usize,
    /// A file that is the cause, unless the step names the other outright.
    pub file: Option<&'a String>,
}

/// The order that `after`, `after_any` and `after_each` give.
pub struct Order {
    /// A step's rank is above those of all that it comes after.
    ranks: Vec<usize>,
}

impl Order {
    pub fn new(steps: &[Step]) -> Result<Order, String> {
        let edges = Vec::from_iter(written_edges(steps));
        let sorted = toposort(&graph(steps, &edges), None).unwrap_or_default();
        refuse_cycle(steps, edges)?;
        let mut ranks = vec![0; steps.len()];
        sorted.into_iter().enumerate().for_each(|(rank, node)| ranks[node.index()] = rank);
        Ok(Order { ranks })
    }
}

impl Planner<'_> {
    /// Whether the user has put `later` after `earlier`, directly or through other steps.
    pub fn is_after(&self, later: usize, earlier: usize) -> bool {
        let ranks = &self.order.ranks;
        if ranks[later] <= ranks[earlier] {
            return false;
        }
        let mut seen = HashSet::new();
        let mut waiting = vec![later];
        while let Some(step) = waiting.pop() {
            let after = &self.steps[step].after;
            if after.contains(&earlier) {
                return true;
            }
            waiting.extend(after.iter().filter(|step| ranks[**step] > ranks[earlier] && seen.insert(**step)));
        }
        false
    }

    /// Whether `step` may get files from `maker`. What a step that comes after it writes is not meant for it.
    pub fn can_need(&self, step: usize, maker: usize) -> bool {
        if self.steps[maker].is_stored {
            return self.steps[step].after.contains(&maker);
        }
        step != maker && !self.is_after(maker, step)
    }

    /// Drops the guessed needs that lie on a cycle, and refuses any cycle that is left.
    pub fn break_cycles(&self, needs: &mut [Needs]) -> Result<(), String> {
        let groups = groups(&self.steps, &all_edges(&self.steps, needs));
        for (step, needs) in needs.iter_mut().enumerate() {
            needs.by_step.retain(|earlier, need| !need.is_guess || groups[step] != groups[*earlier]);
        }
        refuse_cycle(&self.steps, all_edges(&self.steps, needs))
    }
}

/// Fails if the edges have a cycle, and says how it goes round.
pub fn refuse_cycle(steps: &[Step], mut edges: Vec<Edge>) -> Result<(), String> {
    let groups = groups(steps, &edges);
    edges.retain(|edge| groups[edge.step] == groups[edge.needs]);
    let Some(first) = edges.first() else { return Ok(()) };
    let onward = HashMap::<usize, &Edge>::from_iter(edges.iter().map(|edge| (edge.step, edge)));
    let next = |edge: &&Edge| onward.get(&edge.needs).copied();
    // After as many edges as there are, a walk has surely come into a cycle.
    let start = std::iter::successors(Some(first), next).nth(edges.len()).unwrap_or(first);
    let rest = std::iter::successors(next(&start), next).take_while(|edge| edge.step != start.step);
    let sentences = std::iter::once(start).chain(rest).take(CYCLE_STEPS_SHOWN).map(|edge| {
        let step = &steps[edge.step].name;
        let earlier = &steps[edge.needs].name;
        match edge.file {
            Some(file) => format!("{step} needs {} from {earlier}", shown(file)),
            None => format!("{step} comes after {earlier}"),
        }
    });
    Err(format!("these steps form a dependency cycle: {}", Vec::from_iter(sentences).join("; ")))
}

fn written_edges<'a>(steps: &[Step]) -> impl Iterator<Item = Edge<'a>> {
    let of_step = |step: usize| steps[step].after.iter().map(move |&needs| Edge { step, needs, file: None });
    (0..steps.len()).flat_map(of_step)
}

fn all_edges<'a>(steps: &[Step], needs: &'a [Needs]) -> Vec<Edge<'a>> {
    let by_files = needs.iter().enumerate().flat_map(|(step, needs)| {
        needs.by_step.iter().map(move |(&needs, need)| Edge { step, needs, file: need.file.as_ref() })
    });
    written_edges(steps).chain(by_files).collect()
}

fn graph(steps: &[Step], edges: &[Edge]) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    steps.iter().for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.iter().map(|edge| (edge.needs as u32, edge.step as u32)));
    graph
}

/// A number for each step, which it shares with those that it needs and that need it.
fn groups(steps: &[Step], edges: &[Edge]) -> Vec<usize> {
    let mut groups = vec![0; steps.len()];
    for (number, group) in kosaraju_scc(&graph(steps, edges)).into_iter().enumerate() {
        group.into_iter().for_each(|node| groups[node.index()] = number);
    }
    groups
}
