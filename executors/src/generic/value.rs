//! Makes valid JSON of the value that a member has written.

use anagrammer_proto::job::Json;
use anyhow::Context;

/// What Python's `json` module writes for the numbers that JSON lacks.
const NON_FINITE: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// The file's content without its padding, and with `null` for each number that is not finite. It may be empty.
pub fn normalize(written: &[u8]) -> anyhow::Result<Vec<u8>> {
    let written = written.strip_prefix("\u{feff}".as_bytes()).unwrap_or(written).trim_ascii();
    if written.is_empty() || Json::from_bytes(written).is_ok() {
        return Ok(written.to_vec());
    }
    let value = with_nulls(written);
    Json::from_bytes(&value).context("the job's result is not JSON")?;
    Ok(value)
}

/// Replaces each of [`NON_FINITE`] that is outside a string.
fn with_nulls(mut rest: &[u8]) -> Vec<u8> {
    let mut value = Vec::with_capacity(rest.len());
    let mut is_in_string = false;
    while let Some(&byte) = rest.first() {
        if !is_in_string && let Some(after) = NON_FINITE.iter().find_map(|word| rest.strip_prefix(*word)) {
            value.extend(b"null");
            rest = after;
            continue;
        }
        is_in_string ^= byte == b'"';
        // What a backslash escapes cannot end the string.
        let length = if byte == b'\\' { rest.len().min(2) } else { 1 };
        value.extend(&rest[..length]);
        rest = &rest[length..];
    }
    value
}

#[test]
fn numbers_that_are_not_finite_become_null_and_text_stays() {
    let written = br#" {"NaN": NaN, "a\"Infinity\\": [Infinity, -Infinity, -1.50], "b": "-Infinity"} "#;
    let expected = br#"{"NaN": null, "a\"Infinity\\": [null, null, -1.50], "b": "-Infinity"}"#;
    assert_eq!(normalize(written).unwrap(), expected);
    assert_eq!(normalize(b"NaN\n").unwrap(), b"null");
    for malformed in ["{NaN: 1}", "NaNa", "[1, NaN", "\"NaN\\", "1NaN"] {
        assert!(normalize(malformed.as_bytes()).is_err(), "{malformed}");
    }
}
