#![allow(clippy::restriction, reason = "a test fails by panicking")]

use std::collections::BTreeMap;

use anagrammer_dictionary::WordList;
use anagrammer_dictionary::phrases::{Branch, Printer, Puzzle};
use proptest::collection::btree_set;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Tries every word at every step.
fn plainly(words: &[&str], letters: &str, room: u32) -> Vec<Vec<String>> {
    if letters.is_empty() || room == 0 {
        return Vec::from_iter(letters.is_empty().then(Vec::new));
    }
    let take = |left: String, letter| left.contains(letter).then(|| left.replacen(letter, "", 1));
    let starting_with = |(at, word): (usize, &&str)| {
        let left = word.chars().try_fold(letters.into(), take);
        let ends = left.map_or(Vec::new(), |left| plainly(&words[at..], &left, room - 1));
        Vec::from_iter(ends.into_iter().map(|end| [vec![word.to_string()], end].concat()))
    };
    words.iter().enumerate().flat_map(starting_with).collect()
}

/// Gives the text, the count and the number of branches.
fn search(puzzle: &Puzzle, counts_only: bool) -> (String, u128, usize) {
    let mut pending = BTreeMap::from([(vec![], Branch::whole())]);
    let mut text = Vec::new();
    let mut count = 0;
    let mut branches = 0;
    while let Some((_, branch)) = pending.pop_first() {
        let harvest = puzzle.search(&branch, counts_only);
        Printer::new(puzzle, "", &mut text).print(&harvest.found).unwrap();
        pending.extend(harvest.rest.into_iter().map(|branch| (branch.path.clone(), branch)));
        count += harvest.count;
        branches += 1;
    }
    (String::from_utf8(text).unwrap(), count, branches)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_search_agrees_with_trying_everything(
        words in btree_set("[abcж]{1,4}", 1..30),
        letters in "[abcж]{1,9}",
        min_length in 1..3u32,
        max_words in proptest::option::of(1..5u32),
    ) {
        let mut words = Vec::from_iter(words.iter().map(String::as_str));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, words.join("\n")).unwrap();
        let puzzle = Puzzle::new(&WordList::read(file.path()).unwrap(), &letters, min_length, max_words).unwrap();
        words.retain(|word| word.chars().count() >= min_length as usize);
        let expected = plainly(&words, &letters, max_words.unwrap_or(u32::MAX));
        let mut found = Vec::from_iter(search(&puzzle, false).0.lines().map(|line| Vec::from_iter(line.split(' ').map(String::from))));
        found.iter_mut().for_each(|line| line.sort());
        found.sort();
        prop_assert_eq!(search(&puzzle, true).1, expected.len() as u128);
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn a_search_that_is_split_up_lists_as_many_as_it_counts_and_none_twice() {
    let puzzle = Puzzle::new(&WordList::built_in(), "astronomersrules", 1, None).unwrap();
    let (text, count, branches) = search(&puzzle, false);
    assert!(branches > 10, "it was split into {branches}");
    assert_eq!(std::collections::HashSet::<&str>::from_iter(text.lines()).len() as u128, count);
    assert_eq!(search(&puzzle, true).1, count);
}
