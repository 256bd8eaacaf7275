//! Feeds the parsers that we wrote with valid input that has been spliced and mangled. None may panic, and what
//! one accepts must keep its promise. `PROPTEST_CASES` makes the run longer.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

use anagrammer_proto::task;
use anagrammer_spec::location::inside;
use anagrammer_spec::parse::parse_jobs;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_spec::units::{IndexRange, MAX_MEMBERS, parse_duration, parse_mebibytes, parse_range};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// Up to eight of these pieces, with now and then any character among them.
fn spliced(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop_oneof![9 => select(pieces.split('|').collect::<Vec<_>>()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

const NUMBERS: &str = "0|1|9|-|-|:|.| |e|9223372036854775807|99999999|nan|inf|G|KiB|ms|h|days";
const FIELDS: &str = r#""command":["a",1],|"type":"BashJob",|"action":"x",|"priority":"1",|"priority":1e99,|"env":{"a":null},|"input":[[,|"array":3,|"é":{},"#;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: Config::default().cases.max(5000), ..Config::default() })]

    #[test]
    fn units(text in spliced(NUMBERS)) {
        _ = (parse_duration(&text), task::lease_of(&text));
        prop_assert!(parse_mebibytes(&text).ok().is_none_or(|size| size >= 0.0));
        if let Ok(IndexRange { first, step, count, .. }) = parse_range(&text) {
            prop_assert!((1..=MAX_MEMBERS).contains(&count) && step.checked_mul(i64::from(count - 1)).and_then(|span| span.checked_add(first)).is_some());
        }
    }

    #[test]
    fn placeholders(template in spliced("{|}|{}|{.}|{/}|{//}|{/.}|é|/|."), item in spliced("/|.|..|a|é|{}")) {
        let placeholders = Placeholders::new(Some("{}"), &[]);
        prop_assert!(placeholders.expand(&template, &item) == [template.clone()] || placeholders.are_in(&template));
    }

    #[test]
    fn paths(path in spliced("/|/|.|..|a|é| ")) {
        prop_assert!(inside(&path).ok().is_none_or(|path| !path.starts_with('/') && path.split('/').all(|part| part != "..")));
    }

    #[test]
    fn jobs(fields in spliced(FIELDS), open in select(vec!["{", "[{", "\u{feff}{"]), close in select(vec!["}", "}]", ""])) {
        let text = format!("{open}{fields}\"name\":\"n\"{close}");
        prop_assert!(parse_jobs(text.as_bytes()).map_or_else(|problem| !problem.is_empty(), |jobs| jobs.len() == 1));
    }
}
