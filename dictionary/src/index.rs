//! Finds words by their letters.
//!
//! A word's key is the sum of a hash of each letter. So order does not matter, and adding or removing a
//! letter is one addition. Keys can collide, so every match is checked against the letters themselves.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::WordList;

/// Looking up one key costs about as much as scanning this many masks.
const MASKS_PER_LOOKUP: usize = 16;

pub struct AnagramIndex {
    list: WordList,
    /// In the list's order, so sorting word numbers sorts words.
    entries: Vec<Entry>,
    last_with_key: FxHashMap<u64, u32>,
    alphabet: Vec<u64>,
}

struct Entry {
    start: u32,
    end: u32,
    /// One bit for each of the word's letters, folded into 32.
    mask: u32,
    previous_with_key: Option<u32>,
}

impl AnagramIndex {
    pub fn new(list: WordList) -> AnagramIndex {
        let count = list.words().count();
        let mut entries = Vec::with_capacity(count);
        let mut last_with_key = FxHashMap::with_capacity_and_hasher(count, Default::default());
        let mut start = 0;
        for (number, word) in (0..).zip(list.words()) {
            let end = start + word.len() as u32;
            entries.push(Entry {
                start,
                end,
                mask: mask(word),
                previous_with_key: last_with_key.insert(key(word), number),
            });
            start = end + 1;
        }
        let mut used = vec![false; char::MAX as usize + 1];
        let first_uses =
            letters(list.text()).filter(|c| *c != '\n' && !std::mem::replace(&mut used[*c as usize], true));
        let alphabet = first_uses.map(letter_key).collect();
        AnagramIndex { list, entries, last_with_key, alphabet }
    }

    pub fn list(&self) -> &WordList {
        &self.list
    }

    /// Words with the same letters. Like the other searches, it answers in alphabetical order.
    pub fn exact(&self, word: &str) -> Vec<&str> {
        self.confirm(self.with_keys([key(word)]), word, |missing, extra| missing + extra == 0)
    }

    /// Words with the same letters, or with one added or removed.
    pub fn step(&self, word: &str) -> Vec<&str> {
        let key = key(word);
        let longer = self.alphabet.iter().map(|letter| key.wrapping_add(*letter));
        let shorter = letters(word).map(|letter| key.wrapping_sub(letter_key(letter)));
        self.confirm(self.with_keys(longer.chain(shorter).chain([key])), word, |missing, extra| missing + extra <= 1)
    }

    /// Words made from some or all of the letters.
    pub fn within(&self, word: &str) -> Vec<&str> {
        let candidates = match keys_of_subsets(word, self.entries.len() / MASKS_PER_LOOKUP) {
            Some(keys) => self.with_keys(keys),
            None => {
                let foreign = !mask(word);
                (0..).zip(&self.entries).filter(|(_, entry)| entry.mask & foreign == 0).map(|(n, _)| n).collect()
            }
        };
        self.confirm(candidates, word, |_, extra| extra == 0)
    }

    fn with_keys(&self, keys: impl IntoIterator<Item = u64>) -> Vec<u32> {
        let chain = |last| std::iter::successors(last, |number: &u32| self.entries[*number as usize].previous_with_key);
        let mut numbers: Vec<_> =
            keys.into_iter().flat_map(|key| chain(self.last_with_key.get(&key).copied())).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Keeps the candidates that `related` accepts, given how many of the word's letters they lack and add.
    fn confirm(&self, candidates: Vec<u32>, word: &str, related: impl Fn(usize, usize) -> bool) -> Vec<&str> {
        let own: Vec<char> = letters(word).collect();
        let mut unused = Vec::new();
        let entries = candidates.into_iter().map(|number| &self.entries[number as usize]);
        let words = entries.map(|entry| &self.list.text()[entry.start as usize..entry.end as usize]);
        words
            .filter(|candidate| {
                unused.clone_from(&own);
                let mut take = |letter| unused.iter().position(|c| *c == letter).map(|at| unused.swap_remove(at));
                let extra = letters(candidate).filter(|letter| take(*letter).is_none()).count();
                related(unused.len(), extra)
            })
            .collect()
    }
}

/// Greek writes one letter in two ways, by its place in the word.
fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().map(|letter| if letter == 'ς' { 'σ' } else { letter })
}

fn letter_key(letter: char) -> u64 {
    let spread = u64::from(letter).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ (spread >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(29)
}

fn key(word: &str) -> u64 {
    letters(word).map(letter_key).fold(0, u64::wrapping_add)
}

fn mask(word: &str) -> u32 {
    letters(word).fold(0, |mask, letter| mask | 1 << (letter as u32 % 32))
}

/// The key of every choice of the word's letters, unless there are more than `limit`.
fn keys_of_subsets(word: &str, limit: usize) -> Option<Vec<u64>> {
    let mut keys = vec![0u64];
    for letter in letters(word).collect::<BTreeSet<_>>() {
        let longer = keys.len() * letters(word).filter(|other| *other == letter).count();
        if keys.len() + longer > limit {
            return None;
        }
        for at in 0..longer {
            keys.push(keys[at].wrapping_add(letter_key(letter)));
        }
    }
    Some(keys)
}
