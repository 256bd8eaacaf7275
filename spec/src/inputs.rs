//! The items and the input files that a request names.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anagrammer_proto::api::{JobRequest, Text};

use crate::kind::KindInfo;
use crate::location::{Location, is_uri};
use crate::placeholders::{expand, has_placeholder};

/// Each of their files is looked for when the job is submitted.
const MAX_MEMBERS_WITH_FILES: u32 = 10_000_000;

/// Each member's item, or `None` for a job of one member.
pub fn member_items(job: &JobRequest) -> Result<Option<impl Iterator<Item = Cow<'_, str>>>, String> {
    let range = job.array.as_ref().map(|Text(range)| crate::units::parse_range(range)).transpose()?;
    let indexes = range.into_iter().flat_map(|range| range.items()).map(Cow::from);
    let lines = job.items.iter().flatten().map(|Text(line)| Cow::from(line));
    Ok((range.is_some() || job.items.is_some()).then(|| indexes.chain(lines)))
}

/// See [`expand_inputs`].
pub fn member_inputs(job: &JobRequest) -> Result<impl Iterator<Item = String>, String> {
    let count = job.array.as_ref().map(|Text(range)| crate::units::parse_range(range)).transpose()?;
    let has_own_files = job.inputs.iter().any(|input| has_placeholder(input) && !is_on_the_web(input));
    if has_own_files && count.is_some_and(|range| range.count > MAX_MEMBERS_WITH_FILES) {
        return Err(format!("in: at most {MAX_MEMBERS_WITH_FILES} members can have files of their own"));
    }
    Ok(expand_inputs(&job.inputs, member_items(job)?))
}

/// The files that the job names by absolute path, through its kind's spec or its URIs.
///
/// One that is missing is an error, unless a job that this one comes after may yet make it.
pub fn named_files(job: &JobRequest, kind: Option<&KindInfo>) -> Result<Vec<PathBuf>, String> {
    let may_be_made = !job.after.is_empty();
    if let (Some(kind), Some(spec)) = (kind, &job.spec) {
        return (kind.files)(spec).or_else(|problem| if may_be_made { Ok(Vec::new()) } else { Err(problem) });
    }
    let mut paths = BTreeSet::new();
    for uri in member_inputs(job)?.chain(job.include.iter().cloned()).filter(|input| is_uri(input)) {
        match uri.parse::<Location>()?.path() {
            Some(path) if path.is_relative() => return Err(format!("{uri} needs an absolute file: URI")),
            Some(path) if path.exists() => _ = paths.insert(path.to_owned()),
            Some(path) if !may_be_made => return Err(format!("there is no file {}", path.display())),
            _ => {}
        }
    }
    Ok(Vec::from_iter(paths))
}

/// What the templates name for all members together, one at a time. Those that are on the web whatever the item are
/// given once and as they are, since only the member's host has to know more.
pub fn expand_inputs<S: AsRef<str>>(
    templates: &[String],
    items: Option<impl Iterator<Item = S>>,
) -> impl Iterator<Item = String> {
    let varies = |template: &String| items.is_some() && has_placeholder(template) && !is_on_the_web(template);
    let (own, shared): (Vec<_>, Vec<_>) = templates.iter().cloned().partition(varies);
    let items = items.filter(|_| !own.is_empty()).into_iter().flatten();
    let expanded =
        items.flat_map(move |item| Vec::from_iter(own.iter().map(|template| expand(template, item.as_ref()))));
    shared.into_iter().chain(expanded)
}

fn is_on_the_web(template: &str) -> bool {
    is_uri(template) && template.parse::<Location>().is_ok_and(|location| location.path().is_none())
}
