//! Describes a planned workflow's steps and edges, to order or to draw them.

use std::collections::{BTreeSet, HashMap};

use anagrammer_proto::api::{JobRequest, Link, Text};
use anagrammer_spec::items::Items;
use anagrammer_spec::units::counted;
use anagrammer_unix::os_text;

/// How many of a step's outputs its box shows.
const OUTPUTS_SHOWN: usize = 4;

/// The graph in Graphviz's language: a box for each step, and an arrow to each step that needs it.
pub fn dot(jobs: &[JobRequest]) -> String {
    let mut lines = vec!["digraph workflow {".to_string()];
    lines.push(r#"  node [shape=box, style=rounded, fontname="sans-serif"];"#.into());
    lines.push(r#"  edge [fontname="sans-serif", fontsize=11];"#.into());
    for (position, job) in jobs.iter().enumerate() {
        lines.push(format!("  {} [label={}];", node(jobs, position), quoted(&box_lines(job, position))));
    }
    let positions = positions(jobs);
    for (position, job) in jobs.iter().enumerate() {
        for reference in references(job) {
            let earlier = positions.get(reference).map(|earlier| node(jobs, *earlier));
            let earlier = earlier.unwrap_or_else(|| quoted(&[format!("job {reference}")]));
            lines.push(format!("  {earlier} -> {} [label=\" {}\"];", node(jobs, position), relation(job, reference)));
        }
    }
    lines.join("\n") + "\n}\n"
}

/// The jobs' positions, each after those that it needs, and otherwise as they come.
pub fn in_order(jobs: &[JobRequest]) -> Vec<usize> {
    let positions = positions(jobs);
    let earlier_than =
        |step: usize| references(&jobs[step]).into_iter().filter_map(|name| positions.get(name).copied());
    let mut is_seen = vec![false; jobs.len()];
    let mut is_placed = is_seen.clone();
    let mut order = Vec::new();
    let mut waiting = Vec::from_iter((0..jobs.len()).rev());
    while let Some(step) = waiting.pop() {
        if !std::mem::replace(&mut is_seen[step], true) {
            waiting.push(step);
            waiting.extend(BTreeSet::from_iter(earlier_than(step)).into_iter().rev().filter(|step| !is_seen[*step]));
        } else if !std::mem::replace(&mut is_placed[step], true) {
            order.push(step);
        }
    }
    order
}

/// Each job's position, by what others may call it.
fn positions(jobs: &[JobRequest]) -> HashMap<String, usize> {
    let named = jobs.iter().enumerate().filter_map(|(position, job)| Some((job.name.clone()?, position)));
    (0..jobs.len()).map(|position| (format!("#{position}"), position)).chain(named).collect()
}

fn references(job: &JobRequest) -> BTreeSet<&String> {
    job.after.iter().chain(&job.after_any).map(|Text(reference)| reference).chain(job.links.keys()).collect()
}

/// A step's name, if that is a plain word of its own, and else its number.
fn node(jobs: &[JobRequest], position: usize) -> String {
    let is_word = |name: &&String| name.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    let is_own = |name: &&String| jobs.iter().filter(|job| job.name.as_ref() == Some(name)).count() == 1;
    let name = jobs[position].name.as_ref().filter(is_word).filter(is_own);
    quoted(&[name.cloned().unwrap_or_else(|| format!("step {}", position + 1))])
}

fn box_lines(job: &JobRequest, position: usize) -> Vec<String> {
    let members = match &job.fed_by {
        Some(fed_by) => format!("a member for each {}", fed_by.patterns.join(", ")),
        None => counted(Items::of(job).map_or(0, |items| items.count()), "member"),
    };
    // A URL may have a password or a signature.
    let outputs = job.outputs.iter().map(|output| match output.contains("://") {
        true => format!(".../{}", output.split('?').next().unwrap_or_default().rsplit('/').next().unwrap_or_default()),
        false => output.clone(),
    });
    let more = (job.outputs.len() > OUTPUTS_SHOWN).then(|| "...".into());
    let name = job.name.clone().unwrap_or_else(|| format!("step {}", position + 1));
    [name, members].into_iter().chain(outputs.take(OUTPUTS_SHOWN)).chain(more).collect()
}

fn relation(job: &JobRequest, reference: &String) -> &'static str {
    let links = job.links.get(reference).map_or(&[][..], Vec::as_slice);
    let is_one_to_one = |link: &Link| link.pairwise || (link.members.len() == 1 && link.needs.len() == 1);
    if job.after_any.iter().any(|Text(other)| other == reference) {
        "any outcome"
    } else if job.fed_by.as_ref().is_some_and(|fed_by| fed_by.jobs.contains(reference)) {
        "feeds"
    } else if links.is_empty() {
        "whole step"
    } else if links.iter().all(is_one_to_one) {
        "one to one"
    } else if links.iter().all(|link| link.needs.len() == 1) {
        "one to many"
    } else {
        "gathers"
    }
}

/// Lines of text as one string of Graphviz's, in which nothing is an escape or an entity.
fn quoted(lines: &[String]) -> String {
    let escaped = |line: &String| {
        let line = os_text::readable(line).replace(char::is_control, " ");
        line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", Vec::from_iter(lines.iter().map(escaped)).join(r"\n"))
}
