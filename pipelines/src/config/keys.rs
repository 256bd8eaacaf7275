//! Picks parsed YAML apart, with keys in any letter case.

use anyhow::bail;
use serde_json::{Map, Value};

/// Says what is unknown, and the valid name that is nearest to it.
pub fn unknown(what: &str, name: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match valid.into_iter().min_by_key(|other| distance(other.as_ref())) {
        Some(nearest) => format!("unknown {what} \"{name}\"; the nearest is \"{}\"", nearest.as_ref()),
        None => format!("unknown {what} \"{name}\"; it takes none"),
    }
}

/// Takes a key out in whatever letter case it is written.
pub fn take(map: &mut Map<String, Value>, key: &str) -> Option<Value> {
    let written = map.keys().find(|written| written.eq_ignore_ascii_case(key))?.clone();
    map.remove(&written).filter(|value| !value.is_null())
}

/// Takes out a key and those that continue it with a dot. Says whether there were any.
pub fn remove_section(map: &mut Map<String, Value>, section: &str) -> bool {
    let before = map.len();
    map.retain(|key, _| !key.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(section)));
    map.len() < before
}

pub fn into_map(value: Value, what: &str) -> anyhow::Result<Map<String, Value>> {
    if let Value::Object(map) = value { Ok(map) } else { bail!("{what} must be a map of keys and values") }
}

/// One value counts as a list of one.
pub fn into_list(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(list)) => list,
        other => Vec::from_iter(other),
    }
}
