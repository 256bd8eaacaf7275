//! Compares the planner with one that looks at every pair of members, and tries what it must refuse.

use std::collections::BTreeSet;
use std::path::Path;

use anagrammer_proto::api::{JobRequest, Link, Text};
use anagrammer_transfer::written::Written;
use anagrammer_workflow::{Context, plan};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

#[cfg(test)]
fn planned(steps: Value, sources: &[impl AsRef<Path>]) -> Result<Vec<JobRequest>, String> {
    let folder = tempfile::tempdir().unwrap();
    for path in sources.iter().map(|name| folder.path().join(name)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let mut jobs: Vec<JobRequest> = serde_json::from_str(&steps.to_string()).unwrap();
    let context =
        Context { folder: Some(folder.path()), written: &Written::default(), kinds: &[], find_job: &|_| Ok(None) };
    plan(&mut jobs, context).map(|_| jobs)
}

fn items(job: &JobRequest) -> Vec<&str> {
    job.items.iter().flatten().map(|Text(item)| item.as_str()).collect()
}

const NO_FILES: &[&str] = &[];

#[test]
fn steps_in_any_order_get_one_link_for_each_pair() {
    let steps = json!([
        {"name": "total", "in": ["./count/*.n"], "out": ["total.txt"]},
        {"name": "count", "each": "clean/*.txt", "in": ["{}"], "out": ["count/{/.}.n"]},
        {"each": "raw/*.txt", "in": ["{}"], "out": ["./clean/{/}"]},
    ]);
    let jobs = planned(steps, &["raw/b*.txt", "raw/a.txt", "raw/.c.txt"]).unwrap();
    assert_eq!(items(&jobs[1]), ["clean/a.txt", "clean/b*.txt"]);
    assert_eq!(jobs[1].links["#2"], [Link::pairwise(0..2, 0)]);
    assert_eq!(jobs[0].links["count"], [Link::all(0..1, 0..2)]);
}

#[test]
fn each_leaves_out_the_steps_own_outputs_but_not_a_file_that_it_edits() {
    let sources = ["a.txt", "a.up.txt", "a-1.txt"];
    let jobs = planned(json!([{"each": "*.txt", "out": ["{}", "{.}.up.txt", "{.}-*.txt"]}]), &sources).unwrap();
    assert_eq!(items(&jobs[0]), ["a.txt"]);
}

#[test]
fn outputs_that_are_not_known_feed_each_and_hold_up_in() {
    for out in ["parts/*", "parts", "parts/{}-*.txt"] {
        let steps = json!([
            {"name": "split", "array": "1", "out": [out]},
            {"name": "count", "each": "parts/*.txt", "in": ["{}"], "out": ["count/{/.}.n"]},
            {"name": "total", "in": ["count/*.n"], "out": ["total.txt"]},
        ]);
        let jobs = planned(steps, NO_FILES).unwrap();
        assert_eq!(jobs[1].fed_by.as_ref().unwrap().jobs, ["split"], "{out}");
        assert_eq!([jobs[1].after.len(), jobs[2].after.len()], [0, 1], "{out}");
    }
}

#[test]
fn after_each_compares_what_both_items_have() {
    let steps = json!([
        {"name": "a", "array": "1-50000000"},
        {"array": "11-50000000", "after_each": "a"},
        {"name": "grid", "items": ["x", "y"], "params": {"p": [1, 2]}},
        {"items": ["y"], "after_each": "grid"},
    ]);
    let jobs = planned(steps, NO_FILES).unwrap();
    assert_eq!(jobs[1].links["a"], [Link::pairwise(0..49_999_990, 10)]);
    assert_eq!(jobs[3].links["grid"], [Link::all(0..1, 2..4)]);
}

#[test]
fn an_order_that_is_written_out_decides_between_writers() {
    let steps = json!([
        {"name": "read", "in": ["x.txt"]},
        {"name": "one", "after": "read", "out": ["x.txt"]},
        {"name": "two", "after": "one", "out": ["x.txt"]},
        {"in": ["x.txt"]},
    ]);
    let jobs = planned(steps, &["x.txt"]).unwrap();
    assert!(jobs[0].links.is_empty());
    assert_eq!(Vec::from_iter(jobs[3].links.keys()), ["two"]);
}

#[test]
fn refusals_name_the_steps() {
    let maker = json!({"name": "a", "array": "1-2", "out": ["x.txt"]});
    for (steps, expected) in [
        (
            json!([maker, {"name": "b", "in": ["*.txt"]}]),
            r#"step "b" needs x.txt, which both step "a" [1] and step "a" [2]"#,
        ),
        (json!([maker, {"name": "b", "in": ["y.txt"]}]), r#"step "b": there is no file y.txt"#),
        (json!([maker, {"name": "b", "each": "*.csv"}]), r#"step "b": each matches nothing"#),
        (json!([maker, {"name": "b", "array": "2-3", "after_each": "a"}]), r#"the item of step "b" [3]"#),
        (
            json!([{"name": "a", "in": ["s.in"], "out": ["t"]}, {"name": "b", "in": ["t"], "out": ["s.in"]}]),
            r#"step "b" needs t from step "a""#,
        ),
        (
            json!([{"name": "a", "each": "*.in", "out": ["{}.x"]}, {"name": "b", "each": "*.x", "out": ["{}.in"]}]),
            "dependency cycle",
        ),
    ] {
        let problem = planned(steps, &["s.in"]).map(drop).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

/// A step that writes into a folder of its own, and reads earlier ones. Folder 0 has the sources.
#[derive(Clone, Debug)]
struct Made {
    /// The folder, and the letter that the names must start with.
    each: (usize, &'static str),
    gathers: Option<(usize, &'static str)>,
}

fn made_steps() -> impl Strategy<Value = Vec<Made>> {
    let choice = || (0..6_usize, prop::sample::select(vec!["", "", "", "a", "b"]));
    prop::collection::vec((choice(), prop::option::of(choice())), 1..6).prop_map(|steps| {
        let made = |(own, (each, gathers)): (usize, (_, Option<_>))| {
            let earlier = |(folder, start): (usize, _)| (folder % own, start);
            Made { each: earlier(each), gathers: gathers.map(earlier) }
        };
        (1..).zip(steps).map(made).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn members_need_just_those_that_make_their_inputs(
        steps in made_steps(),
        names in prop::collection::btree_set("[ab][ab*?]{0,2}", 1..8),
        turn in 0..6_usize,
    ) {
        let mut requests = Vec::from_iter((1..).zip(&steps).map(|(own, Made { each, gathers })| {
            let inputs = gathers.iter().map(|(folder, start)| format!("{folder}/{start}*.x"));
            let inputs = Vec::from_iter(inputs.chain(["{}".into()]));
            json!({"name": format!("s{own}"), "each": format!("{}/{}*.x", each.0, each.1), "in": inputs, "out": [format!("{own}/{{/}}")]})
        }));
        requests.rotate_left(turn % steps.len());
        // A file that is called just like a pattern is all that the pattern means.
        let names = BTreeSet::from_iter(names.iter().map(|name| format!("{name}-.x")));
        let result = planned(requests.into(), &Vec::from_iter(names.iter().map(|name| format!("0/{name}"))));

        let mut folders = vec![Vec::from_iter(&names)];
        let mut expected = BTreeSet::new();
        let mut is_sound = true;
        for (own, Made { each, gathers }) in (1..).zip(&steps) {
            let matching = |(folder, start): (usize, &str)| {
                Vec::from_iter((0_u32..).zip(folders[folder].clone()).filter(|(_, name)| name.starts_with(start)))
            };
            let members = matching(*each);
            let gathered = gathers.map(|gathers| (gathers.0, matching(gathers)));
            is_sound &= !members.is_empty() && gathered.as_ref().is_none_or(|(_, files)| !files.is_empty());
            for (index, (maker, _)) in (0_u32..).zip(&members) {
                expected.insert((own, index, each.0, *maker));
                if let Some((folder, files)) = &gathered {
                    expected.extend(files.iter().map(|(maker, _)| (own, index, *folder, *maker)));
                }
            }
            folders.push(members.into_iter().map(|(_, name)| name).collect());
        }
        expected.retain(|(_, _, folder, _)| *folder > 0);

        prop_assert_eq!(result.is_ok(), is_sound, "{:?}", result.as_ref().err());
        let mut found = BTreeSet::new();
        for job in result.iter().flatten() {
            let number = |name: &str| name[1..].parse::<usize>();
            let own = number(job.name.as_deref().unwrap_or_default())?;
            prop_assert_eq!(Vec::from_iter(items(job).iter().map(|item| &item[2..])), folders[own].clone());
            for (earlier, link) in job.links.iter().flat_map(|(name, links)| links.iter().map(move |link| (name, link))) {
                let earlier = number(earlier)?;
                found.extend(link.members.clone().flat_map(|index| link.needed_by(index).map(move |maker| (own, index, earlier, maker))));
            }
        }
        prop_assert!(!is_sound || found == expected, "{:?} {:?}", found, expected);
    }
}
