//! What the API may show of a job.

use anagrammer_proto::job::Json;
use anagrammer_spec::location::Location;
use serde_json::Value;

const ITEMS_SHOWN: usize = 100;

/// A spec as the API shows it: without passwords, and without long lists.
pub fn shown(spec: &Json) -> Value {
    fn censored(value: Value) -> Value {
        let is_secret = |key: &str| key.to_lowercase().contains("pass");
        match value {
            Value::String(text) => without_login(&text).into(),
            Value::Array(items) => items.into_iter().take(ITEMS_SHOWN).map(censored).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| {
                    let value = if is_secret(&key) { "(hidden)".into() } else { censored(value) };
                    (key, value)
                })
                .collect(),
            other => other,
        }
    }
    censored(spec.parse().unwrap_or_default())
}

pub fn without_login(text: &str) -> String {
    text.parse::<Location>()
        .ok()
        .filter(|location| location.path().is_none())
        .map_or(text.into(), |web| web.to_string())
}
