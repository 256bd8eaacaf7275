//! Reads Baleen's configuration: a list of pipelines, and each pipeline's file.

mod includes;
mod params;
mod yaml;

use std::path::Path;

use anagrammer_proto::api::MAX_COPIES;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

pub(crate) use self::includes::with_includes;
pub use self::params::{Class, Params};
pub use self::yaml::parse;
use crate::Spec;

/// Baleen's own, which have no counterpart here.
const WITHOUT_EFFECT: [&str; 3] = ["web", "logging", "metrics"];

pub struct Configuration {
    /// Each with its multiplicity.
    pub pipelines: Vec<(Spec, u32)>,
    /// What the user should be told.
    pub notices: Vec<String>,
}

/// Says what is unknown, and the valid name that is nearest to it.
pub fn unknown(what: &str, name: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match valid.into_iter().min_by_key(|other| distance(other.as_ref())) {
        Some(nearest) => format!("unknown {what} \"{name}\"; the nearest is \"{}\"", nearest.as_ref()),
        None => format!("unknown {what} \"{name}\"; it takes none"),
    }
}

/// Takes a key out in whatever letter case it is written.
pub(crate) fn take(map: &mut Map<String, Value>, key: &str) -> Option<Value> {
    let written = map.keys().find(|written| written.eq_ignore_ascii_case(key))?.clone();
    map.remove(&written).filter(|value| !value.is_null())
}

/// Takes out a key and those that continue it with a dot. Says whether there were any.
pub(crate) fn remove_section(map: &mut Map<String, Value>, section: &str) -> bool {
    let before = map.len();
    map.retain(|key, _| !key.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(section)));
    map.len() < before
}

fn read(file: &Path) -> anyhow::Result<Value> {
    parse(&anagrammer_transfer::text_file::read(file)?).with_context(|| file.display().to_string())
}

pub(crate) fn into_map(value: Value, what: &str) -> anyhow::Result<Map<String, Value>> {
    if let Value::Object(map) = value { Ok(map) } else { bail!("{what} must be a map of keys and values") }
}

pub(crate) fn into_list(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(list)) => list,
        other => Vec::from_iter(other),
    }
}

impl Configuration {
    /// `file` may also be one pipeline's own.
    pub fn read(file: &Path) -> anyhow::Result<Configuration> {
        let name = file.display().to_string();
        let beside = std::path::absolute(file)?.parent().unwrap_or(file).to_owned();
        let top = with_includes(read(file)?, &beside, &beside).context(name.clone())?;
        let mut top = into_map(top, &name)?;
        let stem = os_text::encode(file.file_stem().unwrap_or_default());
        let has = |wanted: &str| top.keys().any(|key| key.eq_ignore_ascii_case(wanted));
        ensure!(!has("jobs"), "{name}: jobs: Baleen's scheduled jobs are not supported, only its pipelines");
        let is_pipeline = !has("pipelines") && ["collectionreader", "annotators", "consumers"].into_iter().any(has);
        let listed = if is_pipeline {
            Some(json!([{"name": stem, "config": std::mem::take(&mut top)}]))
        } else {
            take(&mut top, "pipelines")
        };
        let ignored = WITHOUT_EFFECT.iter().filter(|section| remove_section(&mut top, section));
        let notices =
            ignored.map(|key| format!("{}: {key} is Baleen's own, and has no effect here.", file.display())).collect();
        if let Some(key) = top.keys().next() {
            bail!(
                "{}: {}",
                file.display(),
                unknown("key", key, WITHOUT_EFFECT.iter().chain(&["pipelines", "collectionreader"]))
            );
        }
        let mut pipelines = Vec::<(Spec, u32)>::new();
        let group = format!("{:016x}", rand::random::<u64>());
        for (number, entry) in (1..).zip(into_list(listed)) {
            let (spec, copies) = pipeline(entry, number, file, &beside)
                .with_context(|| format!("{}: pipeline {number}", file.display()))?;
            ensure!(
                pipelines.iter().all(|(other, _)| other.name != spec.name),
                "{}: two pipelines are named {}",
                file.display(),
                spec.name
            );
            pipelines.push((spec, copies));
        }
        ensure!(!pipelines.is_empty(), "{} lists no pipelines", file.display());
        let all = pipelines.iter().map(|(_, copies)| copies).sum();
        pipelines.iter_mut().for_each(|(spec, _)| spec.group = Some((group.clone(), all)));
        Ok(Configuration { pipelines, notices })
    }
}

fn pipeline(entry: Value, number: u32, listing: &Path, beside: &Path) -> anyhow::Result<(Spec, u32)> {
    const KEYS: [&str; 4] = ["name", "file", "config", "multiplicity"];
    let mut entry = into_map(entry, "it")?;
    let [name, file, inline, multiplicity] = KEYS.map(|key| take(&mut entry, key));
    entry.keys().try_for_each(|key| Err(anyhow!(unknown("key", key, KEYS))))?;
    let copies = multiplicity
        .map_or(Some(1), |copies| copies.as_str()?.trim().parse().ok())
        .filter(|copies| (1..=MAX_COPIES).contains(copies));
    let copies = copies.with_context(|| format!("multiplicity must be from 1 to {MAX_COPIES}"))?;
    let (config, source, folder) = match (file.as_ref().and_then(Value::as_str), inline) {
        (Some(file), None) => {
            // Baleen's paths start from the current folder. Where they lead nowhere, the file's own is meant.
            let folder = if Path::new(file).exists() && Path::new(file).is_relative() {
                std::env::current_dir()?
            } else {
                beside.into()
            };
            let path = folder.join(file);
            let config = with_includes(read(&path)?, &folder, path.parent().unwrap_or(&folder));
            (config.context(file.to_string())?, file.into(), folder)
        }
        (None, Some(inline)) => (inline, listing.display().to_string(), beside.into()),
        _ => bail!("it needs either a file or a config"),
    };
    let name = name.as_ref().and_then(Value::as_str).map_or(format!("pipeline{number}"), String::from);
    Ok((Spec { name, config, folder: Some(os_text::encode(folder)), source: Some(source), ..Spec::default() }, copies))
}
