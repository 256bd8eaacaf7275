//! Checks single fields of a request. Each error names its field.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::api::{DEFAULT_CPUS, DEFAULT_MEBIBYTES, JobRequest, Text};
use anagrammer_proto::resources::Resources;
use anagrammer_spec::units::{IndexRange, parse_duration, parse_mebibytes, parse_range};

use crate::core::Items;

/// Linux's limit on one argument or variable.
const MAX_TEXT_BYTES: usize = (128 << 10) - 64;
const MAX_NAME_BYTES: usize = 200;

pub fn items(array: Option<Text>, list: Option<Vec<Text>>) -> Result<Items, String> {
    match (array, list) {
        (None, None) => Ok(Items::None),
        (Some(_), Some(_)) => Err("a job takes array or items, not both".into()),
        (Some(Text(range)), None) => parse_range(&range).map(|IndexRange { first, step, count, width }| Items::Range {
            first,
            step,
            count,
            width,
        }),
        (None, Some(list)) if list.is_empty() => Err("the list of items is empty".into()),
        (None, Some(list)) => list.iter().map(|Text(item)| passable("an item", item).map(|()| item)).collect(),
    }
}

pub fn resources(request: &JobRequest) -> Result<Resources, String> {
    let cpus = request.cpus.unwrap_or(DEFAULT_CPUS);
    let mem = request
        .mem
        .as_ref()
        .map_or(Ok(DEFAULT_MEBIBYTES), |Text(size)| parse_mebibytes(size))
        .map_err(|problem| format!("mem: {problem}"))?;
    match (cpus, mem) {
        (0.01..=1e6, 1.0..=1e12) => Ok(Resources::new(cpus, mem, request.gpus.into())),
        (0.01..=1e6, _) => Err(format!("mem: {mem} MiB is not from 1 to a million million")),
        _ => Err(format!("cpus: {cpus} is not from 0.01 to a million")),
    }
}

pub fn duration(field: &str, text: &Option<Text>) -> Result<Option<Duration>, String> {
    text.as_ref().map(|Text(text)| parse_duration(text).map_err(|problem| format!("{field}: {problem}"))).transpose()
}

pub fn label(field: &str, text: String) -> Result<String, String> {
    let is_fine = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    if is_fine { Ok(text) } else { Err(format!("{field}: it must be one line of 1 to {MAX_NAME_BYTES} bytes")) }
}

/// Whether a process can be given this text.
pub fn passable(what: &str, text: &str) -> Result<(), String> {
    match (text.contains('\0'), text.len() > MAX_TEXT_BYTES) {
        (true, _) => Err(format!("{what} contains a NUL byte")),
        (_, true) => Err(format!("{what} is too long: the limit is 128 KiB")),
        _ => Ok(()),
    }
}

pub fn is_web_url(text: &str) -> bool {
    text.parse::<hyper::Uri>()
        .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some())
}

pub fn texts(map: BTreeMap<String, Text>) -> BTreeMap<String, String> {
    map.into_iter().map(|(key, Text(value))| (key, value)).collect()
}
