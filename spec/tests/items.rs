//! Items that are worked out from an index, compared with the same ones written out in full.

use std::collections::BTreeSet;

use anagrammer_proto::api::{JobRequest, Literal, Table, Text};
use anagrammer_proto::row::{Row, join};
use anagrammer_spec::inputs::member_inputs;
use anagrammer_spec::items::{Array, Items, Layout, param_names};
use anagrammer_spec::placeholders::Placeholders;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const VALUE: &str = "[ab, é{}]{0,3}";

/// An array's text, and its numbers.
fn arrays() -> impl Strategy<Value = (String, Vec<String>)> {
    vec((0..12, 0..6, 1..4_usize), 1..4).prop_map(|ranges| {
        let texts = ranges.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more));
        let numbers = ranges.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step));
        (Vec::from_iter(texts).join(","), numbers.map(|number: i32| number.to_string()).collect())
    })
}

fn literals(values: &[String]) -> Vec<Literal> {
    values.iter().cloned().map(Literal).collect()
}

/// Each of the rows, followed by each of `more`.
fn times(rows: Vec<Vec<String>>, more: &[Vec<String>]) -> Vec<Vec<String>> {
    rows.iter().flat_map(|row| more.iter().map(move |more| [&row[..], more].concat())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_sweep_has_every_combination_in_order(
        source in 0..3,
        (array, numbers) in arrays(),
        lines in vec(VALUE, 1..6),
        batch in 1..4_usize,
        table in prop::option::of(vec(vec(VALUE, 2), 1..4)),
        params in vec(vec(VALUE, 1..4), 0..3),
    ) {
        let mut job = JobRequest { batch: (source > 0).then_some(batch as u32), ..JobRequest::default() };
        let mut expected = vec![Vec::new()];
        if source == 1 {
            job.array = Some(Text(array));
            expected = numbers.chunks(batch).map(Vec::from).collect();
        } else if source == 2 {
            job.items = Some(lines.iter().map(Text::from).collect());
            expected = lines.chunks(batch).map(Vec::from).collect();
        }
        if let Some(rows) = &table {
            let header = literals(&["x".into(), "y".into()]);
            job.table = Some(Table::Rows([header].into_iter().chain(rows.iter().map(|row| literals(row))).collect()));
            expected = times(expected, rows);
        }
        job.params = (0..).zip(&params).map(|(number, values)| (format!("p{number}"), literals(values))).collect();
        for values in &params {
            expected = times(expected, &Vec::from_iter(values.chunks(1).map(Vec::from)));
        }
        let expected = Vec::from_iter(expected.iter().filter(|row| !row.is_empty()).map(join));

        let items = Items::of(&job).unwrap();
        prop_assert_eq!(Vec::from_iter(items.iter().map(String::from)), &expected[..]);
        let names = param_names(&job);
        let samples = Vec::from_iter(items.samples());
        for item in &expected {
            for param in Row::new(item, &names).params() {
                prop_assert!(samples.iter().any(|sample| Row::new(sample, &names).params().any(|own| own == param)));
            }
        }
        for template in ["{p0}", "{y}-{p1}", "{}"] {
            job.inputs = vec![template.into()];
            let placeholders = Placeholders::of_request(&job);
            let all = expected.iter().flat_map(|item| placeholders.expand(template, item));
            let all = BTreeSet::from_iter(all.chain(expected.is_empty().then(|| template.into())));
            prop_assert_eq!(BTreeSet::from_iter(member_inputs(&job).unwrap()), all);
        }
        if source == 2 {
            prop_assert_eq!(Vec::from_iter(Layout::take_from(&mut job).unwrap().members(lines.into_iter())), expected);
        }
    }

    #[test]
    fn an_array_finds_each_of_its_items((text, _) in arrays(), batch in 1..4_u32) {
        let array = Array::parse(&text, batch).unwrap();
        for index in 0..array.count() {
            let item = array.item(index);
            let same = (0..array.count()).filter(|other| array.item(*other) == item);
            prop_assert_eq!(array.positions(&item), Vec::from_iter(same));
            prop_assert_eq!(array.positions(&format!("0{item}")), [0_u32; 0]);
        }
    }

    #[test]
    fn a_value_is_filled_in_once_and_as_it_is(plain in vec("(\\{a\\}|\\{\\}|[$é@])*", 1..4), value in "(\\{a\\}|\\{\\}|[$é@])*") {
        let names = ["a".to_string()];
        let item = join(plain.iter().chain([&value]));
        let filled = Placeholders::new(Some("@"), &names).expand("{{a}} ${a} {A} {} @", &item);
        prop_assert_eq!(filled, Vec::from_iter(plain.iter().map(|plain| format!("{{{value}}} ${{a}} {{A}} {{}} {plain}"))));
    }
}

#[test]
fn a_batch_ends_early_where_it_would_not_fit_in_a_variable() {
    let job = JobRequest { items: Some(vec![Text("a".repeat(50_000)); 5]), batch: Some(5), ..JobRequest::default() };
    let sizes = Vec::from_iter(Items::of(&job).unwrap().iter().map(|item| Row::new(&item, &[]).plain().len()));
    assert_eq!(sizes, [2, 2, 1]);
}
