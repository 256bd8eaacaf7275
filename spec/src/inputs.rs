//! The input files that a request names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::command::CommandSpec;

use crate::items::{Grid, Items, Product};
use crate::kind::KindInfo;
use crate::location::{Location, is_uri};
use crate::pattern::{Pattern, has_wildcard};
use crate::placeholders::Placeholders;

/// Each of their files is looked for when the job is submitted.
const MAX_MEMBERS_WITH_FILES: u32 = 10_000_000;

/// What one template of `in` names for one member.
#[derive(Debug)]
pub enum Input {
    /// A file, a folder or a URI.
    Named(String),
    /// The files and folders that match.
    Matching(Pattern),
}

/// Whether a template of `in` is a pattern. The `?` of a URL is no wildcard.
pub fn is_pattern(template: &str) -> bool {
    has_wildcard(template) && !is_uri(template)
}

/// What the templates name for the member with this item, in order.
pub fn inputs_of(templates: &[String], placeholders: &Placeholders, item: &str) -> Vec<Input> {
    let mut inputs = Vec::new();
    for template in templates {
        if is_pattern(template) {
            let patterns = placeholders.expand_pattern(template, item);
            inputs.extend(patterns.iter().map(|pattern| Input::Matching(Pattern::new(pattern))));
        } else {
            inputs.extend(placeholders.expand(template, item).into_iter().map(Input::Named));
        }
    }
    inputs
}

/// What `{in}` stands for: the member's inputs as it finds them from its folder, with each pattern's matches sorted.
///
/// `given` has the paths of its files. That of a folder may end in a slash.
pub fn listed_inputs(spec: &CommandSpec, item: &str, given: &[String]) -> Vec<String> {
    let mut listed = Vec::new();
    for input in inputs_of(&spec.listed_inputs, &Placeholders::of(spec), item) {
        match input {
            Input::Named(uri) if is_uri(&uri) => listed.push(name_in_folder(&uri)),
            Input::Named(path) => listed.push(path),
            Input::Matching(pattern) => {
                let matches = BTreeSet::from_iter(given.iter().filter_map(|path| pattern.matched(path)));
                listed.extend(matches.into_iter().map(String::from));
            }
        }
    }
    listed
}

/// Where a member finds what a URI has brought.
fn name_in_folder(uri: &str) -> String {
    let name = match uri.parse() {
        Ok(Location::Jar(_, entry)) => entry,
        Ok(location) => location.name(),
        Err(_) => String::new(),
    };
    if name.is_empty() { ".".into() } else { name }
}

/// See [`expand_inputs`].
pub fn member_inputs(job: &JobRequest) -> Result<impl Iterator<Item = String>, String> {
    let placeholders = Placeholders::of_request(job);
    let has_own_files = job.inputs.iter().any(|input| varies(input, &placeholders));
    let items = if has_own_files { with_own_files(Items::of(job)?, &job.inputs, &placeholders) } else { Items::None };
    if items.count() > MAX_MEMBERS_WITH_FILES {
        return Err(format!("in: at most {MAX_MEMBERS_WITH_FILES} members can have files of their own"));
    }
    Ok(expand_inputs(&job.inputs, placeholders, (0..items.count()).filter_map(move |index| items.get(index))))
}

/// Items that name all the files that these do. A product keeps one value of each factor that no template has.
pub fn with_own_files(items: Items, templates: &[String], placeholders: &Placeholders) -> Items {
    let Items::Product(product) = items else { return items };
    let is_used = |item, names| templates.iter().any(|template| varies(template, &Placeholders::new(item, names)));
    let mut names = placeholders.params();
    let mut axes = product.grid.axes().to_vec();
    for axis in axes.iter_mut().rev() {
        let (earlier, own) = names.split_at(names.len().saturating_sub(Grid::width_of(axis)));
        if !is_used(None, own) {
            axis.truncate(1);
        }
        names = earlier;
    }
    let base = match product.base.get(0) {
        Some(first) if !is_used(placeholders.for_item(), names) => Items::from_iter([first]),
        _ => product.base,
    };
    Items::Product(Box::new(Product { base, grid: Grid::new(axes) }))
}

/// The files that the job names by absolute path, through its kind's spec or its URIs.
///
/// One that is missing is an error, unless a job that this one comes after may yet make it.
pub fn named_files(job: &JobRequest, kind: Option<&KindInfo>) -> Result<Vec<PathBuf>, String> {
    let may_be_made = job.has_earlier_jobs();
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
    placeholders: Placeholders,
    items: impl Iterator<Item = S>,
) -> impl Iterator<Item = String> {
    let (own, shared): (Vec<_>, Vec<_>) =
        templates.iter().cloned().partition(|template| varies(template, &placeholders));
    let items = (!own.is_empty()).then_some(items).into_iter().flatten();
    shared.into_iter().chain(items.flat_map(move |item| placeholders.expand_all(&own, item.as_ref())))
}

/// Whether members may each name another file of this machine by it.
fn varies(template: &str, placeholders: &Placeholders) -> bool {
    let is_on_the_web =
        || is_uri(template) && template.parse::<Location>().is_ok_and(|location| location.path().is_none());
    placeholders.are_in(template) && !is_on_the_web()
}
