//! Takes secrets out of what the API shows of a job.

use anagrammer_proto::job::Json;
use anagrammer_spec::location::Location;
use serde_json::Value;

const ITEMS_SHOWN: usize = 100;

/// A spec without passwords, and without the ends of long lists.
pub(super) fn redact_spec(spec: &Json) -> Value {
    redact(spec.parse().unwrap_or_default(), ITEMS_SHOWN)
}

/// A spec without passwords, and otherwise whole.
pub(super) fn without_passwords(spec: &Json) -> Value {
    redact(spec.parse().unwrap_or_default(), usize::MAX)
}

fn redact(value: Value, most_items: usize) -> Value {
    let redact_field = |(key, value): (String, Value)| {
        let is_secret = key.to_lowercase().contains("pass");
        (key, if is_secret { "(hidden)".into() } else { redact(value, most_items) })
    };
    match value {
        Value::String(text) => without_login(&text).into(),
        Value::Array(items) => items.into_iter().take(most_items).map(|item| redact(item, most_items)).collect(),
        Value::Object(fields) => fields.into_iter().map(redact_field).collect(),
        other => other,
    }
}

/// The text, without its user and password if it is a URL.
pub(crate) fn without_login(text: &str) -> String {
    match text.parse::<Location>() {
        Ok(location) if location.path().is_none() => location.to_string(),
        _ => text.into(),
    }
}
